"""Makes policies to convert, and plays them natively and in ONNX Runtime."""

import contextlib
import json
import subprocess
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
from harness import BUILD, CONFIGS, FOR_TESTS, MINIMAL, run

ROWS = 48
ON_POLICY = ["total_steps=64", "algorithm.rollout_steps=8", "network.hidden=[12,10]"]
PIXELS = [*ON_POLICY, "env.id=Pixels-v0", "network={filters: [3, 5], kernels: [4, 3], strides: [2, 1]}"]
# A shipped config, or None for the minimal one, and overrides.
JOBS = {
    "mlp": (None, ON_POLICY),
    "gaussian": (None, [*ON_POLICY, "env.id=Pendulum-v1", "network={activation: elu, layer_norm: all}"]),
    "lstm": (None, [*ON_POLICY, "network.lstm=[6,5]", "algorithm.normalize_observations=false"]),
    "cnn": (None, PIXELS),
    "cnn_dict": (None, [*PIXELS, "env.options={channels_last: true, gauges: true}", "network.shared=false"]),
    "masked_dict": (None, [*ON_POLICY, "env.id=Mixed-v0"]),
    "a2c_planes": ("a2c/beacon", [*ON_POLICY, "env.count=2", "network.filters=[3,4]"]),
    "her": ("her/bitflip", ["total_steps=60", "env.count=2", "network.hidden=[12]", "algorithm.updates=1"]),
    "d4pg": ("d4pg/pendulum", ["total_steps=80", "network={hidden: [12, 10], critic_hidden: [8]}"]),
    "r2d2": ("r2d2/cartpole", ["total_steps=64", "network={hidden: [12], lstm: [6]}"]),
    "sac": ("sac/pendulum", ["total_steps=80", "network.hidden=[12,10]"]),
    "fast_sac": (
        "sac/fast_sac",
        ["total_steps=8", "env.count=2", "network={hidden: [12], value_hidden: [4]}", "algorithm.batch_size=2"],
    ),
    "td3": ("td3/pendulum", ["total_steps=80", "network={hidden: [12, 10], activation: leaky_relu}"]),
    "ddpg": (
        "her/bitflip",
        [
            "total_steps=60",
            "env.count=2",
            "algorithm={name: ddpg, updates: 1}",
            "network={hidden: [12], policy_inputs: [observation], inputs: {achieved_goal: vector}}",
        ],
    ),
    "dqn": ("dqn/cartpole", ["total_steps=64", "network.hidden=[12]"]),
    "dueling": (
        "dqn/cartpole",
        ["total_steps=64", "network={hidden: [12], activation: gelu}", "algorithm.dueling=true"],
    ),
    "pqn_cnn": (None, [*PIXELS, "algorithm.name=pqn", "network.activation=silu"]),
    "some_inputs": (None, [*ON_POLICY, "env.id=Mixed-v0", "network.value_inputs=[target]"]),
    "hanabi": (
        "r2d2/hanabi_other_play",
        ["total_steps=16", "env.count=2", "network={hidden: [12], lstm: [6, 6]}", "algorithm.batch_size=2"],
    ),
}


def job(name):
    """The arguments of train."""
    config, overrides = JOBS[name]
    if config is None:
        Path("minimal.yaml").write_text(MINIMAL)
        return ["minimal.yaml", *overrides, "eval={every_steps: 0, max_steps: 20}"]
    replay = [] if config.startswith("a2c") else ["replay={capacity: 512, warmup: 32}"]
    return [CONFIGS / f"{config}.yaml", *overrides, *replay, "eval={every_steps: 0, max_steps: 20}"]


def trained(name, *overrides, out="run"):
    """The model.h5 of a brief run."""
    run("train", *job(name), *overrides, "--out", out, program=FOR_TESTS)
    return Path(out) / "checkpoints" / "latest" / "model.h5"


@contextlib.contextmanager
def edited(model):
    """Opens a file for changes, as docs/reference/checkpoints.md describes."""
    with h5py.File(model, "r+") as file:
        file.visititems(lambda _, item: item.attrs.__delitem__("xxh3_64") if "xxh3_64" in item.attrs else None)
        yield file


def scramble(model):
    """A brief run leaves biases near 0 and actions near the middle, which would hide mistakes."""
    random = np.random.default_rng(0)
    with edited(model) as file:
        for tensor in file["parameters"].values():
            values = random.normal(0, 1, (len(tensor), tensor[0].size))
            if values.shape[1] > 1:
                values -= values.mean(axis=1, keepdims=True)  # or inputs that are all positive would favour one action
            tensor[...] = values.reshape(tensor.shape) * (2 / np.sqrt(values.shape[1]) if tensor.ndim > 1 else 0.1)
            if tensor.ndim == 1 and tensor.name.endswith("weight"):  # of a layer norm
                tensor[...] += 1
    return model


def policy_of(model):
    with h5py.File(model) as file:
        return json.loads(file["policy"][0])


def refused(*arguments):
    """The one line of a refusal that has left nothing behind."""
    before = set(Path().iterdir())
    message = run(*arguments, status=2, timeout=20).stderr
    assert set(Path().iterdir()) == before
    assert message.startswith("error: ") and message.count("\n") == 1, message
    return message


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def random_records(policy, steps):
    """[steps, ROWS] records, with outliers for the normaliser to clip and masks that leave nothing legal."""
    random = np.random.default_rng(1)
    fields = [(entry["name"], entry["type"], tuple(entry["shape"])) for entry in policy["observations"]]
    fields.append(("mask", bool, (sum(head["size"] for head in policy["actions"] if head["masked"]),)))
    records = np.zeros((steps, ROWS), np.dtype(fields, align=True))
    for entry in policy["observations"]:
        values = records[entry["name"]]
        if entry["plane_classes"]:
            for plane, classes in enumerate(entry["plane_classes"]):
                values[:, :, plane] = random.integers(0 if classes else -5, classes or 50, values[:, :, plane].shape)
        elif values.dtype.kind == "f":
            values[...] = random.standard_t(2, values.shape)
        else:
            values[...] = random.integers(0, 256 if len(entry["shape"]) == 3 else 2, values.shape)
    records["mask"][:, 1:] = random.random(records["mask"][:, 1:].shape) < 0.5
    return records


def native_steps(model, records):
    """For each step, Lockstep's own actions, values and states, one after another."""
    records.tofile("records")
    words = [BUILD / "bin" / "lockstep_act", model, "records", str(records.shape[1])]
    return np.frombuffer(subprocess.check_output(words), np.float32).reshape(len(records), -1)
