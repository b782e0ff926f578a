"""What the program makes of the variables by which Slurm tells of a job's GPUs."""

from pathlib import Path

import pytest
from harness import BRIEF, CARTPOLE, SimulatedNode, run

TRAIN = ["train", CARTPOLE, *BRIEF, "--out", "run"]


@pytest.mark.parametrize(
    "setting",
    [
        "SLURM_JOB_GPUS=0",
        "SLURM_STEP_GPUS=0,1",
        "SLURM_GPUS_ON_NODE=1",
        "SLURM_GPUS=10",
        "SLURM_GPUS_PER_NODE=volta:1,kepler:0",
        "SLURM_GPUS_PER_TASK=a100:1",
        "SLURM_GPUS_PER_SOCKET=1",
    ],
)
def test_a_job_with_gpus_does_not_fall_back_to_the_cpu(setting):
    name, value = setting.split("=")
    message = run(*TRAIN, env={name: value}, status=2).stderr
    assert f"Slurm gave this job GPUs ({setting})" in message
    assert "device.kind=cpu" in message
    assert not Path("run").exists()


def test_one_rank_that_knows_of_them_is_enough():
    message = run(*TRAIN, rank_env=[{}, {"SLURM_JOB_GPUS": "0"}], status=2).stderr
    assert message.count("Slurm gave this job GPUs") == 1


def test_a_missing_cuda_module_is_named():
    env = SimulatedNode(8).env | {"SLURM_JOB_GPUS": "0", "LOCKSTEP_CUDA_MODULE": "missing.so"}
    assert "no usable GPU: this build has no CUDA module" in run(*TRAIN, env=env, status=2).stderr


def test_the_cpu_may_be_asked_for():
    assert "Trained to step 512" in run(*TRAIN, "device.kind=cpu", env={"SLURM_JOB_GPUS": "0"}).stdout


def test_asking_for_no_gpus_is_not_asking():
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "", "SLURM_GPUS": "0", "SLURM_GPUS_PER_NODE": "a100:0"}
    assert "Using the CPU" in run(*TRAIN, env=env).stderr


def test_other_jobs_gpus_are_not_called_idle_on_slurm_20_11():
    env = SimulatedNode(8, 8).env | {"CUDA_VISIBLE_DEVICES": "1", "SLURM_JOB_GPUS": "1"}
    assert "idle" not in run(*TRAIN, env=env, ranks=2).stderr
