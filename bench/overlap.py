"""What a rank gains on two cores by acting for half its slots while its Python workers step the other half."""

import os

from jobs import train, verdict
from python_costs import median_ratio

ROUNDS_A_REPEAT = 3
JOBS = {
    "ppo/breakout": ["../configs/ppo/breakout.yaml", "total_steps=3072", "algorithm.epochs=1"],
    "HalfCheetah-v5, 8 slots": ["workloads/halfcheetah.yaml", "env.count=8", "algorithm.rollout_steps=256"],
    "gymnasium:CartPole-v1, 8 slots": ["workloads/cartpole.yaml", "env={id: 'gymnasium:CartPole-v1', count: 8}"],
}


def run(repeats: int) -> bool:
    print(f"Collecting on two cores, against actors.overlap=false; medians of {ROUNDS_A_REPEAT * repeats} pairs")
    if len(os.sched_getaffinity(0)) < 2:
        return verdict("two cores to run on", False)
    ratios = []
    for name, words in JOBS.items():
        for threads in (1, 2):
            job = [*words, f"actors.threads={threads}", "eval.episodes=0"]

            def rate(overlaps: bool, job: list[str] = job) -> float:
                result = train(*job, f"actors.overlap={'auto' if overlaps else 'false'}", cores=2)
                return result.lines[-1]["step"] / result.total("collect_s")

            ratios.append(median_ratio(rate, ROUNDS_A_REPEAT * repeats))
            print(f"  {name:32} actors.threads={threads} {ratios[-1]:5.2f} times", flush=True)
    return verdict("none slower by more than 3%", min(ratios) >= 0.97)
