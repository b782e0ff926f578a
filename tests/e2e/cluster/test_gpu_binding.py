"""Where two ranks on each of two nodes of four GPUs sit, under each of Slurm's ways to bind them."""

import re

import pytest
from harness import BRIEF, CARTPOLE, LOCKSTEP, SimulatedNode
from slurm_cluster import placement, script

TRAIN = [LOCKSTEP, "train", CARTPOLE, *BRIEF, "total_steps=256", "--out", "run"]
HIDDEN = "Slurm hides the ranks' GPUs from each other, so NCCL will go through host memory"


@pytest.fixture
def gpus(cluster):
    return SimulatedNode(8, 8, 8, 8)


def check(gpus, log, first, second, warning):
    assert placement("run") == {"n1": first, "n2": second}
    seen = gpus.processes()
    assert sorted(process["contexts"] for process in seen) == [[card] for card in sorted(first + second)]
    assert sum(process["communicators"] for process in seen) == len(set(first)) + len(set(second))
    assert [warning in line for line in re.findall("warning: .*", log)] == ([True] if warning else []), log


@pytest.mark.parametrize(
    ("options", "cards", "warning"),
    [
        ("--gres=gpu:2", [0, 1], ""),
        ("--gres=gpu:2 --gpu-bind=closest", [0, 1], ""),
        ("--gres=gpu:2 --gpu-bind=none", [0, 1], ""),
        ("", [0, 1], ""),
        ("--gpus-per-task=1", [0, 1], HIDDEN),
        ("--gres=gpu:2 --gpu-bind=single:1", [0, 1], HIDDEN),
        ("--gpus-per-task=2", [0, 2], HIDDEN),
        ("--gres=gpu:2 --gpu-bind=map_gpu:1,0", [1, 0], HIDDEN),
        ("--gres=gpu:2 --gpu-bind=map_gpu:1,1", [1, 1], "leaves 1 GPU there idle"),
    ],
)
def test_under_srun(cluster, gpus, options, cards, warning):
    log = cluster.run("srun", "--mpi=pmix", "--nodes=2", "--ntasks-per-node=2", *options.split(), *TRAIN, env=gpus.env)
    check(gpus, log, cards, cards, warning)


@pytest.mark.parametrize(
    ("option", "second", "warning"),
    [
        ("--gres=gpu:2", [0, 1], ""),
        ("--gpus-per-task=1", [0, 0], "2 ranks share one GPU on node n2, because Slurm gave mpirun's daemon"),
    ],
)
def test_under_mpirun(cluster, gpus, tmp_path, option, second, warning):
    own_script = tmp_path / "job.sh"
    own_script.write_text('#!/bin/sh\nexec mpirun --bind-to none "$@"\n')
    log = cluster.submit("--ntasks-per-node=2", option, own_script, *TRAIN, env=gpus.env).finish()
    check(gpus, log, [0, 1], second, warning)


def test_the_scripts_keep_mpirun_from_that_trap(cluster, gpus):
    options = ["--ntasks-per-node=2", "--gpus-per-task=1", "--gpus-per-node=2"]
    job = cluster.submit(*options, script("gpu"), *TRAIN[2:], env=gpus.env | {"LOCKSTEP_LAUNCHER": "mpirun"})
    check(gpus, job.finish(), [0, 1], [0, 1], "")


def test_insisting_on_direct_links_to_hidden_peers(cluster, gpus):
    env = gpus.env | {"NCCL_P2P_DISABLE": "0"}
    log = cluster.run("srun", "--mpi=pmix", "--nodes=1", "--ntasks=2", "--gpus-per-task=1", *TRAIN, env=env)
    assert log.count("NCCL may fail with NCCL_P2P_DISABLE=0") == 1


def test_a_job_that_cannot_use_its_gpus_is_refused(cluster):
    env = {"LOCKSTEP_CUDA_MODULE": "missing.so"}
    log = cluster.run("srun", "--mpi=pmix", "--nodes=2", "--gres=gpu:1", *TRAIN, env=env, status=2)
    assert log.count("error: Slurm gave this job GPUs") == 1
