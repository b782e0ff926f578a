"""The memory plan beside the measured peak."""

import json
import shutil
import subprocess
import tempfile
import time

from jobs import LOCKSTEP, MIB, verdict
from peak_memory import measure_job
from shipped_jobs import CONFIGS, brief_jobs, slots_of, time_to_train


def run(_repeats: int) -> bool:
    cartpole = str(CONFIGS / "ppo" / "cartpole.yaml")
    rollouts = [cartpole, "algorithm={rollout_steps: 512, epochs: 1, minibatches: 256}", "total_steps=1"]
    jobs = brief_jobs()
    jobs |= {"100 MiB arena": [*rollouts, "env.count=4100"], "1 GiB arena": [*rollouts, "env.count=41500"]}
    mpirun = [shutil.which("mpirun") or "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np"]
    print("Host memory of a node, in MiB\n  job                      ranks  planned     peak  plan took")
    met = True
    for name, job in jobs.items():
        for ranks in (1, 2, 4, 8):
            if ranks > slots_of(job):
                continue
            start = time.perf_counter()
            planning = [LOCKSTEP, "plan", *job, "device.kind=cpu", "--ranks", str(ranks), "--json"]
            planned = json.loads(subprocess.check_output(planning))["nodes"][0]["host_bytes"]
            seconds = time.perf_counter() - start
            with tempfile.TemporaryDirectory() as out:
                training = [LOCKSTEP, "train", *job, time_to_train(ranks), "device.kind=cpu", "--out", out]
                peak = measure_job([*mpirun, str(ranks), *training] if ranks > 1 else training).node_bytes
            print(f"  {name:24} {ranks:5} {planned / MIB:8.1f} {peak / MIB:8.1f} {seconds:8.2f} s")
            met = met and abs(planned - peak) <= max(0.05 * peak, 8 * MIB) and seconds < 1
    return verdict("within 5% or 8 MiB and planned in under a second", met)
