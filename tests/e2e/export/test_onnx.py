"""ONNX files, held against ONNX Runtime and the native policy."""

import json
import re
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import onnx
import pytest
import python_harness
import yaml
from exports import JOBS, ROWS, edited, native_steps, policy_of, random_records, scramble, session_of, trained
from harness import CARTPOLE, ROOT, arrays, assert_same_bits, run

# Inputs, then outputs.
SIGNATURES = {
    "mlp": "obs | action value logits",
    "gaussian": "obs | action value mean std",
    "lstm": "obs state | action value next_state logits",
    "cnn": "obs | action value logits",
    "cnn_dict": "obs.screen obs.gauges | action value logits",
    "masked_dict": "obs.dice obs.target mask | action value logits mean std",
    "a2c_planes": "obs mask | action value logits",
    "her": "obs.desired_goal obs.observation | action",
    "d4pg": "obs | action",
    "r2d2": "obs state | action value next_state logits",
    "sac": "obs | action pre_tanh_mean pre_tanh_std",
    "fast_sac": "obs | action pre_tanh_mean pre_tanh_std",
    "td3": "obs | action",
    "ddpg": "obs | action",
    "dqn": "obs | action logits",
    "dueling": "obs | action value logits",
    "pqn_cnn": "obs | action logits",
    "some_inputs": "obs.dice obs.target mask | action value logits mean std",
    "hanabi": "obs state mask | action value next_state logits",
}


def assert_distribution_gives_the_action(policy, named):
    actions = named["action"].reshape(ROWS, -1)
    column, used = 0, {"logits": 0, "mean": 0}
    for head in policy["actions"]:
        name = "logits" if head["kind"] == "discrete" else "mean"
        width = 1 if name == "logits" else head["size"]
        if name in named and not head["used_by"]:
            own = named[name][:, used[name] : used[name] + head["size"]]
            low, high = (np.array(head[side], float) for side in ("low", "high"))
            wanted = own.argmax(1)[:, None] if name == "logits" else np.fmin(np.fmax(own, low), high)
            np.testing.assert_allclose(actions[:, column : column + width], wanted, atol=1e-5)
        used[name] += head["size"]
        column += width


def assert_plays_as_lockstep(model):
    """Returns the session and its actions."""
    run("convert", model, "policy.onnx")
    session, policy = session_of("policy.onnx"), policy_of(model)
    records = random_records(policy, steps=4)
    inputs = {value.name: value for value in session.get_inputs()}
    state = np.zeros((ROWS, inputs["state"].shape[1]), np.float32) if "state" in inputs else None
    entries = {name: name.removeprefix("obs.") for name in inputs if name != "state"}
    seen = [entry["name"] for entry in policy["observations"] if entry["name"] not in policy.get("privileged", [])]
    entries |= {"obs": seen[0]} if "obs" in inputs else {}
    actions = []
    for step, expected in zip(records, native_steps(model, records), strict=True):
        feed = {name: np.ascontiguousarray(step[entry]) for name, entry in entries.items()}
        feed |= {} if state is None else {"state": state}
        named = dict(zip((value.name for value in session.get_outputs()), session.run(None, feed), strict=True))
        outputs = [named[name] for name in ("action", "value", "next_state") if name in named]
        assert_distribution_gives_the_action(policy, named)
        # Indices differ by at least 1, so this holds them to be equal.
        np.testing.assert_allclose(np.concatenate([output.ravel() for output in outputs]), expected, 0, 1e-4)
        alone = session.run(["action"], {name: rows[-1:] for name, rows in feed.items()})[0]
        np.testing.assert_allclose(alone, outputs[0][-1:], 0, 1e-4)
        state = None if state is None else outputs[-1]
        actions.append(outputs[0])
    return session, np.concatenate(actions)


@pytest.mark.parametrize("name", JOBS)
def test_onnx_runtime_gives_the_native_actions(name):
    model = scramble(trained(name))
    session, actions = assert_plays_as_lockstep(model)
    names = [" ".join(value.name for value in side) for side in (session.get_inputs(), session.get_outputs())]
    assert " | ".join(names) == SIGNATURES[name]
    heads = policy_of(model)["actions"]
    discrete = all(head["kind"] == "discrete" for head in heads)
    assert actions.dtype == (np.int64 if discrete else np.float32)
    assert (actions.ndim == 1) == (discrete and len(heads) == 1)
    assert len(np.unique(actions)) > 1


@pytest.mark.parametrize(
    ("name", "overrides", "entry", "inputs"),
    [
        ("masked_dict", ["network={policy_inputs: [target], lstm: [6]}"], "target", "obs state mask"),
        (
            "cnn_dict",
            ["network={policy_inputs: [gauges], hidden: []}", "algorithm.normalize_observations=false"],
            "gauges",
            "obs",
        ),
        ("cnn_dict", ["network.policy_inputs=[screen]"], "screen", "obs"),
    ],
)
def test_nothing_privileged_is_exported(name, overrides, entry, inputs):
    model = scramble(trained(name, *overrides))
    run("convert", model, "policy.onnx")
    session = session_of("policy.onnx")
    assert {value.name for value in session.get_inputs()} == set(inputs.split())
    assert "value" not in [value.name for value in session.get_outputs()]
    assert not [tensor.name for tensor in onnx.load("policy.onnx").graph.initializer if tensor.name.startswith("value")]
    records = random_records(policy_of(model), steps=1)
    given = {"obs": records[0][entry], "mask": records[0]["mask"], "state": np.zeros((ROWS, 12), np.float32)}
    (actions,) = session.run(["action"], {key: np.ascontiguousarray(given[key]) for key in inputs.split()})
    np.testing.assert_allclose(actions.ravel(), native_steps(model, records)[0, : actions.size], 0, 1e-4)
    assert len(np.unique(actions)) > 1


@pytest.mark.parametrize("name", ["sac", "fast_sac"])
def test_sacs_distribution_is_its_last_layer(name):
    model = trained(name)
    with edited(model) as file:
        last = max(name for name in file["parameters"] if name.endswith("bias")).removesuffix("bias")
        file[f"parameters/{last}weight"][...] = 0
        file[f"parameters/{last}bias"][...] = 0.3, 2.5
    run("convert", model, "policy.onnx")
    found = session_of("policy.onnx").run(None, {"obs": np.ones((1, 3), np.float32)})
    log_std = 2 if name == "sac" else -5 + 2.5 * (np.tanh(2.5) + 1)
    assert np.ravel(found) == pytest.approx([2 * np.tanh(0.3), 0.3, np.exp(log_std)], rel=1e-5)


def test_bounds_that_are_uneven_and_a_variance_below_the_least():
    model = scramble(trained("d4pg", "algorithm.normalize_observations=true"))
    policy = policy_of(model)
    policy["actions"][0] |= {"low": [10], "high": [30]}
    policy["observation_clip"] = 500
    with h5py.File(model, "r+") as file:
        del file["policy"]
        file["policy"] = np.array([json.dumps(policy).encode()])
        file["normalizers/observations/variance"][0] = 0
    _, actions = assert_plays_as_lockstep(model)
    assert 10 <= actions.min() < actions.max() <= 30


def test_amounts_and_many_classes_stacked_with_a_vector():
    """As in StarCraft II, made by adding an entry to the built-in task's policy."""
    model = trained("a2c_planes", "network.hidden=[]", "algorithm.normalize_observations=false")
    policy = policy_of(model)
    policy["observations"][0] |= {"type": "int16", "plane_classes": [0, 40]}  # seven channels, as before
    policy["observations"].append(
        {"name": "player", "type": "int32", "shape": [2], "plane_classes": [], "label_classes": 0}
    )
    layers, cells = policy["layers"], "trunk_planes_screen.2"
    for layer in layers[3:]:
        layer["inputs"] = ["cells" if name == cells else name for name in layer["inputs"]]
    layers.insert(3, {"name": "cells", "kind": "stack", "width": 6, "inputs": [cells, "vector"]})
    with h5py.File(model, "r+") as file:
        del file["policy"]
        file["policy"] = np.array([json.dumps(policy).encode()])
        for name in ("policy_function", "policy_queued", "policy_screen", "value"):
            outputs, inputs, *kernel = file["parameters"].pop(f"{name}.0.weight").shape
            file[f"parameters/{name}.0.weight"] = np.zeros((outputs, inputs // 4 * 6, *kernel), np.float32)
    session, actions = assert_plays_as_lockstep(scramble(model))
    assert [value.type for value in session.get_inputs()] == ["tensor(int16)", "tensor(int32)", "tensor(bool)"]
    assert actions[:, 2].any()


def test_a_python_environment_need_not_exist():
    python_harness.train("Spaces", "env.options={observes: vector, acts: open}")
    model = scramble(Path("run/checkpoints/latest/model.h5"))
    assert_plays_as_lockstep(model)
    absent = {"LOCKSTEP_PYTHON": "/no/python", "OMPI_COMM_WORLD_RANK": "0", "OMPI_MCA_pml": "no_such_component"}
    run("convert", "run", "again.onnx", env=absent)
    assert Path("again.onnx").read_bytes() == Path("policy.onnx").read_bytes()
    assert "gymnasium:toys:Spaces-v0" in run("inspect", "run", env=absent).stdout


@pytest.mark.parametrize(("acts", "rescaled"), [("discrete", False), ("multi", False), ("whole", False), ("far", True)])
def test_a_workers_conversions_are_in_the_graph(acts, rescaled):
    """Against the actions that the worker handed to the environment, for the observations that it gave."""
    python_harness.train("witness:Witness-v0", f"env.options.acts={acts}", f"env.rescale_actions={rescaled}")
    model = scramble(Path("run/checkpoints/latest/model.h5"))
    python_harness.run("eval", model, "--episodes", 1, "eval.max_steps=50", "env.options.log=steps.jsonl")
    steps = [json.loads(line) for line in Path("steps.jsonl").read_text().splitlines()][-50:]
    run("convert", model, "policy.onnx")
    feed = {f"obs.{name}": np.array([step[name] for step in steps]) for name in ("cell", "dials")}
    (actions,) = session_of("policy.onnx").run(["action"], feed)
    np.testing.assert_allclose(actions, [step["action"] for step in steps], 0, 1e-4)
    assert len(np.unique(actions)) > 1


def test_the_manuals_lines_balance_the_pole_without_lockstep():
    run("train", CARTPOLE, "--out", "run")
    for suffix in ("onnx", "safetensors", "npz"):
        assert run("convert", "run/checkpoints/best", f"cartpole.{suffix}").stderr == ""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/exports.md").read_text(), re.DOTALL)
    from_onnx, from_safetensors, from_npz, back = blocks
    in_onnx, in_torch = {}, {}
    exec(from_onnx, in_onnx)
    exec(from_safetensors, in_torch)
    assert yaml.safe_load(in_onnx["session"].get_modelmeta().custom_metadata_map["config"])["seed"] == 1

    env, seen, actions, total = gymnasium.make("CartPole-v1"), [], [], 0
    for seed in range(20):
        (observation, _), ended = env.reset(seed=seed), False
        while not ended:
            seen.append(observation)
            actions.append(in_onnx["act"](observation))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            total, ended = total + reward, terminated or truncated
    assert total / 20 >= 475
    assert np.mean(in_torch["act"](np.array(seen)).numpy() == actions) > 0.999  # but for ties within rounding

    first = in_torch["tensors"]
    exec(from_npz, in_torch)
    assert_same_bits(
        *({name: tensor.numpy() for name, tensor in side.items()} for side in (first, in_torch["tensors"]))
    )

    in_torch["policy"][4].bias.data += 1
    exec(back, in_torch)
    run("convert", "tuned.safetensors", "tuned.h5", "--like", "run/checkpoints/best")
    tuned, original = arrays("tuned.h5"), arrays("run/checkpoints/best/model.h5")
    original["parameters/policy.4.bias"] += 1
    assert_same_bits(tuned, {name: original[name] for name in original if name.startswith(("param", "norm"))})
