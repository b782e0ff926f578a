"""The shipped configs whose environments are built in, cut down to a second of training."""

from pathlib import Path

import yaml

CONFIGS = Path(__file__).resolve().parents[1] / "configs"


def brief_jobs() -> dict[str, list[str]]:
    jobs = {}
    for path in sorted(CONFIGS.glob("*/*.yaml")):
        config = yaml.safe_load(path.read_text())
        if ":" in config["env"]["id"]:
            continue
        # The first iteration evaluates and saves, so that the peak lasts long enough to be seen.
        overrides = ["total_steps=1e9", time_to_train(1), "eval={every_steps: 1, max_steps: 10}"]
        if config["algorithm"]["name"] not in ("ppo", "mappo", "a2c", "pqn"):
            overrides.append("replay.warmup=0")
        jobs[f"{path.parent.name}/{path.stem}"] = [str(path), *overrides]
    return jobs


def time_to_train(ranks: int) -> str:
    """Start-up counts towards it, and on few cores that takes longer with more ranks."""
    return f"stop.after_time={max(ranks, 1)}s"


def slots_of(job: list[str]) -> int:
    """Which is the most ranks that it can have."""
    counts = [word.removeprefix("env.count=") for word in job[1:] if word.startswith("env.count=")]
    return int(counts[-1] if counts else yaml.safe_load(Path(job[0]).read_text())["env"].get("count", 8))
