"""A rank or a node that is lost while the job runs is named once, whichever nodes notice."""

import os
import re
import shlex
import time
from pathlib import Path

import pytest
from harness import BRIEF, CARTPOLE, LOCKSTEP, SimulatedNode, metrics

TRAIN = [LOCKSTEP, "train", CARTPOLE, *BRIEF, "total_steps=1e9", "report.every_steps=1", "stop.stall_timeout=3s"]
TRAIN += ["algorithm.epochs=20", "eval.episodes=0", "checkpoint.every_steps=0", "--out", "run"]
# As in cluster/, the other ranks outlive the first that exits, here for long enough to meet their own deadlines.
SRUN = ["srun", "--mpi=pmix", "--kill-on-bad-exit=0", "--wait=5"]
NOTE_PID = ["sh", "-c", 'echo $$ >"pid-$SLURM_PROCID"; exec "$@"', "sh"]


def start_job(cluster, ranks_per_node, cards=0):
    job = cluster.submit(
        f"--ntasks-per-node={ranks_per_node}",
        *([f"--gres=gpu:{cards}"] if cards else []),
        f"--wrap={shlex.join(map(str, [*SRUN, *NOTE_PID, *TRAIN]))}",
        env=SimulatedNode(8, 8, 8, 8).env if cards else {"CUDA_VISIBLE_DEVICES": ""},
    )
    job.wait_until(lambda: metrics("run"))
    time.sleep(1)  # for every watch to have seen its neighbour at work
    return job


def send(cluster, name, rank):
    cluster.run("sh", "-c", f"kill -{name} $(cat pid-{rank})")


@pytest.mark.parametrize(
    ("ranks_per_node", "cards", "sent", "fate"),
    [
        (1, 0, "STOP", "has not been heard from within 3 s"),
        (1, 1, "STOP", "has not been heard from within 3 s"),
        (2, 0, "STOP", "has not (run|been heard from) within 3 s"),
        (2, 2, "STOP", "has not (run|been heard from) within 3 s"),
        (2, 2, "KILL", "died"),
    ],
)
def test_the_first_rank_of_the_other_node_is_named(cluster, ranks_per_node, cards, sent, fate):
    job = start_job(cluster, ranks_per_node, cards)
    send(cluster, sent, ranks_per_node)
    log = job.finish("FAILED")
    errors = re.findall("^error: (.*)", log, re.MULTILINE)
    assert len(errors) == 1, log
    assert re.match(rf"rank {ranks_per_node} on n2 {fate}.*, while (collecting|learning)", errors[0])


def hang_the_files_of_the_watch():
    """Opening a pipe that nobody has open blocks, as a call to a lost file server does."""
    for path in list(Path("run/.nodes").iterdir()):
        os.mkfifo("pipe")
        Path("pipe").replace(path)


def test_a_file_system_that_hangs_does_not_end_a_job_that_works(cluster):
    job = start_job(cluster, 2)
    hang_the_files_of_the_watch()
    time.sleep(4)
    send(cluster, "USR1", 0)
    log = job.finish("FAILED")
    assert job["ExitCode"] == "75:0", log


def test_a_file_system_that_hangs_does_not_blind_the_ranks_of_a_node(cluster):
    job = start_job(cluster, 2)
    hang_the_files_of_the_watch()
    time.sleep(1)
    send(cluster, "STOP", 3)
    assert re.findall("^error: (.*?) within", job.finish("FAILED"), re.MULTILINE) == ["rank 3 on n2 has not run"]
