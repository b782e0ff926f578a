"""A real Slurm with two nodes, in namespaces that end with the tests."""

import contextlib
import json
import os
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

from harness import LOCKSTEP, ROOT, environment, need

PATIENCE = 120
PROGRAMS = "unshare nsenter ip munged mungekey slurmctld slurmd sbatch srun"
NAMESPACES = ["--net", "--uts", "--ipc", "--mount"]
# Each node has its own.
LOCAL_DISK = Path("/run/cluster/local")
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")


@contextlib.contextmanager
def running_cluster(logs):
    need(os.geteuid() == 0, "a Slurm cluster in namespaces needs root")
    missing = [name for name in PROGRAMS.split() if not shutil.which(name)]
    need(not missing, f"a Slurm cluster needs {', '.join(missing)}; .ci/run names the packages")
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", *NAMESPACES]
    with (
        (logs / "start.log").open("w") as log,
        # Leaving this block, or dying, closes its input, which ends everything in the namespaces.
        subprocess.Popen(
            [*unshare, Path(__file__).with_name("two_nodes.sh"), logs],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as keeper,
    ):
        started = select.select([keeper.stdout], [], [], PATIENCE)[0] and keeper.stdout.readline() == b"up\n"
        need(started, "Slurm did not start:\n" + "".join(path.read_text()[-2000:] for path in logs.glob("*.log")))
        yield Cluster(keeper.pid)


class Cluster:
    def __init__(self, keeper):
        self.enter = ["nsenter", f"--target={keeper}", f"--pid=/proc/{keeper}/ns/pid_for_children", *NAMESPACES]

    def run(self, *words, status=0, env=None):
        """Runs a command on n1, and returns all that it printed. With a status of None, any will do."""
        site = {
            "SLURM_CONF": "/run/cluster/slurm.conf",
            "TMPDIR": str(LOCAL_DISK),
            "LOCKSTEP_PROGRAM": str(LOCKSTEP),
            # Probing for faster networks would take longer than the jobs.
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "^openib,ofi,uct",
            "OMPI_MCA_osc": "^ucx",
        }
        result = subprocess.run(
            [*self.enter, "env", "--chdir", Path.cwd(), *map(str, words)],
            env=environment({"CUDA_VISIBLE_DEVICES": None} | site | (env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        assert status in (None, result.returncode), result.stdout
        return result.stdout

    def submit(self, *words, env=None):
        """Gives sbatch two nodes of one rank each, unless its options say otherwise."""
        size = ["--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=1"]
        return Job(self, self.run("sbatch", "--parsable", *size, *words, env=env).split()[-1])

    def clear(self):
        self.run("scancel", "--partition=all", status=None)


class Job:
    def __init__(self, cluster, number):
        self.cluster = cluster
        self.number = number

    def task(self, index):
        return Job(self.cluster, f"{self.number}_{index}")

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S*)", self.cluster.run("scontrol", "show", "job", self.number))[1]

    def log(self):
        path = Path(f"slurm-{self.number}.out")
        return path.read_text() if path.exists() else ""

    def wait_until(self, condition):
        """Gives up as soon as the job has ended without it."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            hopeless = self["JobState"] in ENDED or time.monotonic() > deadline
            assert not hopeless or condition(), f"{self['JobState']} ({self['Reason']})\n{self.log()}"
            time.sleep(0.1)

    def finish(self, state="COMPLETED"):
        self.wait_until(lambda: self["JobState"] == state)
        return self.log()

    def wait_for_requeue(self):
        self.wait_until(lambda: self["Restarts"] == "1" and self["JobState"] == "PENDING")

    def restart_now(self):
        """Slurm would wait two minutes, for the old credentials to expire."""
        time.sleep(2)  # new ones from the second in which those were revoked are refused too
        self.cluster.run("scontrol", "update", f"job={self.number}", "StartTime=now")


def script(name):
    return ROOT / "cluster" / f"{name}.sh"


def placement(run):
    """By host, the card of each rank, as its node numbers them; None on the CPU."""
    plan = json.loads((Path(run) / "plan.json").read_text())

    def card(rank, host):
        uuid = plan["ranks"][rank]["gpu_uuid"]
        if uuid is None:
            return None
        assert f"n{int(uuid[4:8], 16) + 1}" == host
        return int(uuid[8:12], 16)

    return {node["host"]: [card(rank, node["host"]) for rank in node["ranks"]] for node in plan["nodes"]}
