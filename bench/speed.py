"""Lockstep and its peers in turn on one core, so that all meet the same noise."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from jobs import MIB, Job, Rate, cues, peer, train, verdict

SB3 = "Stable-Baselines3"
SBX = "SBX"
TORCH = "PyTorch"
RLTOOLS = "RLtools"
REJAX = "rejax"


@dataclass
class Workload:
    title: str
    job: list[str]  # a config and overrides
    flop: float  # of matrix arithmetic, for a step or an update
    peers: dict[str, list[str]]  # a script in peers/, and its arguments
    least_score: float
    times: dict[str, float] = field(default_factory=dict)  # the targets, by peer
    share: float = 0  # the target, of the ceiling
    most_mib: int = 0  # the target for the peak
    unit: str = "steps"
    rate: Callable[[Job], float] = Job.rate
    score: str = "eval_return"
    until_learned: list[str] = field(default_factory=list)  # overrides, if the timed job is too short for that

    def run(self, repeats: int) -> bool:
        rounds = [self.round() for _ in range(repeats)]
        job = max((job for job, _, _ in rounds), key=self.rate)
        sgemm = max(sgemm for _, _, sgemm in rounds)
        rates = {"Lockstep": Rate(self.rate(job), job.peak_bytes)}
        rates |= {name: max((others[name] for _, others, _ in rounds), key=per_second) for name in self.peers}
        ours, ceiling = self.rate(job), sgemm / self.flop

        print(f"{self.title}, one core, best of {repeats}")
        print(f"  {'':18} {self.unit + '/s':>12}  of ceiling  Lockstep's lead  peak MiB")
        for name, rate in rates.items():
            speed = rate.per_second
            figures = f"{speed / ceiling:11.1%} {ours / speed:16.2f} {rate.peak_bytes / MIB:9.0f}"
            print(f"  {name:18} {speed:12,.{0 if speed > 100 else 3}f} {figures}")
        print(f"  sgemm runs at {sgemm / 1e9:.0f} GFLOP/s")
        phases = (f"{phase} {job.total(phase + '_s'):.3f} s" for phase in ("collect", "learn", "evaluate", "save"))
        print(f"  Lockstep's phases: {', '.join(phases)}")

        met = [
            verdict(f"{n:g} times {name}", ours > n * rates[name].per_second)
            for name, n in self.times.items()
            if name in rates
        ]
        for name in self.times.keys() - rates.keys():
            print(f"  {name} was not measured; docs/results.md says how to give its program")
        if self.share:
            met.append(verdict(f"{self.share:.0%} of the ceiling", ours >= self.share * ceiling))
        if self.most_mib:
            met.append(verdict(f"under {self.most_mib} MiB", job.peak_bytes < self.most_mib * MIB))
        return self.learns(job) and all(met)

    def round(self) -> tuple[Job, dict[str, Rate], float]:
        job = train(*self.job)
        return job, {name: peer(*script) for name, script in self.peers.items()}, peer("sgemm.py").per_second

    def learns(self, timed: Job) -> bool:
        last = (train(*self.job, *self.until_learned) if self.until_learned else timed).lines[-1]
        print(f"  {self.score} is {last[self.score]:.2f} after {last['step']:,} steps")
        return verdict(f"learning to {self.least_score:g}", last[self.score] >= self.least_score)


def per_second(rate: Rate) -> float:
    return rate.per_second


def baselines(workload: str) -> dict[str, list[str]]:
    return {SB3: ["baselines.py", "stable_baselines3", workload], SBX: ["baselines.py", "sbx", workload]}


def rltools(variable: str, steps: int) -> dict[str, list[str]]:
    return {RLTOOLS: ["rltools.py", variable, str(steps)]} if variable in os.environ else {}


WORKLOADS = {
    "pendulum": Workload(
        "PPO on Pendulum", ["../configs/ppo/pendulum.yaml"], 121e3, baselines("pendulum"), least_score=-200, share=0.55
    ),
    # RLtools' own benchmark is a whole process, which ends with 1,000 episodes of evaluation.
    "pendulum-process": Workload(
        "PPO on Pendulum, from launch to exit",
        ["../configs/ppo/pendulum.yaml", "eval={every_steps: 1e6, episodes: 1000}", "checkpoint.every_steps=0"],
        121e3,
        rltools("RLTOOLS_PPO", 307_200),
        least_score=-200,
        times={RLTOOLS: 1.7},
        rate=lambda job: job.lines[-1]["step"] / job.process_seconds,
    ),
    "cartpole": Workload(
        "PPO on CartPole",
        ["workloads/cartpole.yaml"],
        231e3,
        {**baselines("cartpole"), REJAX: ["rejax_cartpole.py"]},
        least_score=475,
        times={SB3: 28, SBX: 1, REJAX: 3},
        share=0.8,
        most_mib=16,
    ),
    "halfcheetah": Workload(
        "PPO on HalfCheetah-v5",
        ["workloads/halfcheetah.yaml"],
        680e3,
        baselines("halfcheetah"),
        least_score=500,  # a random policy gets about -280
        times={SB3: 9},
        until_learned=["total_steps=204800", "eval={every_steps: 1e9, episodes: 4}"],
    ),
    "cnn": Workload(
        "PPO with the Nature CNN",
        ["workloads/nature_cnn.yaml", cues("images")],
        217e6,
        {SB3: baselines("cnn")[SB3]},  # SBX's PPO has no convolutions
        least_score=55,  # of about 65; chance is a quarter
        times={SB3: 1.8},
    ),
    "her": Workload(
        "DDPG with HER on 15 bits",
        ["../configs/her/bitflip.yaml", "total_steps=4800", "eval.episodes=0"],
        750e6,
        {SB3: baselines("her")[SB3]},  # SBX's DDPG takes no goals
        least_score=0.9,
        times={SB3: 1.7},
        unit="updates",
        rate=lambda job: job.rate("updates"),
        score="eval_success_rate",
        until_learned=["total_steps=24000", "eval={every_steps: 1e9, episodes: 200}"],
    ),
    # An update of SAC makes 16 passes through a network, and one of DQN 4.
    "sac": Workload(
        "SAC on Pendulum, 64-64",
        ["workloads/sac_pendulum.yaml"],
        14.0e6,
        {SB3: baselines("sac")[SB3], **rltools("RLTOOLS_SAC", 10_000)},
        least_score=-200,
        times={RLTOOLS: 1.5},
    ),
    "sac-wide": Workload(
        "SAC on Pendulum, 256-256",
        ["workloads/sac_wide.yaml"],
        546e6 * 600 / 700,  # the warm-up has no updates
        {SB3: baselines("sac_wide")[SB3]},
        least_score=-200,
        times={SB3: 2.5},
        share=0.75,
        until_learned=["total_steps=7000"],
    ),
    "dqn": Workload(
        "DQN on CartPole",
        ["workloads/dqn_cartpole.yaml"],
        34.2e6 / 2 * 37 / 40,  # likewise
        {SB3: baselines("dqn")[SB3]},
        least_score=475,
        times={SB3: 3},
        until_learned=[
            "total_steps=2e5",
            "algorithm.epsilon_fraction=0.04",
            "eval.every_steps=1024",
            "stop.at_return=475",
        ],
    ),
    "r2d2": Workload(
        "R2D2's update at the published size",
        ["workloads/r2d2.yaml", cues("bits")],
        # The real turns, forwards through both networks and backwards through one.
        128 * 65 * 2 * (3 * 838 * 512 + 4 * (16 * 512 + 22) * 512),
        {TORCH: ["r2d2_update.py"]},
        least_score=55,
        times={TORCH: 1.3},
        unit="updates",
        rate=lambda job: 1 / min(line["learn_s"] for line in job.lines[-2:]),  # the better of two, as for PyTorch
        until_learned=["algorithm.updates=16", "eval={every_steps: 1e9, episodes: 8}"],
    ),
}
