"""The thread level that MPI grants, changed through MPI's profiling interface."""

import subprocess
from pathlib import Path

import pytest
from harness import BRIEF, BUILD, CARTPOLE, ROOT, run

# It needs no mpi.h: the levels are numbered from 0, MPI_THREAD_SINGLE, in Open MPI and MPICH alike.
LIBRARY = """
#include <stdlib.h>
int PMPI_Init_thread(int* argc, char*** argv, int required, int* provided);
int PMPI_Is_thread_main(int* flag);
int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return PMPI_Init_thread(argc, argv, getenv("GRANTED") ? atoi(getenv("GRANTED")) : required, provided);
}
int MPI_Is_thread_main(int* flag) {
  const int status = PMPI_Is_thread_main(flag);
  if (getenv("ON_ANOTHER_THREAD")) *flag = 0;
  return status;
}
"""
TRAIN = ["train", CARTPOLE, *BRIEF, "--out", "run"]


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("thread_level") / "level.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=LIBRARY, text=True, check=True)
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}


@pytest.mark.parametrize("levels", [(0, 0), (1, 0)])
def test_too_low_a_level_is_refused_once(preload, levels):
    message = run(*TRAIN, rank_env=[preload | {"GRANTED": level} for level in levels], status=2).stderr
    assert message.count("grants only MPI_THREAD_SINGLE") == 1
    assert not Path("run").exists()


def test_a_higher_level_will_do(preload):
    assert "Trained to step 512" in run(*TRAIN, rank_env=[preload | {"GRANTED": 3}] * 2).stdout


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({}, ""),
        ({"GRANTED": 0}, "MPI_THREAD_FUNNELED"),  # as after plain MPI_Init
        ({"ON_ANOTHER_THREAD": 1}, "MPI_THREAD_SERIALIZED"),
        ({"ON_ANOTHER_THREAD": 1, "GRANTED": 2}, ""),
    ],
)
def test_a_callers_own_mpi_is_warned_of_and_trains(preload, variables, warning):
    arguments = [ROOT / "examples/plugin/corridor.yaml", "run", *BRIEF]
    result = run(*arguments, program=BUILD / "bin/lockstep_embedded", rank_env=[preload | variables] * 3)
    assert result.stdout.startswith("actions")
    warnings = [line for line in result.stderr.splitlines() if "MPI_THREAD" in line]
    assert [warning in line for line in warnings] == ([True] if warning else [])
