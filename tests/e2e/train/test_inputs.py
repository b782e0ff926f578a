"""How the network takes each observation entry and scales its actions, and that it says so."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from exports import scramble, session_of
from harness import SimulatedNode, assert_parameters_close, final_state, metrics, trains_long
from python_harness import run
from signal_toys import Signal

BYTES = {"dtype": "uint8", "high": 255, "on": 255}
BOARD = {"shape": [5, 6, 2], "dtype": "uint8"}
CLOCK = {"dtype": "float64", "low": 0, "high": 1e18, "off": 2e12, "on": 2e12 + 1}
BRIEF = ["total_steps=64", "algorithm.rollout_steps=8", "network.hidden=[8]", "eval={episodes: 8, every_steps: 1e9}"]


def config(options, task="Signal", algorithm="ppo", steps=20_000):
    content = {"env": {"id": f"gymnasium:signal_toys:{task}-v0", "options": options}, "algorithm": {"name": algorithm}}
    Path("mine.yaml").write_text(json.dumps(content | {"total_steps": steps}))
    return "mine.yaml"


def understood(options, *overrides, **keywords):
    return run("check", config(options, **keywords), *overrides, "--steps", 10).stdout


def learned(*job, ranks=None):
    run("train", *job, "actors.threads=1", "--out", "run", ranks=ranks)
    return metrics("run")[-1]["eval_return"]


def exported():
    run("convert", "run", "policy.onnx")
    return session_of("policy.onnx")


@pytest.mark.parametrize(
    ("options", "use", "first_layer"),
    [
        (BOARD, "a vector of 60 numbers, normalised", "linear 64"),
        (BYTES | {"shape": [9, 9, 24]}, "a vector of 1,?944 numbers", "linear 64"),
        (BYTES | {"shape": [25, 25, 3]}, "a vector", "linear 64"),
        ({"shape": [40, 40, 2], "dtype": "uint8", "high": 6}, "a vector", "linear 64"),
        ({"shape": [40, 50]}, "a vector", "linear 64"),
        (BYTES | {"shape": [40, 50]}, "an image of 40 x 50 with 1 channel, divided by 255", r"conv 32 \(8x8"),
        (BYTES | {"shape": [3, 40, 50, 3]}, r"an image of 40 x 50 with 9 channels \(channels last", r"conv 32 \(8x8"),
        (BYTES | {"shape": [2, 3, 40, 50]}, r"an image of 40 x 50 with 6 channels \(channels first", r"conv 32 \(8x8"),
        (BYTES | {"shape": [32, 32, 3]}, "an image of 32 x 32 with 3 channels", r"conv 32 \(4x4"),
        (BYTES | {"shape": [36, 36, 64]}, r"an image of 36 x 36 with 64 channels \(channels last", "conv 32"),
        ({"shape": [4, 40, 40]}, "an image of 40 x 40 with 4 channels .*, divided by 1", "conv 32"),
    ],
)
def test_bounds_and_shape_decide_what_is_a_picture(options, use, first_layer):
    report = understood(options)
    assert re.search(rf"^Observation obs, \w+\[[\d, ]+\]: {use}", report, re.MULTILINE), report
    assert re.search(rf"^Network: [\d,]+ parameters\n  \w+: {first_layer}", report, re.MULTILINE), report


def test_a_shape_that_could_be_read_two_ways_asks_for_the_key():
    cube = BYTES | {"shape": [40, 40, 40]}
    message = run("train", config(cube), status=2).stderr
    assert re.search(r"obs of shape \[40, 40, 40\] could have its channels first or last.*network.inputs.obs", message)
    assert "(channels last)" in understood(cube, "network.inputs.obs=image_channels_last")


def test_the_key_overrules_the_choice():
    assert "an image of 5 x 6 with 2 channels (channels last), divided by 1" in understood(
        BOARD, "network.inputs.obs=image"
    )
    assert "a vector of 1" in understood(BYTES | {"shape": [40, 40]}, "network.inputs={obs: vector}")
    assert re.search("clock.*: ignored", understood({"beside": True}, "network.inputs.clock=ignore"))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("{signl: vector}", "no entry 'signl'; the environment has clock, signal"),
        ("{signal: picture}", "cannot be taken as 'picture'; use vector, image"),
        ("{signal: image}", "cannot be an image"),
        ("{signal: ignore, clock: ignore}", "nothing to see"),
    ],
)
def test_mistakes_in_the_key_are_named(choice, expected):
    assert expected in run("train", config({"beside": True}), f"network.inputs={choice}", status=2).stderr


def test_train_and_check_say_the_same_and_count_the_parameters():
    said = run("train", config(BOARD), *BRIEF, "--out", "run").stderr
    summary = understood(BOARD, *BRIEF).split("  passed")[0]
    assert summary in said
    count = sum(array.size for name, array in final_state("run").items() if name.startswith("parameters/"))
    assert f"Network: {count:,} parameters" in summary
    assert "Action action: one of 2 options" in summary
    assert "Network: 9,155 parameters" in run("check", "CartPole-v1").stdout


@pytest.mark.parametrize("options", [BOARD, CLOCK, CLOCK | {"dtype": "int64", "off": 2**40, "on": 2**40 + 1}])
def test_boards_and_large_numbers_are_learned_and_exported(options):
    assert learned(config(options, steps=8000), ranks=2) >= 7.6
    observations = np.stack([Signal(**options).observation_for(answer) for answer in (0, 1)])
    assert exported().run(["action"], {"obs": observations})[0].tolist() == [0, 1]


@trains_long
def test_r2d2_normalises_what_is_declared_large():
    job = [config(CLOCK, algorithm="r2d2", steps=6000), "network={hidden: [16], lstm: []}"]
    assert learned(*job, "algorithm={gamma: 0, updates: 4, sequence_length: 4}") >= 7.6


@pytest.mark.parametrize(
    ("options", "choice", "to_channels"),
    [
        (BYTES | {"shape": [32, 33]}, [], lambda x: x[:, None]),
        (BYTES | {"shape": [2, 32, 33, 3]}, [], lambda x: x.permute(0, 1, 4, 2, 3).flatten(1, 2)),
        (BYTES | {"shape": [2, 3, 32, 33]}, [], lambda x: x.flatten(1, 2)),
        ({"shape": [6, 7, 5], "high": 4}, ["network.inputs.obs=image_channels_last"], lambda x: x.permute(0, 3, 1, 2)),
    ],
)
def test_every_layout_reaches_the_convolutions_as_in_pytorch(options, choice, to_channels):
    import torch
    from exports import native_steps

    job = [config(options), *BRIEF, *choice, "network={filters: [3], kernels: [3], strides: [2], hidden: []}"]
    run("train", *job, "--out", "run")
    run("train", *job, "--out", "gpu", env=SimulatedNode(8).env)
    assert_parameters_close(final_state("run"), final_state("gpu"), 1e-4)

    model = scramble(Path("run/checkpoints/latest/model.h5"))
    weights = {
        name.removeprefix("parameters/"): torch.tensor(x) for name, x in final_state("run").items() if "param" in name
    }
    pixels = np.random.default_rng(0).integers(0, options["high"] + 1, (4, *options["shape"]))
    pixels = pixels.astype(options.get("dtype", "float32"))
    scaled = to_channels(torch.tensor(pixels).float()) / options["high"]
    features = torch.conv2d(scaled, weights["trunk_image_obs.0.weight"], weights["trunk_image_obs.0.bias"], 2).relu()
    wanted = (features.flatten(1) @ weights["value.0.weight"].T + weights["value.0.bias"]).numpy().ravel()
    np.testing.assert_allclose(exported().run(["value"], {"obs": pixels})[0], wanted, atol=1e-4)
    np.testing.assert_allclose(native_steps(model, pixels[None])[0, 4:8], wanted, atol=1e-4)


def test_a_box_far_from_zero_is_learned_like_any_other():
    low, high = 50, 700
    job = config({"low": low, "high": high}, "Dial", steps=30_000)
    assert f"1 number, scaled from [-1, 1] to [{low:g}, {high:g}]" in run("check", job, "--steps", 10).stdout
    assert learned(job) >= 7.4
    action, mean, deviation = exported().run(["action", "mean", "std"], {"obs": np.eye(2, dtype=np.float32)})
    np.testing.assert_allclose((action.ravel() - low) / (high - low), [0.2, 0.75], atol=0.12)
    np.testing.assert_array_equal(mean, action)
    wanted = np.exp(final_state("run")["parameters/log_std"]) * (high - low) / 2
    np.testing.assert_allclose(deviation, [wanted, wanted], rtol=1e-4)


def test_so_is_one_that_float32_cannot_tell_apart():
    assert learned(config({"low": 1e12, "high": 1e12 + 1, "dtype": "float64"}, "Dial")) >= 7.4


@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
def test_scaling_is_the_only_difference_between_two_boxes(algorithm):
    for out, low, high in (("unit", -1, 1), ("far", 96, 160), ("tiny", -3 / 1024, -1 / 1024)):
        run("train", config({"low": low, "high": high}, "Dial", algorithm), *BRIEF, "total_steps=256", "--out", out)
        assert_parameters_close(final_state("unit"), final_state(out))


def test_evaluation_can_sample_from_the_logits_that_onnx_gives():
    run("train", config({}, steps=600), "algorithm.rollout_steps=16", "--out", "run")
    logits = exported().run(["logits"], {"obs": np.eye(2, dtype=np.float32)})[0]
    right = np.diag(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).mean()
    assert 0.52 < right < 0.97

    def score(*words, **launch):
        return json.loads(run("eval", "run", "--episodes", 500, "--json", *words, **launch).stdout)

    sampled = score("eval.deterministic=false")
    assert sampled["mean_return"] == pytest.approx(8 * right, abs=4 * sampled["standard_error"])
    assert score("eval.deterministic=false", ranks=2)["mean_return"] == sampled["mean_return"]
    assert score()["mean_return"] == 8
    assert (
        "only for a policy that is a distribution"
        in run("train", config({}, algorithm="r2d2"), "eval.deterministic=no", status=2).stderr
    )


def test_evaluation_can_have_its_own_options():
    run("train", config({"prize": 1e-3}), *BRIEF, "eval.env.options.rounds=3", "--out", "run", ranks=2)
    assert metrics("run")[-1]["episode_length"] == 8
    assert metrics("run")[-1]["eval_return"] <= 3.001e-3
    assert re.search(r"return 0.00\d{3} .* of 3.0 steps", run("eval", "run").stdout)
    assert "of 5.0 steps" in run("eval", "run", "env.options.rounds=5").stdout
    assert "must keep the spaces" in run("train", "mine.yaml", "eval.env.options.shape=[3]", status=2).stderr


def test_episodes_that_evaluation_cuts_are_counted():
    result = run("train", config({}), *BRIEF, "eval.max_steps=5", "--out", "run")
    assert "(8 of 8 episodes cut at eval.max_steps)" in result.stderr
    assert "8 of them cut" in result.stdout
    assert "8 episodes did not end" in run("eval", "run").stdout
    assert json.loads(run("eval", "run", "eval.max_steps=8", "--json").stdout)["cut_episodes"] == 0
