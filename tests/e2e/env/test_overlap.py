"""A CPU that acts while Python workers step learns the same bits as one that waits for them."""

import os
from pathlib import Path

import pytest
from harness import (
    CARTPOLE,
    SimulatedNode,
    assert_parameters_close,
    assert_same_bits,
    final_state,
    measures_memory,
    need,
)
from python_harness import CORES, QUICK, run, train
from small_jobs import OFF_POLICY

OVERLAPS = "while the other half steps"
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
PPO = [CARTPOLE, *QUICK, "env.count=5", "total_steps=150", "algorithm.rollout_steps=15"]
POLE = "env={id: 'gymnasium:CartPole-v1', count: 5, options: {max_episode_steps: 11}}"
FRAMES = ["env={id: 'ale:pong', count: 4}", "network={filters: [8], kernels: [8], strides: [4], hidden: [256]}"]
JOBS = {
    "wide layers": [*PPO, POLE, "network.hidden=[600,600]"],
    "lstm": [*PPO, POLE, "network.lstm=[16]"],
    "vector of images": [*PPO, *FRAMES],
    "groups of agents": [*PPO, "env.id=python:agent_toys:InTurns", "agents.groups={early: ['[ab]*'], late: cat}"],
    "r2d2": [*OFF_POLICY["r2d2"], POLE, "total_steps=300"],
    "sac": [
        *OFF_POLICY["sac"],
        "env={id: 'gymnasium:Pendulum-v1', options: {max_episode_steps: 11}}",
        "total_steps=300",
    ],
    "compressed replay": [*OFF_POLICY["dqn"], *FRAMES, "total_steps=200", "replay.compress=true"],
}


@pytest.fixture(autouse=True)
def two_cores():
    need(CORES > 1, "one core does not overlap")


@pytest.mark.parametrize("name", JOBS)
def test_the_cores_change_no_bit(name):
    assert OVERLAPS not in run("train", *JOBS[name], "actors.threads=1", "--out", "one", prefix=ONE_CORE).stderr
    assert OVERLAPS in run("train", *JOBS[name], "actors.threads=2", "--out", "two").stderr
    assert_same_bits(final_state("one"), final_state("two"))


def test_the_key_changes_no_bit_even_between_the_pieces_of_a_run():
    job = ["train", *JOBS["wide layers"], "total_steps=225", "actors.threads=2", "--resume"]
    run(*job, "actors.overlap=false", "--out", "whole")
    run(*job, "actors.overlap=yes", "stop.after_steps=75", "--out", "pieces", status=75)
    run(*job, "actors.overlap=auto", "stop.after_steps=75", "--out", "pieces", status=75)
    run(*job, "actors.overlap=false", "--out", "pieces")
    assert_same_bits(final_state("whole"), final_state("pieces"))


def test_slots_that_share_a_generator_stay_with_their_worker():
    for overlap in ("auto", "false"):
        train("Careless", "env.count=6", f"actors={{threads: 2, overlap: {overlap}}}", out=overlap)
    assert_same_bits(final_state("auto"), final_state("false"))


@pytest.mark.parametrize(
    "override", ["env.vector=true", "env.count=1", "algorithm.rollout_steps=1", "network.hidden=[1500,1500]"]
)
def test_what_cannot_gain_does_not_overlap(override):
    assert OVERLAPS not in train("CartPole-v1", "total_steps=8", override).stderr


@pytest.mark.parametrize(("overlap", "goes_ahead"), [("auto", True), ("false", False)])
def test_one_half_goes_on_while_the_other_is_slow(overlap, goes_ahead):
    job = ["env.count=2", "total_steps=128", "algorithm.rollout_steps=64", "eval.episodes=0"]
    wrapper = f"env.wrappers=[{{toys:LastWorkerWaits: {{at: 60, seconds: {30 if goes_ahead else 0.5}}}}}]"
    train("Clock", *job, wrapper, f"actors={{threads: 2, overlap: {overlap}}}")
    assert Path("overtaken").read_text().split() == [str(goes_ahead).lower()]


@pytest.mark.parametrize("steps", [20, 64, 75])
def test_values_taken_during_the_rollout_are_those_that_a_gpu_takes_after_it(steps):
    job = ["train", *PPO, POLE, f"algorithm={{rollout_steps: {steps}, learning_rate: 0.01}}", "network.shared=false"]
    job += ["env.count=1"]
    run(*job, "--out", "cpu")
    run(*job, "device.tf32=false", "--out", "gpu", env=SimulatedNode(8).env)
    assert_parameters_close(final_state("cpu"), final_state("gpu"), 1e-4)


@measures_memory
def test_a_leak_ends_a_rollout_with_both_halves_at_the_same_step():
    job = ["env.options={leak: 100000, at: 2100}", "algorithm.rollout_steps=2000", "total_steps=16000"]
    job += ["memory.host_limit=200MiB", "eval.episodes=0"]
    said = train("Clock", *job, status=75).stderr
    assert OVERLAPS in said
    assert "is not exact" in said
    assert len(set(final_state("run")["actors/episode_length"])) == 1
