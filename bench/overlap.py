"""What a rank gains on two cores by acting for half its slots while its Python workers step the other half."""

import os

from jobs import train, verdict
from python_costs import median_ratio

ROUNDS_A_REPEAT = 3
CHEETAH = ["workloads/halfcheetah.yaml", "env.count=16", "algorithm={rollout_steps: 256, epochs: 1}"]
WIDE = "network.hidden=[512,256,128]"
MINIGRID = "env.id=gymnasium:minigrid:MiniGrid-DoorKey-5x5-v0"
JOBS = {
    "LunarLander, 8 slots, 64-64": ["workloads/cartpole.yaml", "env.id=gymnasium:LunarLander-v3", "total_steps=20480"],
    "MiniGrid, 8 slots, an LSTM of 256": [
        "workloads/cartpole.yaml",
        MINIGRID,
        "network.lstm=[256]",
        "total_steps=10240",
        "algorithm.epochs=1",
    ],
    "HalfCheetah, 16 slots, 64-64": CHEETAH,
    "HalfCheetah, 16 slots, 512-256-128": [*CHEETAH, WIDE],
    "The same with one worker": [*CHEETAH, WIDE, "actors.threads=1"],
}


def run(repeats: int) -> bool:
    print(f"Collecting on two cores, against actors.overlap=false; medians of {ROUNDS_A_REPEAT * repeats} pairs")
    if len(os.sched_getaffinity(0)) < 2:
        return verdict("two cores to run on", False)
    ratios = []
    for name, job in JOBS.items():

        def rate(overlaps: bool, job: list[str] = job) -> float:
            result = train(*job, "eval.episodes=0", f"actors.overlap={'auto' if overlaps else 'false'}", cores=2)
            return result.lines[-1]["step"] / result.total("collect_s")

        ratios.append(median_ratio(rate, ROUNDS_A_REPEAT * repeats))
        print(f"  {name:36} {ratios[-1]:5.2f} times", flush=True)
    return verdict("none slower by more than 3%", min(ratios) >= 0.97)
