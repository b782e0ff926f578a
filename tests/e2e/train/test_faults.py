"""Signals, dead and stalled ranks, bad numbers and diverging replicas."""

import contextlib
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import (
    BRIEF,
    CARTPOLE,
    FOR_TESTS,
    LOCKSTEP,
    SimulatedNode,
    assert_same_bits,
    final_state,
    metrics,
    run,
    start,
    wait_until,
)

MIXED = ["train", CARTPOLE, *BRIEF, "env.id=Mixed-v0", "total_steps=1024"]
HOST = re.escape(socket.gethostname())
ON_CPUS_AND_GPUS = pytest.mark.parametrize("cards", [0, 3])
# So that a signal nearly always finds a rank among its allreduces.
MOSTLY_LEARNING = ["algorithm.epochs=100", "eval.episodes=0", "checkpoint.every_steps=0"]


def node_with(cards):
    return SimulatedNode(*[8] * cards).env if cards else None


def errors(output):
    return re.findall("^error: (.*)", output, re.MULTILINE)


def ranks_of(job):
    pids = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    environments = {int(pid): Path(f"/proc/{pid}/environ").read_bytes() for pid in pids}
    return sorted(environments, key=lambda pid: re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", environments[pid])[1])


@contextlib.contextmanager
def running(*overrides, ranks=3, **options):
    job = ["train", CARTPOLE, *BRIEF, "total_steps=1e9", "report.every_steps=1", *overrides, "--out", "run"]
    with start(*job, ranks=ranks, **options) as process:
        pids = []
        try:
            wait_until(lambda: metrics("run"))
            pids = ranks_of(process)
            yield process, pids
        finally:
            if process.poll() is None:
                for pid in [*pids, process.pid]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("stop", "when", "step"),
    [
        (signal.SIGUSR1, "signal_at: -1", 256),
        (signal.SIGTERM, "signal_at: 40", 512),
        (signal.SIGINT, "signal_at: 64", 512),
    ],
)
def test_a_signal_to_one_rank_stops_all_at_the_next_boundary(stop, when, step):
    run(*MIXED, "--out", "whole", ranks=2, program=FOR_TESTS)
    run(*MIXED, f"env.options={{signal: {stop.value}, {when}}}", "--out", "run", ranks=2, program=FOR_TESTS, status=75)
    assert final_state("run")["counters/step"] == step
    run(*MIXED, "env.options.signal_at=0", "--resume", "--out", "run", ranks=2, program=FOR_TESTS)
    assert_same_bits(final_state("whole"), final_state("run"))


def test_a_signal_abandons_an_evaluation():
    options = [f"env.options={{signal: {signal.SIGUSR1.value}, signal_in_evaluation: true}}"]
    run(
        *MIXED,
        *options,
        "eval={every_steps: 256, episodes: 200}",
        "--out",
        "run",
        ranks=2,
        program=FOR_TESTS,
        status=75,
    )
    (line,) = metrics("run")
    assert "eval_return" not in line
    assert final_state("run")["counters/step"] == 256


def test_a_signal_while_updating_ends_in_a_checkpoint():
    with running("algorithm.epochs=300", ranks=2) as (job, pids):
        os.kill(pids[1], signal.SIGUSR1)
        assert job.wait(60) == 75
    assert final_state("run")["counters/updates"] == 600 * len(metrics("run"))


def test_signals_in_the_middle_of_a_deep_product_do_no_harm():
    job = ["train", CARTPOLE, "network.hidden=[2592,256]", "eval.episodes=0", "checkpoint.every_steps=0"]
    job += ["algorithm={rollout_steps: 32, minibatches: 2, epochs: 40}", "total_steps=1e9"]
    run(*job, "stop.after_steps=1", "--out", "calm", status=75)
    with start(*job, "--out", "run") as process:
        wait_until(Path("run/plan.json").exists)
        while process.poll() is None:
            process.send_signal(signal.SIGUSR1)
            time.sleep(0.0005)
        assert process.returncode == 75, process.stdout.read()
    assert_same_bits(final_state("calm"), final_state("run"))


def test_checkpoints_follow_the_clock():
    overrides = ["env.options.step_ms=10", "checkpoint={every_steps: 0, every_time: 0.3s, keep: 9}", "eval.episodes=0"]
    run(*MIXED, *overrides, "--out", "run", ranks=2, program=FOR_TESTS)
    assert len(list(Path("run/checkpoints").glob("[0-9]*"))) == 4


@ON_CPUS_AND_GPUS
def test_a_stopped_rank_is_named(cards):
    with running("stop.stall_timeout=3s", *MOSTLY_LEARNING, env=node_with(cards)) as (job, pids):
        time.sleep(0.5)  # the phase is that of the watchdog's last look
        os.kill(pids[1], signal.SIGSTOP)
        output = job.communicate(timeout=60)[0]
    assert job.returncode == 1
    assert len(errors(output)) == 1, output
    assert re.search(rf"rank 1 on {HOST} has not run within 3 s .* while (collecting|learning)", output)


@ON_CPUS_AND_GPUS
def test_a_dead_rank_is_named(cards):
    with running(*MOSTLY_LEARNING, env=node_with(cards)) as (job, pids):
        os.kill(pids[2], signal.SIGKILL)
        output = job.communicate(timeout=60)[0]
    assert job.returncode != 0
    assert len(errors(output)) == 1, output
    assert re.match(rf"rank 2 on {HOST} died, while", errors(output)[0])


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_hung_environment_is_named(ranks):
    result = run(*MIXED, "env.options.hang_at=5", "stop.stall_timeout=2s", ranks=ranks, program=FOR_TESTS, status=1)
    stalled = re.findall(rf"error: rank (\d) on {HOST} has made no progress .* while collecting", result.stderr)
    assert stalled == [str((ranks or 1) - 1)]


@ON_CPUS_AND_GPUS
def test_long_honest_work_is_no_stall(cards):
    overrides = ["env.options.step_ms=120", "total_steps=256", "stop.stall_timeout=2s"]
    run(*MIXED, *overrides, "--out", "run", ranks=2, program=FOR_TESTS, env=node_with(cards))
    assert metrics("run")[0]["elapsed_s"] > 3.5


@ON_CPUS_AND_GPUS
def test_a_job_suspended_as_a_whole_goes_on(cards):
    with running("stop.stall_timeout=2s", *MOSTLY_LEARNING, ranks=2, env=node_with(cards)) as (job, pids):
        # Rank 0 is waiting for rank 1 when it falls asleep, and still when it wakes.
        for rank, sent, seconds in (
            (1, signal.SIGSTOP, 0.2),
            (0, signal.SIGSTOP, 3),
            (0, signal.SIGCONT, 0.2),
            (1, signal.SIGCONT, 0.5),
            (0, signal.SIGUSR1, 0),
        ):
            os.kill(pids[rank], sent)
            time.sleep(seconds)
        assert job.wait(60) == 75, job.stdout.read()


@pytest.mark.parametrize(
    ("option", "source"), [("nan_at", "a reward .* slot 7"), ("infinity_at", "an observation target .* slot 4")]
)
def test_a_bad_number_is_named_and_never_saved(option, source):
    job = [*MIXED, f"env.options.{option}=40", "checkpoint.every_steps=1", "--out", "run"]
    result = run(*job, ranks=2, program=FOR_TESTS, status=1)
    assert len(re.findall(f"rank 1 on .*{source}", result.stderr)) == result.stderr.count("NaN or infinite") == 1
    assert final_state("run")["counters/step"] == 256


def test_a_gradient_that_overflows_changes_nothing():
    result = run(
        *MIXED,
        "algorithm.value_weight=1e30",
        "checkpoint.every_steps=1",
        "--out",
        "run",
        ranks=2,
        program=FOR_TESTS,
        status=1,
    )
    assert result.stderr.count("the gradient is NaN or infinite") == 1
    assert not Path("run/checkpoints").exists()


def test_replicas_that_differ_are_found():
    """Changes a weight in one rank's memory, as a failing chip might."""
    job = ["algorithm.learning_rate=0", "checkpoint.every_steps=256"]
    with running(*job) as (process, pids):
        wait_until(Path("run/checkpoints/latest").exists)
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        weights = final_state("run")["parameters/value.2.weight"].tobytes()
        with Path(f"/proc/{pids[1]}/mem").open("r+b", buffering=0) as memory:
            for line in Path(f"/proc/{pids[1]}/maps").read_text().splitlines():
                if match := re.fullmatch(r"(\w+)-(\w+) rw-p \w+ 00:00 0 *", line):
                    first, end = (int(address, 16) for address in match.groups())
                    size = min(end - first, 2**26)  # a sanitizer maps terabytes
                    if (at := os.pread(memory.fileno(), size, first).find(weights)) >= 0:
                        os.pwrite(memory.fileno(), bytes([weights[0] ^ 1]), first + at)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert len(re.findall(f"parameters/value.2.weight on rank 1 on {HOST} differs", output)) == 1
    assert final_state("run")["parameters/value.2.weight"].tobytes() == weights


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "her", "d4pg", "r2d2"])
def test_uneven_episodes_do_not_deadlock(minimal, algorithm):
    job = [f"env={{id: Uneven-v0, count: 2, options: {{continuous: {algorithm in ('her', 'd4pg')}}}}}"]
    job += [f"algorithm={{name: {algorithm}, rollout_steps: 100}}", "total_steps=3000", "network.hidden=[8]"]
    job += ["eval={every_steps: 1000, episodes: 2}", *(["network.critic_hidden=[8]"] if algorithm == "d4pg" else [])]
    run("train", minimal, *job, "--out", "run", ranks=2, program=FOR_TESTS, timeout=120)
    last = metrics("run")[-1]
    assert (last["episodes"], last["eval_return"]) == (1501, 500.5)
    assert last["updates"] > 0


def test_a_flag_mistyped_on_one_rank_ends_the_job():
    second = [":", "-np", "1", LOCKSTEP, "train", CARTPOLE, "--resum"]
    assert "rank 1 on" in run("train", CARTPOLE, *second, ranks=1, status=2, timeout=60).stderr


def test_sixteen_ranks_finish():
    run("train", CARTPOLE, *BRIEF, "env.count=16", "total_steps=5120", "--out", "run", ranks=16, timeout=120)
    assert len(list(Path("run/checkpoints/latest").glob("shard-*.h5"))) == 16
