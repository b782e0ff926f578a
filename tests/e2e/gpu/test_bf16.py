"""device.precision=bf16: hidden layers read bf16, and all that is saved or summed stays fp32."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BRIEF,
    CARTPOLE,
    CONFIGS,
    FOR_TESTS,
    SimulatedNode,
    assert_parameters_close,
    assert_same_bits,
    final_state,
    metrics,
    plan,
    run,
    trains_long,
)
from small_jobs import OFF_POLICY, PIXELS

BF16 = "device.precision=bf16"
PPO = [CARTPOLE, *BRIEF, "env.count=5", "algorithm.rollout_steps=8", "total_steps=120"]
JOBS = {
    "ppo": [*PPO, "network.hidden=[13,7]"],
    "images": [*PPO, *PIXELS, "network.lstm=[8]"],
    **{name: [*OFF_POLICY[name], "total_steps=150"] for name in ("her", "d4pg", "hanabi", "sac")},
    "gates": [*PPO, *PIXELS, "network={activation: silu, convolution_norm: true}"],
}


def train(*arguments, out="run", **options):
    return run("train", *arguments, "--out", out, program=FOR_TESTS, **options).stderr


def recorded_plan(folder="run"):
    return json.loads(Path(folder, "plan.json").read_text())


@pytest.mark.parametrize("name", JOBS)
def test_a_resume_keeps_the_precision_and_the_bits(name):
    ranks = 3 if name in ("ppo", "images") else 2
    node = SimulatedNode(8, 8)
    assert "warning" not in train(*JOBS[name], BF16, out="whole", ranks=ranks, env=node.env)
    assert all(process["bf16_calls"] > 0 for process in node.processes())
    train(*JOBS[name], BF16, "stop.after_steps=1", ranks=ranks, env=SimulatedNode(8, 8).env, status=75)
    train(*JOBS[name], "--resume", ranks=ranks, env=SimulatedNode(8, 8).env)
    assert_same_bits(final_state("whole"), final_state("run"))


def test_checkpoints_are_those_of_fp32_and_move_to_a_cpu():
    for out, words in {"full": [], "run": [BF16]}.items():
        train(*JOBS["images"], *words, "stop.after_steps=1", out=out, env=SimulatedNode(8).env, status=75)
    full, rounded = final_state("full"), final_state("run")
    assert {name: (array.shape, array.dtype) for name, array in full.items()} == {
        name: (array.shape, array.dtype) for name, array in rounded.items()
    }
    assert_parameters_close(full, rounded, 1e-2)
    for name in (name for name in full if name.startswith("parameters/") and full[name].ndim > 1):
        assert not np.array_equal(full[name], rounded[name])
        assert np.mean(rounded[name].view(np.uint32) & 0xFFFF != 0) > 0.9
    output = train(*JOBS["images"], BF16, "--resume", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert "device.precision=bf16 needs a GPU, or processors with AVX512-BF16" in output


@pytest.mark.parametrize("name", ["ppo", "images"])
def test_acting_and_learning_round_alike(name):
    """A clip range this narrow counts every sample whose first ratio is not 1."""
    job = [*JOBS[name], BF16, "algorithm={epochs: 1, minibatches: 1, clip_range: 1e-6, learning_rate: 0.02}"]
    train(*job, env=SimulatedNode(8).env)
    assert [line["clip_fraction"] for line in metrics("run")] == [0, 0, 0]
    output = train(*job, "actors.device=cpu", out="unlike", env=SimulatedNode(8).env)
    assert re.search("warning: .*the actors compute in fp32", output)
    assert metrics("unlike")[-1]["clip_fraction"] > 0.5


def test_a_convolution_that_cudnn_cannot_round_leaves_the_whole_job_in_fp32():
    job = [*JOBS["images"], "network.hidden=[]", BF16]
    output = train(*job, env=SimulatedNode(8, fault="wrong_bf16").env)
    assert re.search("warning: the convolution .* in bf16 differs.*device.precision=fp32", output)
    assert recorded_plan()["gpu_paths"]["precision"] == "fp32"


def test_a_run_that_began_with_the_fused_mlp_can_go_on_in_bf16():
    train(*PPO, "stop.after_steps=1", env=SimulatedNode(8).env, status=75)
    assert recorded_plan()["gpu_paths"]["fused_mlp"] is True
    assert "device.precision was fp32 before" in train(*PPO, BF16, "--resume", env=SimulatedNode(8).env)
    assert not recorded_plan()["gpu_paths"]["fused_mlp"]


def test_unfolded_convolutions_keep_full_precision_and_say_so():
    node = SimulatedNode(8)
    output = train(*JOBS["images"], BF16, "device.convolution=im2col", env=node.env)
    assert re.search("warning: .*the convolutions compute in fp32", output)
    assert node.processes()[0]["bf16_calls"] > 0


def test_the_copies_are_in_the_plan():
    job = [*PPO, "network.hidden=[1024,1024]", "total_steps=1", "algorithm={epochs: 1, minibatches: 1}"]
    full, rounded = (plan(*job, *words, "--gpus", "1x8GiB", program=FOR_TESTS)["ranks"][0] for words in ([], [BF16]))
    assert rounded["device_bytes"] - full["device_bytes"] >= 2 * 1024 * 1024 * 2  # two networks' widest weights
    node = SimulatedNode(8)
    train(*job, BF16, env=node.env)
    assert node.processes()[0]["peak_bytes"] <= recorded_plan()["ranks"][0]["device_bytes"]


def learn(name, *overrides):
    node = SimulatedNode(8, 8)
    job = [CONFIGS / f"{name}.yaml", "seed=1", "device.kind=cuda", BF16, *overrides]
    run("train", *job, "--out", "run", ranks=2, env=node.env, timeout=3600)
    assert recorded_plan()["gpu_paths"]["precision"] == "bf16"


@pytest.mark.full
@trains_long
@pytest.mark.parametrize(
    ("name", "policy", "target"),
    [
        ("ppo/cartpole", "latest", 475),
        ("a2c/cartpole", "latest", 475),
        ("d4pg/pendulum", "latest", -200),
        ("r2d2/cartpole", "best", 475),
    ],
)
def test_the_learning_targets_are_met(name, policy, target):
    learn(name)
    scored = run("eval", f"run/checkpoints/{policy}", "seed=1000", "--episodes", 200, "--json")
    assert json.loads(scored.stdout)["mean_return"] >= target


@pytest.mark.full
@trains_long
def test_bits_are_learned_with_hindsight():
    learn("her/bitflip", "total_steps=24000")
    assert metrics("run")[-1]["eval_success_rate"] >= 0.9
