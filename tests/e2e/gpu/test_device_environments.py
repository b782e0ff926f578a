"""Built-in tasks that step on the GPU. They share their arithmetic with the host, so every bit must agree."""

import json
from pathlib import Path

import pytest
from harness import BRIEF, FOR_TESTS, SimulatedNode, assert_same_bits, final_state, metrics, plan, run

PPO = ["algorithm.name=ppo", *BRIEF, "env.count=5", "total_steps=480"]
JOBS = {
    "cartpole": ["env.id=CartPole-v1", "env.options.max_episode_steps=13"],
    "every step truncated": ["env.id=CartPole-v1", "env.options.max_episode_steps=1"],
    "pendulum": ["env.id=Pendulum-v1", "env.options.max_episode_steps=40", "network.shared=true"],
    "unscaled": ["env.id=MountainCarContinuous-v0", "algorithm.scale_actions=false", "algorithm.clip_rewards=true"],
    "acrobot, wide": ["env.id=Acrobot-v1", "network.hidden=[130]", "memory.micro_batch=3", "algorithm.epochs=1"],
    "bit flip": ["env.id=BitFlip-v0", "env.options.bits=7"],
    "beacon": ["env.id=Beacon-v0", "env.options={size: 8, max_episode_steps: 20}", "total_steps=320"],
    "recurrent": ["env.id=CartPole-v1", "env.options.max_episode_steps=13", "network.lstm=[8]"],
}


def train(config, job, *overrides, out="run", node=None, **options):
    words = [config, *PPO, *JOBS[job], *overrides, "--out", out]
    return run("train", *words, env=(node or SimulatedNode(8, 8)).env, **options)


def taken(folder):
    return json.loads(Path(folder, "plan.json").read_text())["gpu_paths"]["env"]


@pytest.mark.parametrize("job", JOBS)
def test_a_task_on_the_device_gives_the_bits_of_the_host(minimal, job):
    assert "warning" not in train(minimal, job).stderr
    train(minimal, job, "env.device=cpu", out="host")
    assert (taken("run"), taken("host")) == ("cuda", "cpu")
    assert_same_bits(final_state("run"), final_state("host"))
    for on_device, on_host in zip(metrics("run"), metrics("host"), strict=True):
        assert on_device["episodes"] == on_host["episodes"]
        for field in ("mean_return", "mean_length", "success_rate"):
            assert (on_device.get(field) or 0) == pytest.approx(on_host.get(field) or 0, rel=1e-12)


@pytest.mark.parametrize("ranks", [2, 3], ids=["a card each", "a shared card"])
def test_a_run_resumes_exactly_and_keeps_where_it_steps(minimal, ranks):
    train(minimal, "recurrent", out="whole", ranks=ranks)
    train(minimal, "recurrent", "env.device=cpu", "stop.after_steps=1", ranks=ranks, status=75)
    train(minimal, "recurrent", "env.device=cuda", "stop.after_steps=1", "--resume", ranks=ranks, status=75)
    train(minimal, "recurrent", "--resume", ranks=ranks)
    assert taken("run") == "cuda"
    assert_same_bits(final_state("whole"), final_state("run"))


def test_a_run_that_asked_for_the_gpu_resumes_and_is_evaluated_without_one(minimal):
    train(minimal, "pendulum", "env.device=cuda", "stop.after_steps=1", status=75)
    run("train", minimal, *PPO, *JOBS["pendulum"], "--resume", "--out", "run")
    run("eval", "run")


def test_a_rollout_too_long_for_one_graph_takes_several(minimal):
    job = ["algorithm={rollout_steps: 1500, epochs: 1}", "env.count=1", "total_steps=1", "network.hidden=[4]"]
    node = SimulatedNode(8)
    train(minimal, "cartpole", *job, node=node)
    train(minimal, "cartpole", *job, "device.graphs=false", out="single")
    assert_same_bits(final_state("run"), final_state("single"))
    assert node.processes()[0]["graph_launches"] < 10


def test_slots_take_device_memory_in_place_of_host_memory(minimal):
    job = [minimal, "env.count=100000", "algorithm.rollout_steps=32", "--gpus", "1x24GiB"]
    (on_device,), (on_host,) = plan(*job)["ranks"], plan(*job, "env.device=cpu")["ranks"]
    assert on_host["host_bytes"] - on_device["host_bytes"] > 100_000 * 32 * 5


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([], "this job has no GPU"),
        (["env.id=Mixed-v0", "--gpus", "1x8GiB"], "this environment steps only on the host"),
        (["actors.device=cpu", "--gpus", "1x8GiB"], "actors.device is cpu"),
        (["algorithm.name=r2d2", "--gpus", "1x8GiB"], "the replay is on the host"),
    ],
)
def test_asking_for_the_device_where_it_cannot_be_had_is_refused(minimal, overrides, cause):
    said = run("plan", minimal, "env.device=cuda", *overrides, program=FOR_TESTS, status=2).stderr
    assert f"env.device is cuda, but {cause}" in said
