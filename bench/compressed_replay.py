"""What a compressed replay of Atari frames takes in bytes, and costs DQN in time."""

import json

from jobs import HERE, LOCKSTEP, Job, on_cores, train, verdict
from python_costs import median_ratio

MOST_BYTES = 1000
LEAST_SPEED = 0.9
DQN = ["../configs/dqn/pong.yaml", "eval.episodes=0", "replay.save=none"]
CAPACITY = 10_000
FRAME_BYTES = 84 * 84


def fill(game: str, step_bytes: int) -> Job:
    """With random play, and a network that costs nothing."""
    idle = ["network={filters: [1], kernels: [8], strides: [8], hidden: [1]}", "algorithm.batch_size=1"]
    replay = f"replay={{capacity: {CAPACITY}, warmup: {CAPACITY // 2}, compressed_bytes: {step_bytes}}}"
    return train(*DQN, *idle, f"env.id=ale:{game}", replay, "algorithm.epsilon_final=1", f"total_steps={CAPACITY * 2}")


def plan_bytes(game: str) -> float:
    words = [str(HERE / DQN[0]), f"env.id=ale:{game}", "replay.capacity=1e6", "--ranks", "1", "--json"]
    (rank,) = json.loads(on_cores([LOCKSTEP, "plan", *words])[0])["ranks"]
    return float(sum(item["bytes"] for item in rank["items"] if item["name"].startswith("replay/")) / 1e6)


def run(repeats: int) -> bool:
    met = []
    for game in ("pong", "breakout"):
        # A ring that is too small for the capacity holds as many frames as their size allows.
        small = 100
        frame_bytes = small * CAPACITY / fill(game, small).lines[-1]["replay_items"]
        print(f"A frame of {game} takes {frame_bytes:.0f} B compressed")
        planned = plan_bytes(game)
        print(f"  the plan sets {planned:.0f} B aside for a transition, with its action, reward and priority")
        met.append(verdict(f"{MOST_BYTES:,} B", frame_bytes < FRAME_BYTES / 8 and planned <= MOST_BYTES))

    def rate(compresses: bool) -> float:
        job = train(*DQN, f"replay={{warmup: 400, compress: {compresses}}}", "total_steps=1200")
        return job.rate("updates")

    ratio = median_ratio(rate, repeats)
    print(f"DQN on Pong with a compressed replay: {ratio:.1%} of the rate without")
    return verdict(f"{LEAST_SPEED:.0%}", ratio >= LEAST_SPEED) and all(met)
