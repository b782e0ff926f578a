"""A compressed replay, against the same jobs with a plain one."""

import json
from pathlib import Path

import pytest
import python_harness
from harness import CONFIGS, assert_same_bits, final_state, metrics, plan, run

SHORT = ["eval.episodes=0", "actors.threads=1", "replay={capacity: 400, warmup: 50}", "total_steps=1000"]
TINY_CNN = "network={filters: [4], kernels: [8], strides: [8], hidden: [8]}"
ATARI = {
    "dqn": [CONFIGS / "dqn/pong.yaml", "env.count=2", "algorithm.batch_size=4"],
    "r2d2": [
        CONFIGS / "r2d2/cartpole.yaml",
        "env={id: 'ale:breakout', count: 2}",
        "algorithm={sequence_length: 10, batch_size: 2, rollout_steps: 25, updates: 1}",
    ],
}
# Random floats, which do not compress.
NOISY = [CONFIGS / "sac/pendulum.yaml", *SHORT, "network.hidden=[8]", "algorithm.batch_size=8", "env.count=2"]
SQUEEZED = [*NOISY, "replay={compress: true, compressed_bytes: 4}"]


def learned(folder):
    return {name: value for name, value in final_state(folder).items() if not name.startswith("replay/")}


@pytest.mark.parametrize("algorithm", ATARI)
def test_compression_changes_no_bit_of_what_is_learned(algorithm):
    job = [*ATARI[algorithm], *SHORT, TINY_CNN]
    said = python_harness.run("train", *job, "replay.compress=true", "--out", "compressed").stderr
    python_harness.run("train", *job, "replay.compress=false", "--out", "plain")
    assert "warning" not in said
    assert metrics("compressed")[-1]["updates"] > 10
    assert metrics("compressed")[-1]["replay_items"] == metrics("plain")[-1]["replay_items"]
    assert_same_bits(learned("compressed"), learned("plain"))


def test_an_atari_transition_is_planned_in_under_a_kilobyte():
    (rank,) = plan(CONFIGS / "dqn/pong.yaml", "replay.capacity=1e6", "--ranks", 1, env=python_harness.variables())[
        "ranks"
    ]
    assert 7056 / 8 < sum(item["bytes"] for item in rank["items"] if item["name"].startswith("replay/")) / 1e6 < 1000


@pytest.mark.parametrize("ranks", [1, 2])
def test_what_does_not_compress_shortens_the_replay_with_one_warning(ranks):
    said = run("train", *SQUEEZED, "--out", "run", ranks=ranks).stderr
    assert said.count("do not compress to the 4 bytes of replay.compressed_bytes") == 1
    # Pendulum's observation is 12 bytes, and LZ4 adds one.
    assert 400 * 4 / 13 - 10 < metrics("run")[-1]["replay_items"] <= 400 * 4 / 13
    planned = json.loads(Path("run/plan.json").read_text())["ranks"][0]["items"]
    (ring,) = (item["bytes"] for item in planned if item["name"] == "replay/compressed/observations")
    assert 400 * 4 <= ring * ranks < 400 * 4 + 512


def test_a_shortened_replay_resumes_exactly():
    run("train", *SQUEEZED, "--out", "whole")
    run("train", *SQUEEZED, "stop.after_steps=600", "--out", "parts", status=75)
    run("train", *SQUEEZED, "--out", "parts", "--resume")
    assert_same_bits(final_state("parts"), final_state("whole"))


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ([*NOISY, "replay.compressed_bytes=100"], "needs replay.compress=true"),
        ([*SQUEEZED, "device.replay=cuda"], "replay.compress works on the host"),
        ([CONFIGS / "r2d2/hanabi_small.yaml", "replay.compress=true"], "kept as moves"),
    ],
    ids=["size alone", "on the GPU", "Hanabi"],
)
def test_refusals(job, cause):
    assert cause in run("plan", *job, "--gpus", "1x8GiB", status=2).stderr


def test_a_refusal_offers_compression_for_frames_alone():
    too_large = ["replay={capacity: 1e6, compress: false}", "memory.host_limit=4GiB"]
    refusal = python_harness.run("plan", CONFIGS / "dqn/pong.yaml", *too_large, status=3)
    assert "\n  replay.compress=true\n" in refusal.stderr
    assert "micro-batches" not in refusal.stdout
    assert "compress" not in run("plan", *NOISY, *too_large, "replay.capacity=1e9", status=3).stderr
