"""The scripts in cluster/, submitted as they are shipped."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    BRIEF,
    CARTPOLE,
    ROOT,
    SimulatedNode,
    assert_parameters_close,
    assert_same_bits,
    final_state,
    metrics,
    run,
)
from slurm_cluster import placement, script

LAUNCHERS = pytest.mark.parametrize("launcher", ["srun", "mpirun"])
ENDLESS = 10**9


def write_config(total_steps):
    """Nothing in it depends on total_steps, so a run can be endless until the test has stopped it."""
    algorithm = {"name": "ppo", "rollout_steps": 32, "epochs": 2, "minibatches": 4, "gamma": 0.99}
    config = {
        "total_steps": total_steps,
        "env": {"id": "CartPole-v1"},
        "algorithm": algorithm | {"learning_rate": 3e-4, "learning_rate_schedule": "constant"},
        "network": {"hidden": [16]},
        "eval": {"every_steps": 0},
        "checkpoint": {"every_steps": 0},
        "report": {"every_steps": 1024},
    }
    Path("long.yaml").write_text(json.dumps(config))
    return "long.yaml"


def start_endless_run(cluster, launcher, **env):
    job = cluster.submit(script("cpu"), write_config(ENDLESS), env={"LOCKSTEP_LAUNCHER": launcher} | env)
    folder = Path(f"runs/long-{job.number}")
    job.wait_until(lambda: metrics(folder))
    return job, folder


def saved_step(folder):
    return int((folder / "checkpoints/latest").resolve(strict=True).name)


@LAUNCHERS
@pytest.mark.parametrize(
    ("name", "options", "cards"),
    [("gpu", ["--gpus-per-node=2"], [0, 1]), ("shared_gpu", [], [0, 0]), ("cpu", [], [None, None])],
)
def test_the_scripts_train_across_both_nodes(cluster, launcher, name, options, cards):
    env = SimulatedNode(8, 8, 8, 8).env | {"LOCKSTEP_LAUNCHER": launcher}
    arguments = [CARTPOLE, *BRIEF, "device.tf32=false"]
    log = cluster.submit("--ntasks-per-node=2", *options, script(name), *arguments, "--out", "run", env=env).finish()
    assert ("with srun" in log) == (launcher == "srun")
    assert "warning" not in log
    assert placement("run") == {"n1": cards, "n2": cards}
    run("train", CARTPOLE, *BRIEF, "--out", "alone")
    assert_parameters_close(final_state("alone"), final_state("run"))


@LAUNCHERS
def test_users_text_stays_text(cluster, launcher):
    awkward = "it's  $(touch hacked) *; %j"
    shutil.copytree(ROOT / "cluster", "cluster/check out/cluster")
    shutil.copy(CARTPOLE, f"{awkward}.yaml")
    arguments = [f"{awkward}.yaml", *BRIEF, "network.hidden=[8, 4]", f"--out=to {awkward}"]
    cluster.submit("cluster/check out/cluster/cpu.sh", *arguments, env={"LOCKSTEP_LAUNCHER": launcher}).finish()
    assert "[8, 4]" in Path(f"to {awkward}/config.yaml").read_text()
    assert not Path("hacked").exists()


def test_another_working_folder_and_a_run_under_a_folder_named_cluster(cluster):
    shutil.copytree(ROOT / "cluster", "checkout/cluster")
    Path("elsewhere").mkdir()
    out = Path("cluster/run").resolve()
    options = ["--chdir=elsewhere", f"--output={Path.cwd()}/slurm-%j.out"]
    cluster.submit(*options, "checkout/cluster/cpu.sh", CARTPOLE, *BRIEF, "--out", out).finish()
    assert saved_step(out) == 512


def test_the_documented_way_to_set_memory(cluster):
    """From within a job that was given --mem, such as an interactive one, whose variables the new job inherits."""
    (option,) = re.findall(r"^sbatch .*(--mem\S+)", (ROOT / "docs/how-to/slurm.md").read_text(), re.MULTILINE)
    job = cluster.submit(option, script("cpu"), CARTPOLE, *BRIEF, "--out", "run", env={"SLURM_MEM_PER_NODE": "10"})
    job.finish()
    assert option == f"--mem-per-cpu={job['MinMemoryCPU']}"


def test_the_ranks_get_the_scripts_variables_despite_export(cluster, tmp_path):
    """srun inherits sbatch's --export, and would drop what a script sets, as by loading modules."""
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\nprintenv HOME\n")
    program.chmod(0o755)
    own_script = tmp_path / "job.sh"
    own_script.write_text(f'#!/bin/sh\nexport HOME=/set/by/script\nexec "{script("cpu")}" a.yaml\n')
    job = cluster.submit(f"--export=LOCKSTEP_PROGRAM={program},LOCKSTEP_HOME={ROOT}", own_script)
    assert job.finish().count("/set/by/script") == 2


def reach_the_time_limit(cluster, job):
    """Slurm looks at time limits every 30 seconds, and the ranks need not keep the CPU busy meanwhile."""
    cluster.run("scancel", "--signal=STOP", f"{job.number}.0")
    cluster.run("scontrol", "update", f"job={job.number}", "TimeLimit=3")
    job.wait_until(lambda: "got USR1" in job.log())
    cluster.run("scancel", "--signal=CONT", f"{job.number}.0", status=None)  # the warning may have woken them


def send_the_warning(cluster, job):
    cluster.run("scancel", "--batch", "--signal=USR1", job.number)


@pytest.mark.parametrize(("launcher", "interrupt"), [("srun", reach_the_time_limit), ("mpirun", send_the_warning)])
def test_a_requeued_job_ends_with_the_same_bits(cluster, launcher, interrupt):
    job, folder = start_endless_run(cluster, launcher)
    interrupt(cluster, job)
    job.wait_for_requeue()
    stopped_at = saved_step(folder)
    config = write_config(stopped_at + 1024)
    cluster.run("scontrol", "update", f"job={job.number}", "TimeLimit=60")
    job.restart_now()
    log = job.finish()
    assert "a signal asked for it" in log
    assert f"Resuming {folder} at step {stopped_at:,}" in log
    run("train", config, "--out", "unbroken", ranks=2)
    assert_same_bits(final_state("unbroken"), final_state(folder))


def test_a_cancelled_job_saves_and_stays_cancelled(cluster):
    job, folder = start_endless_run(cluster, "srun")
    cluster.run("scancel", job.number)
    job.finish("CANCELLED")
    assert saved_step(folder) > 0
    assert job["Restarts"] == "0"


def test_a_job_cancelled_just_as_it_requeues_stays_cancelled(cluster, tmp_path):
    wrapper = tmp_path / "scontrol"
    real = shutil.which("scontrol")
    wrapper.write_text(f'#!/bin/sh\ntrap "" TERM\nscancel "$SLURM_JOB_ID"\n{real} "$@"\ntouch asked\n')
    wrapper.chmod(0o755)
    job, _ = start_endless_run(cluster, "srun", PATH=f"{tmp_path}:{os.environ['PATH']}")
    send_the_warning(cluster, job)
    job.wait_until(Path("asked").exists)
    assert job["Restarts"] == "0"


def test_a_job_is_requeued_when_only_its_ranks_are_told_to_end(cluster):
    """As in the grace time of a preemption."""
    job, folder = start_endless_run(cluster, "srun")
    cluster.run("scancel", "--signal=TERM", f"{job.number}.0")
    job.wait_for_requeue()
    assert saved_step(folder) > 0


def test_where_requeueing_is_forbidden_the_log_says_how_to_go_on(cluster):
    job = cluster.submit("--no-requeue", script("cpu"), write_config(ENDLESS), "stop.after_steps=1")
    assert f"submit it again with --out 'runs/long-{job.number}'" in job.finish("FAILED")
    # A run's own config means that run.
    again = cluster.submit(
        script("cpu"), f"runs/long-{job.number}/config.yaml", "total_steps=512", "stop.after_steps=null"
    )
    assert f"Resuming runs/long-{job.number} at step 256" in again.finish()


@LAUNCHERS
def test_a_rank_that_fails_alone_ends_the_job(cluster, launcher):
    env = SimulatedNode(8, fault="hang_allreduce:5").env | {"LOCKSTEP_LAUNCHER": launcher}
    job = cluster.submit(script("shared_gpu"), CARTPOLE, *BRIEF, "stop.stall_timeout=1s", env=env)
    assert "is not requeued" in job.finish("FAILED")
    assert "\nerror: " in job.log()


@LAUNCHERS
def test_a_failing_job_is_not_requeued(cluster, launcher):
    env = SimulatedNode(8, fault="wrong_gemm").env | {"LOCKSTEP_LAUNCHER": launcher}
    job = cluster.submit(script("shared_gpu"), CARTPOLE, *BRIEF, env=env)
    log = job.finish("FAILED")
    assert log.count("failed its self-check") == 1
    assert "is not requeued" in log
    assert (job["Restarts"], job["ExitCode"]) == ("0", "1:0")


def test_an_array_runs_its_seeds_and_requeues_them_singly(cluster):
    # The last task, whose SLURM_JOB_ID names the whole array, is the one that stops.
    array = cluster.submit("--nodes=1", "--array=3,7", script("seeds"), write_config(ENDLESS))
    folders = {seed: Path(f"runs/long-{array.number}/seed-{seed}") for seed in (3, 7)}
    first, last = array.task(3), array.task(7)
    last.wait_until(lambda: all(map(metrics, folders.values())))
    send_the_warning(cluster, last)
    last.wait_for_requeue()
    assert (first["JobState"], first["Restarts"]) == ("RUNNING", "0")
    cluster.run("scancel", "--batch", "--signal=TERM", first.number)
    assert "told to end" in first.finish("FAILED")
    for seed, folder in folders.items():
        assert saved_step(folder) > 0
        assert f"seed: {seed}\n" in (folder / "config.yaml").read_text()


def test_a_sweep_is_written_as_an_array(cluster):
    out = "all $(touch injected)'s"
    sweep = ["sweep", CARTPOLE, *BRIEF, "--over", "network.hidden=[[8], [4, 4]]", "--out", out]
    run(*sweep, "--slurm", "array.sh", env={"LOCKSTEP_HOME": str(ROOT)})
    array = cluster.submit("--nodes=1", "array.sh")
    for task in (0, 1):
        array.task(task).finish()
    experiments = json.loads(run("report", out, "--json").stdout)["experiments"]
    assert [each["runs"][0]["step"] for each in experiments] == [512, 512]
    assert not Path("injected").exists()


@pytest.mark.parametrize(
    ("name", "arguments", "env", "expected"),
    [
        ("cpu", [], {}, "give a config"),
        ("cpu", [CARTPOLE, "--time=5"], {}, "sbatch's options go before the script"),
        ("cpu", [CARTPOLE, "--out"], {}, "--out needs a folder"),
        ("cpu", [CARTPOLE], {"LOCKSTEP_LAUNCHER": "ssh"}, "expected auto, srun or mpirun"),
        ("cpu", [CARTPOLE], {"LOCKSTEP_PROGRAM": "nowhere"}, "run ./run build first"),
        ("seeds", [CARTPOLE, "seed=2"], {}, "choose them with sbatch --array"),
    ],
)
def test_bad_usage_is_refused(cluster, name, arguments, env, expected):
    job = {"SLURM_JOB_ID": "1", "LOCKSTEP_HOME": str(ROOT)}
    assert expected in cluster.run(script(name), *arguments, env=job | env, status=2)
