import json
import re
from pathlib import Path

import pytest
from harness import (
    FOR_TESTS,
    MIB,
    SimulatedNode,
    arrays,
    assert_parameters_close,
    assert_same_bits,
    final_state,
    metrics,
    run,
)
from small_jobs import PIXELS

# One update on 256 images, which take 28 MiB to unfold.
UNFOLDS_LARGE = ["env={id: Pixels-v0, options: {side: 30}}", "total_steps=256", "eval.episodes=0"]
UNFOLDS_LARGE += ["network={filters: [2, 1], kernels: [3, 1], strides: [1, 4], hidden: [], activation: tanh}"]
UNFOLDS_LARGE += ["algorithm={rollout_steps: 32, epochs: 1, minibatches: 1}", "device.tf32=true"]


def train(*arguments, **options):
    return run("train", *arguments, program=FOR_TESTS, **options)


def test_a_policy_learns_from_pixels(minimal):
    train(minimal, *PIXELS, "total_steps=20000", "algorithm={learning_rate: 3e-3, gamma: 0}", "--out", "run", ranks=2)
    assert metrics("run")[-1]["eval_return"] >= 9.5
    assert json.loads(run("eval", "run", "--json", program=FOR_TESTS).stdout)["mean_return"] >= 9.5


def test_the_default_is_the_nature_network(minimal):
    overrides = ["env={id: Pixels-v0, count: 2, options: {side: 84}}", "algorithm.rollout_steps=4", "total_steps=8"]
    train(minimal, *overrides, "eval.episodes=0", "--out", "run")
    shapes = {name: array.shape for name, array in arrays("run/checkpoints/latest/model.h5").items()}
    assert shapes["parameters/trunk_image_screen.0.weight"] == (32, 4, 8, 8)
    assert shapes["parameters/trunk.0.weight"] == (512, 3136)
    items = {item["name"]: item["bytes"] for item in json.loads(Path("run/plan.json").read_text())["ranks"][0]["items"]}
    assert items["rollout/observations"] == pytest.approx(5 * 2 * 4 * 84 * 84, abs=256)  # pixels stay bytes


def test_settings_that_cannot_work(minimal):
    nature = "network={filters: [32, 64, 64], kernels: [8, 4, 3], strides: [4, 2, 1]}"
    message = train(minimal, PIXELS[0], nature, status=2).stderr
    assert re.search("kernel of 4 and an input of only 2 x 2.*smaller", message)
    assert "as many network.kernels" in train(minimal, PIXELS[0], "network.filters=[8]", status=2).stderr
    assert "applies to images" in train(minimal, "network.filters=[8]", status=2).stderr


def test_cudnn_algorithms_are_chosen_to_fit_the_budget_and_kept_on_resume(minimal):
    ample = SimulatedNode(8)
    train(minimal, *UNFOLDS_LARGE, "--out", "ample", env=ample.env)
    needed = json.loads(Path("ample/plan.json").read_text())
    assert 16 * MIB < ample.processes()[0]["largest_workspace"] <= needed["convolution_workspace_bytes"] == 32 * MIB

    tight = SimulatedNode((needed["ranks"][0]["device_bytes"] - 8 * MIB) / 2**30)
    job = [minimal, *UNFOLDS_LARGE, "total_steps=512"]
    assert "micro-batches" not in train(*job, "stop.after_steps=1", "--out", "pieces", env=tight.env, status=75).stderr
    assert tight.processes()[0]["largest_workspace"] <= 16 * MIB
    assert tight.processes()[0]["convolutions"] > 0
    assert_parameters_close(final_state("ample"), final_state("pieces"), 1e-4)

    train(*job, "--resume", "--out", "pieces", env=SimulatedNode(8).env)
    train(*job, "--out", "whole", env=tight.env)
    assert_same_bits(final_state("whole"), final_state("pieces"))


def test_thin_strided_filters_learn_alike_with_avx2(minimal):
    train(minimal, *UNFOLDS_LARGE, "--out", "widest")
    train(minimal, *UNFOLDS_LARGE, "--out", "avx2", env={"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert_parameters_close(final_state("widest"), final_state("avx2"), 1e-4)
