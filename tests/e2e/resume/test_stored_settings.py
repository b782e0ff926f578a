"""A stored run or policy keeps the settings, inputs and scaling that it was trained with."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from exports import policy_of, session_of
from harness import BRIEF, CONFIGS, ROOT, assert_same_bits, final_state
from python_harness import run

FIRST_RELEASE = ROOT / "tests" / "fixtures" / "format-1"
LATEST = Path("run/checkpoints/latest/model.h5")


def bare_config(run_folder):
    """The run's environment and algorithm, and no other key but the required one."""
    stored = yaml.safe_load(Path(run_folder, "config.yaml").read_text())
    kept = {"env": {"id": stored["env"]["id"]}, "algorithm": {"name": stored["algorithm"]["name"]}}
    Path("bare.yaml").write_text(json.dumps(kept | {"total_steps": 2 * stored["total_steps"]}))
    return "bare.yaml"


def test_keys_that_a_resume_leaves_out_keep_their_values(minimal):
    job = [*BRIEF, "seed=7", "env.options.max_episode_steps=9", "algorithm.gamma=0.5", "total_steps=2048"]
    run("train", minimal, *job, "--out", "whole")
    run("train", minimal, *job, "stop.after_steps=1", "device.threads=1", "--out", "run", status=75)
    assert "algorithm" not in run("train", minimal, "--resume", "--out", "run").stderr
    assert_same_bits(final_state("whole"), final_state("run"))
    assert Path("run/config.yaml").read_text() == Path("whole/config.yaml").read_text()


@pytest.mark.parametrize(
    ("env", "weight"),
    [("gymnasium:FrozenLake-v1", 0.03), ("gymnasium:Blackjack-v1", 0.03), ("CartPole-v1", 0.01), ("Pendulum-v1", 0)],
)
def test_the_default_entropy_weight_follows_the_spaces(minimal, env, weight):
    run("train", minimal, f"env.id={env}", "eval.episodes=0", "--out", "run")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["algorithm"]["entropy_weight"] == weight


def test_a_longer_run_keeps_the_defaults_that_followed_from_the_shorter(minimal):
    run("train", minimal, "eval.episodes=0", "--out", "run")
    before = yaml.safe_load(Path("run/config.yaml").read_text())
    run("train", minimal, "total_steps=1e7", "stop.after_steps=1", "--resume", "--out", "run", "--ranks", 2, status=75)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["algorithm"] == before["algorithm"]


@pytest.mark.parametrize("name", ["ppo", "a2c", "her", "d4pg", "r2d2", "ppo-board"])
def test_a_run_of_the_first_release_resumes_as_it_was_trained(name):
    shutil.copytree(FIRST_RELEASE / name, "run", symlinks=True)
    before, settings = policy_of(LATEST), yaml.safe_load(Path("run/config.yaml").read_text())
    run("train", bare_config("run"), "--resume", "--out", "run")
    after = policy_of(LATEST)
    assert {field: after[field] for field in ("layers", "unseen")} == {
        field: before[field] for field in ("layers", "unseen")
    }
    assert after["scale_actions"] is False
    assert after["images"] == ({"obs": {"channels_first": False, "pixel_max": 255}} if name == "ppo-board" else {})
    assert settings["algorithm"].items() <= yaml.safe_load(Path("run/config.yaml").read_text())["algorithm"].items()


def test_a_new_run_takes_the_scaling_of_the_policy_that_it_starts_from():
    network = yaml.safe_load((FIRST_RELEASE / "ppo/config.yaml").read_text())["network"]
    network["init_from"] = str(FIRST_RELEASE / "ppo")
    job = [bare_config(FIRST_RELEASE / "ppo"), f"network={json.dumps(network)}", "algorithm.learning_rate=0"]
    assert "in [-2, 2], not scaled" in run("train", *job, "--out", "run").stderr
    assert "algorithm.scale_actions=false" in run("train", *job, "algorithm.scale_actions=true", status=2).stderr


def test_a_resume_refuses_other_inputs():
    shutil.copytree(FIRST_RELEASE / "ppo-board", "run", symlinks=True)
    changed = ["network={inputs: {obs: vector}, filters: [], kernels: [], strides: []}"]
    message = run("train", "run/config.yaml", *changed, "--resume", status=2).stderr
    assert 'network.inputs from {"obs": "image_channels_last"} to {"obs": "vector"}' in message


def test_a_board_of_the_first_release_is_exported_as_it_was_trained():
    run("convert", FIRST_RELEASE / "ppo-board", "policy.onnx")
    recorded = json.loads((FIRST_RELEASE / "ppo-board/values.json").read_text())
    values = session_of("policy.onnx").run(["value"], {"obs": np.array(recorded["observations"], np.uint8)})[0]
    np.testing.assert_allclose(values, recorded["values"], rtol=1e-5)


def test_a_run_with_no_update_says_so():
    result = run("train", CONFIGS / "d4pg/pendulum.yaml", "total_steps=400", "eval.episodes=0", "--out", "run")
    assert "with no update, so nothing was learned" in result.stdout
    assert "replay.warmup is 1000" in result.stdout
    assert "Trained" not in result.stdout
