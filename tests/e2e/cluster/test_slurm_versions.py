"""The scripts in cluster/ with fakes of Slurm's commands, for what differs between Slurm's versions."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT, environment

# The launchers note their arguments and variables, and start nothing.
LAUNCHER = 'printf "%s\\0" "$@" >arguments; env -0 >variables; exit "${LAUNCHER_STATUS:-0}"'
FAKES = {
    "srun": LAUNCHER,
    "mpirun": LAUNCHER,
    "lockstep": "exit 1",
    "squeue": '[[ -n ${SQUEUE_PARTITION:-} ]] || printf "%s\\n" "$COMMAND"',
    "scontrol": 'if [[ $1 == show ]]; then echo "$RECORD"; else echo "$*" >requested; fi',
}
JOB = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_NODELIST": "n[1-2]",
    "SLURM_JOB_NUM_NODES": "2",
    "SLURM_NTASKS": "8",
    "SLURM_NTASKS_PER_NODE": "4",
    "SLURM_TASKS_PER_NODE": "4(x2)",
    "RECORD": "JobId=7 JobName=lockstep\n   MinCPUsNode=4 MinMemoryCPU=2G MinTmpDiskNode=0",
}
ARRAY_TASK = {
    "SLURM_ARRAY_JOB_ID": "5",
    "SLURM_ARRAY_TASK_ID": "3",
    "RECORD": "JobId=7 ArrayJobId=5 ArrayTaskId=3 JobName=lockstep",
}


class FakeSlurm:
    def __init__(self, folder):
        self.folder = folder
        self.scripts = shutil.copytree(ROOT / "cluster", folder / "cluster/check out/cluster")
        for name, body in FAKES.items():
            (folder / name).write_text(f"#!/bin/bash\n{body}\n")
            (folder / name).chmod(0o755)

    def run(self, name, *arguments, status=0, **variables):
        """Runs a copy of the script, as Slurm does, and returns its log."""
        script = self.scripts / f"{name}.sh"
        site = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "COMMAND": str(script),
            "SLURM_SUBMIT_DIR": str(self.folder),
            "LOCKSTEP_LAUNCHER": "srun",
            "LOCKSTEP_PROGRAM": str(self.folder / "lockstep"),
        }
        result = subprocess.run(
            [shutil.copy(script, self.folder / "slurm_script"), *arguments],
            cwd=self.folder,
            env=environment(site | JOB | (ARRAY_TASK if name == "seeds" else {}) | variables),
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert result.returncode == status, result.stderr
        return result.stderr

    def arguments(self):
        return (self.folder / "arguments").read_text().split("\0")[:-1]

    def variables(self):
        return dict(entry.split("=", 1) for entry in (self.folder / "variables").read_text().split("\0")[:-1])


@pytest.fixture
def slurm(tmp_path):
    return FakeSlurm(tmp_path)


@pytest.mark.parametrize("name", ["cpu", "gpu", "shared_gpu", "seeds"])
def test_the_checkout_is_found_whatever_squeue_adds(slurm, name):
    arguments = ["/cluster/my *.yaml", "env.options={a: 1,\n b: 2}", "--out", "/cluster/runs/a"]
    path = str(slurm.scripts / f"{name}.sh")
    until_22_05 = " ".join([path, *arguments])
    relative = os.path.relpath(path, slurm.folder)  # after sbatch --chdir
    # An array has a line for each task.
    for command in (path, f"{path}\n{path}", until_22_05, f"{until_22_05}\n{until_22_05}", relative):
        assert "finished" in slurm.run(name, *arguments, COMMAND=command)
    assert "finished" in slurm.run(name, *arguments, SQUEUE_PARTITION="another")


@pytest.mark.parametrize("name", ["cpu", "gpu", "shared_gpu", "seeds"])
def test_a_moved_script_asks_for_the_checkout(slurm, name):
    assert "set LOCKSTEP_HOME" in slurm.run(name, "a.yaml", COMMAND="/elsewhere/job.sh", status=2)
    (slurm.folder / "squeue").write_text("#!/bin/sh\nexit 1\n")
    assert "finished" in slurm.run(name, "a.yaml", LOCKSTEP_HOME=str(slurm.scripts.parent))


@pytest.mark.parametrize(
    ("variables", "ranks", "slots"),
    [
        ({"SLURM_NTASKS": "5", "SLURM_TASKS_PER_NODE": "3,2"}, 5, "3,2"),
        # Early 23.02, with --exclusive.
        ({"SLURM_NTASKS": None, "SLURM_TASKS_PER_NODE": "64(x2)"}, 8, "4(x2)"),
        ({"SLURM_NTASKS": None, "SLURM_NTASKS_PER_NODE": None, "SLURM_TASKS_PER_NODE": "12(x3),1"}, 37, "12(x3),1"),
    ],
)
def test_the_ranks_are_counted(slurm, variables, ranks, slots):
    assert f"ranks: {ranks}," in slurm.run("cpu", "a.yaml", **variables)
    assert f"--ntasks={ranks}" in slurm.arguments()
    slurm.run("cpu", "a.yaml", LOCKSTEP_LAUNCHER="mpirun", **variables)
    assert slurm.arguments()[:2] == ["-np", str(ranks)]
    assert slurm.variables()["SLURM_TASKS_PER_NODE"] == slots


@pytest.mark.parametrize(
    ("variables", "kind"),
    [
        ({}, "cpu"),
        ({"SLURM_GPUS_PER_NODE": "a100:0", "SLURM_GPUS": "0"}, "cpu"),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "cpu"),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "auto"),
        ({"SLURM_GPUS_ON_NODE": "1"}, "cuda"),
        ({"SLURM_JOB_GPUS": "0"}, "cuda"),
        ({"SLURM_GPUS": "10"}, "cuda"),
        ({"SLURM_GPUS_PER_NODE": "volta:1,kepler:0"}, "cuda"),
        ({"SLURM_GPUS_PER_TASK": "1"}, "cuda"),
        ({"SLURM_GPUS_PER_SOCKET": "1"}, "cuda"),
    ],
)
def test_seeds_use_the_gpus_that_they_were_given(slurm, variables, kind):
    slurm.run("seeds", "a.yaml", **variables)
    assert slurm.arguments()[-2:] == [f"device.kind={kind}", "seed=3"]


def test_gpus_are_counted_on_20_11(slurm):
    assert "warning" not in slurm.run("gpu", "a.yaml", SLURM_JOB_GPUS="0,1,2,3")
    assert "4 ranks and 2 GPUs" in slurm.run("gpu", "a.yaml", SLURM_JOB_GPUS="1,3")


def test_the_cpu_script_says_that_it_leaves_gpus_idle(slurm):
    assert "warning" not in slurm.run("cpu", "a.yaml")
    assert "submit gpu.sh" in slurm.run("cpu", "a.yaml", SLURM_JOB_GPUS="0")


def test_mpiruns_daemons_get_whole_nodes(slurm):
    of_one_task = {"SLURM_CPUS_PER_TASK": "4", "SRUN_CPUS_PER_TASK": "4", "SLURM_TRES_PER_TASK": "cpu=4"}
    slurm.run("cpu", "a.yaml", LOCKSTEP_LAUNCHER="mpirun", **of_one_task)
    assert not slurm.variables().keys() & of_one_task.keys()
    assert slurm.variables()["SLURM_WHOLE"] == "1"


def test_a_job_submitted_from_another_does_not_act_as_that_one(slurm):
    inherited = {"SLURM_STEP_ID": "0", "SLURM_STEP_GPUS": "1", "SLURM_CPU_BIND": "quiet,mask_cpu:0x1"}
    inherited |= {"SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "3", "SLURM_MEM_PER_NODE": "100"}
    slurm.run("cpu", "a.yaml", SLURM_MEM_PER_CPU="2048", LAUNCHER_STATUS="75", status=75, **inherited)
    assert "--out=runs/a-7" in slurm.arguments()
    assert (slurm.folder / "requested").read_text() == "requeue Incomplete 7\n"
    assert not slurm.variables().keys() & inherited.keys()
    assert slurm.variables()["SLURM_MEM_PER_CPU"] == "2048"


def test_a_job_that_does_not_fit_names_the_option_that_works(slurm):
    assert "--mem-per-cpu" in slurm.run("cpu", "a.yaml", SLURM_MEM_PER_CPU="2048", LAUNCHER_STATUS="3", status=3)
