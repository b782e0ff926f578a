import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    MIB,
    ROOT,
    SimulatedNode,
    command,
    environment,
    final_state,
    measures_memory,
    metrics,
    need,
    start,
    wait_until,
)
from python_harness import CORES, assert_nothing_is_left, job, processes_here, run, train, variables, workers

sys.path.insert(0, str(ROOT / "bench"))
from peak_memory import measure_job


def witnesses():
    return [json.loads(line) for line in Path("witness").read_text().splitlines()]


def planned_workers(plan):
    names = (item["name"] for rank in plan["ranks"] for item in rank["items"])
    return sum(int(match[1]) for name in names if (match := re.search(r"(\d+) Python worker", name)))


def test_workers_inherit_only_what_they_should():
    given = {"CUDA_VISIBLE_DEVICES": "3", "OMP_NUM_THREADS": None, "MINE": "kept"}
    train("Witness", "device.kind=cpu", ranks=2, env=given)
    for seen in witnesses():
        assert [name for name in seen["variables"] if name.startswith(("OMPI_", "PMIX_", "PMI_"))] == []
        assert [seen["variables"][name] for name in given] == ["", "1", "kept"]
        assert seen["variables"]["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        assert seen["threads"] == 1
        kinds = sorted(re.findall("socket|pipe|memfd|/dev/", " ".join(seen["links"])))
        assert kinds == ["memfd", "memfd", "pipe", "socket"]

    Path("witness").unlink()
    train("Witness", "device.kind=cpu", "env.gpu=true", out="other", env=given | {"OMP_NUM_THREADS": "2"})
    assert {tuple(seen["variables"][name] for name in given) for seen in witnesses()} == {("3", "2", "kept")}


def test_a_worker_that_may_use_a_gpu_sees_its_ranks():
    node = SimulatedNode(8, 8)
    train("Witness", "env.gpu=true", "total_steps=1", ranks=2, env=node.env)
    # The trial worker comes before the ranks have chosen, and so sees all.
    assert {seen["variables"].get("CUDA_VISIBLE_DEVICES") for seen in witnesses()} == {None, node.uuid(0), node.uuid(1)}


@pytest.mark.parametrize(("threads", "ranks"), [("auto", None), (2, 2)])
def test_the_plan_counts_the_workers_that_start(threads, ranks):
    arguments = job("Witness", f"actors.threads={threads}", "env.count=3", "eval={every_steps: 128, episodes: 2}")
    run("train", *arguments, "--out", "run", ranks=ranks)
    started = len({seen["pid"] for seen in witnesses()}) - 1  # one was the trial
    assert planned_workers(json.loads(Path("run/plan.json").read_text())) == started
    assert planned_workers(json.loads(run("plan", *arguments, "--ranks", ranks or 1, "--json").stdout)) == started
    if ranks:
        need(CORES > 1, "a rank has no more workers than cores")
        assert started == 2 + 1 + 1 + 1


def test_printing_disturbs_nothing_and_environments_are_closed():
    before = set(Path("/dev/shm").glob("*lockstep*"))
    assert "chatter" not in train("Clock", "env.options={noisy: true, child: true}").stdout
    assert Path("closed").read_text().split().count("64") == 4
    result = run("eval", "run", "--json")
    assert json.loads(result.stdout)["mean_return"] == 7
    assert "chatter from Python" in result.stderr
    assert "chatter from C" in result.stderr
    assert json.loads(run("plan", "run/config.yaml", "--json").stdout)["fits"]
    assert_nothing_is_left()
    assert set(Path("/dev/shm").glob("*lockstep*")) == before


def test_workers_outlast_the_signals_that_ask_for_a_checkpoint():
    with start(
        "train", *job("Clock", "total_steps=1e9", "report.every_steps=1"), "--out", "run", env=variables()
    ) as rank:
        try:
            wait_until(lambda: metrics("run"))
            (worker,) = workers()
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                os.kill(worker, stop)
            reports = len(metrics("run"))
            wait_until(lambda: len(metrics("run")) > reports + 2 or rank.poll() is not None)
            rank.send_signal(signal.SIGTERM)
            assert rank.wait(60) == 75, rank.stdout.read()
        finally:
            rank.kill()
    assert_nothing_is_left()


def test_the_death_of_an_idle_evaluation_worker_is_noticed():
    arguments = job("Clock", "total_steps=1e9", "report.every_steps=1", "eval.every_steps=1e9")
    with start("train", *arguments, "--out", "run", env=variables()) as rank:
        try:
            wait_until(lambda: metrics("run"))
            last_started = Path(f"/proc/{rank.pid}/task/{rank.pid}/children").read_text().split()[-1]
            os.kill(int(last_started), signal.SIGKILL)
            assert rank.wait(30) == 1
            assert "signal 9" in rank.stdout.read()
        finally:
            rank.kill()
    assert_nothing_is_left()


def test_workers_and_their_children_die_with_a_killed_rank():
    wrapper = Path("python.sh").resolve()
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    arguments = job("Clock", "env.options={mischief: hang, child: true}")
    with start("train", *arguments, env=variables({"LOCKSTEP_PYTHON": str(wrapper)})) as rank:
        try:
            wait_until(Path("hanging").exists)
            assert len(processes_here()) == 3 + 4
        finally:
            rank.kill()
    assert_nothing_is_left()


@pytest.mark.parametrize(("ballast", "ranks"), [(0, None), (10 * MIB, 2)])
@measures_memory
def test_the_plan_is_close_to_the_peak(ballast, ranks):
    run("plan", *job("Clock"))  # a worker that has to compile NumPy is larger than those that follow it
    overrides = [f"env.options.ballast={ballast}", "env.count=6", "actors.threads=2", "total_steps=1e9"]
    overrides += ["stop.after_time=8s"]  # so that the peak is reached on a busy machine, and lasts
    arguments = ["train", *job("Clock", *overrides, "eval={every_steps: 2000, episodes: 4}"), "--out", "run"]
    peak = measure_job(command(arguments, ranks=ranks), environment(variables()), period=0.2).node_bytes
    planned = json.loads(Path("run/plan.json").read_text())["nodes"][0]["host_bytes"]
    print(f"planned {planned / MIB:.1f} MiB, peak {peak / MIB:.1f} MiB")
    assert abs(planned - peak) <= max(0.05 * peak, 8 * MIB)
    assert metrics("run")[-1]["host_bytes"] > 0.7 * peak / (ranks or 1)


def test_environments_too_large_are_refused_with_a_remedy():
    overrides = [f"env.options.ballast={10 * MIB}", "env.count=32", "memory.host_limit=300MiB"]
    stderr = train("Clock", *overrides, status=3).stderr
    assert "Python worker" in stderr
    assert "env.count=16" in stderr


@measures_memory
def test_a_leak_ends_in_a_checkpoint():
    stderr = train("Clock", "env.options.leak=50000", "total_steps=20000", "memory.host_limit=200MiB", status=75).stderr
    assert re.search("has grown by .* while stepping the environment .*Clock-v0", stderr)
    assert final_state("run")["counters/step"] == metrics("run")[-1]["step"]
    assert 120 * MIB < metrics("run")[-1]["host_bytes"] < 200 * MIB
