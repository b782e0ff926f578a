"""Each is named once for the job, before anything is written."""

import re
import shutil
from pathlib import Path

import pytest
from harness import BRIEF, CARTPOLE, LOCKSTEP
from slurm_cluster import LOCAL_DISK

SRUN = ["srun", "--nodes=2", "--ntasks-per-node=1"]
TRAIN = ["train", CARTPOLE, *BRIEF]


def refusal(cluster, *words):
    before = set(Path().iterdir())
    log = cluster.run(*words, status=2)
    assert set(Path().iterdir()) == before
    errors = re.findall("^error: (.*)", log, re.MULTILINE)
    assert len(errors) == 1, log
    return errors[0]


def on_second_node(command):
    """A wrapper that first runs this shell command on n2."""
    return ["sh", "-c", f'if [ "$SLURMD_NODENAME" = n2 ]; then {command}; fi; exec "$@"', "sh"]


@pytest.mark.parametrize(("mpi", "options"), [("none", []), ("pmi2", []), ("none", ["--ranks", "2"])])
def test_srun_without_pmix(cluster, mpi, options):
    message = refusal(cluster, *SRUN, f"--mpi={mpi}", LOCKSTEP, *TRAIN, *options)
    assert re.search("started 2 tasks that MPI has not joined.* --mpi=pmix", message)


def test_one_task_needs_no_pmix(cluster):
    assert "Trained to step 512" in cluster.run("srun", "--mpi=pmi2", "--ntasks=1", LOCKSTEP, *TRAIN)


def test_a_command_typed_into_sruns_shell_runs_alone(cluster):
    shell = ["env", "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=4", "SLURM_PROCID=0"]
    assert "started 4 tasks" in refusal(cluster, *shell, LOCKSTEP, *TRAIN)
    assert "Trained to step 512" in cluster.run(*shell, "SLURM_PTY_PORT=1", LOCKSTEP, *TRAIN)


def test_the_launcher_of_another_mpi(cluster):
    mpich = ["env", "PMI_RANK=0", "PMI_SIZE=3", "OMPI_MCA_ess_singleton_isolated=1"]
    assert re.search(
        "started 3 tasks .* the MPI that Lockstep was built with", refusal(cluster, *mpich, LOCKSTEP, *TRAIN)
    )


def test_separate_runs_on_purpose(cluster):
    own_run = ["sh", "-c", 'unset SLURM_STEP_NUM_TASKS; exec "$@" --out "run-$SLURM_PROCID"', "sh"]
    assert cluster.run(*SRUN, "--mpi=none", *own_run, LOCKSTEP, *TRAIN).count("Trained to step 512") == 2


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ('set -- "$@" seed=2', "seed=2`"),
        ('set -- "$@" --resume', "--resume`"),
        ('program=$1; shift 3; set -- "$program" train other.yaml "$@"', "`other.yaml "),
    ],
)
def test_ranks_with_different_configs(cluster, change, shown):
    message = refusal(cluster, *SRUN, "--mpi=pmix", *on_second_node(change), LOCKSTEP, *TRAIN)
    assert re.search(f"rank 1 on n2: it was given.*{shown}.* but rank 0 .* the same arguments", message)


def test_ranks_with_different_builds(cluster):
    shutil.copy(LOCKSTEP, "copy")
    launch = [*SRUN, "--mpi=pmix", *on_second_node('shift; set -- ./copy "$@"'), LOCKSTEP, *TRAIN]
    cluster.run(*launch)
    with Path("copy").open("ab") as program:
        program.write(b"\0")
    assert re.search("different builds: .*lockstep'? on n1, and rank 1 .*copy' on n2", refusal(cluster, *launch))


def test_a_run_folder_on_one_nodes_disk(cluster):
    message = refusal(cluster, *SRUN, "--mpi=pmix", LOCKSTEP, *TRAIN, "--out", LOCAL_DISK / "runs/first")
    assert re.search("rank 1 on n2: cannot see the run folder .*runs/first of rank 0 on n1.* all nodes share", message)
    assert not re.search("runs|lockstep", cluster.run("ls", "--almost-all", LOCAL_DISK))


def test_a_run_folder_that_one_node_may_only_read(cluster):
    read_only = """set -- unshare --mount sh -c 'mount -o bind,ro . "$PWD" && cd "$PWD" && exec "$@"' sh "$@" """
    message = refusal(cluster, *SRUN, "--mpi=pmix", *on_second_node(read_only), LOCKSTEP, *TRAIN)
    assert "rank 1 on n2: cannot write to the run folder runs/cartpole: Read-only" in message
