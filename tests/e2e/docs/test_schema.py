"""docs/config.schema.json, with which editors check configs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness import CONFIGS, LOCKSTEP, MINIMAL, ROOT, run
from jsonschema import Draft7Validator

SCHEMA_FILE = ROOT / "docs/config.schema.json"
SCHEMA = json.loads(SCHEMA_FILE.read_text(encoding="utf-8"))
PAGES = ["config", "algorithms", "on-policy", "off-policy", "networks", "inputs", "hanabi", "agents"]


class EditorLoader(yaml.SafeLoader):
    """Reads YAML 1.2, as editors do: 1e6 is a number, and 1_000 and yes are text. To PyYAML it is the reverse."""


def construct_scalar(loader, node):
    if node.style is None and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", node.value):
        return float(node.value)
    return {"true": True, "false": False}.get(node.value.lower(), node.value) if node.style is None else node.value


for tag in ("str", "int", "float", "bool"):
    EditorLoader.add_constructor(f"tag:yaml.org,2002:{tag}", construct_scalar)


def problems(text, loaders=(yaml.SafeLoader, EditorLoader)):
    validator = Draft7Validator(SCHEMA)
    errors = (error for loader in loaders for error in validator.iter_errors(yaml.load(text, loader)))
    return [f"{error.json_path}: {error.message}" for error in errors]


def config_with(line):
    """The line may open any section, since the required keys have dots."""
    text = f"total_steps: 2048\nenv.id: Hanabi-Small-v0\nalgorithm.name: ppo\n{line}\n"
    Path("config.yaml").write_text(text)
    return text


def test_the_committed_schema_is_what_the_script_writes():
    subprocess.run([sys.executable, ROOT / "scripts/config_schema.py", "--program", LOCKSTEP, "--out", "s"], check=True)
    assert Path("s").read_bytes() == SCHEMA_FILE.read_bytes(), "run scripts/config_schema.py, and commit the schema"


def test_it_is_a_schema_that_describes_every_key():
    Draft7Validator.check_schema(SCHEMA)
    keys = {key: schema for key, schema in SCHEMA["definitions"].items() if "anyOf" in schema}
    assert len(keys) > 150
    for key, schema in keys.items():
        assert re.fullmatch(r"(?s).{20,}\n\n(Default.*: .+|Required\.)", schema["description"]), key
        assert "](" not in schema["description"], key
        if "default" in schema:
            assert problems(json.dumps({key: schema["default"]})) == []


def test_shipped_configs_and_examples_are_valid():
    paths = [*CONFIGS.glob("*/*.yaml"), *(ROOT / "examples").rglob("*.yaml")]
    assert len(paths) > 50
    assert {path: found for path in paths if (found := problems(path.read_text()))} == {}


@pytest.mark.parametrize("page", PAGES)
def test_the_references_examples_are_valid(page):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / f"docs/reference/{page}.md").read_text())
    assert blocks
    assert {block: found for block in blocks if (found := problems(block))} == {}


@pytest.mark.parametrize(
    "overrides",
    [
        ["algorithm.name=mappo", "env.id=Hanabi-Small-v0", "self_play.pool=2", "agents.teams=separate"],
        ["algorithm.name=sac", "env.id=Pendulum-v1", "replay.compress=true", "memory.host_limit=8GiB"],
        ["algorithm.name=r2d2", "checkpoint.every_time=1.5h", "actors.overlap=false"],
        ["env.id=gymnasium:CartPole-v1", "env.count=1", "env.wrappers=[FlattenObservation]"],
    ],
    ids=lambda overrides: overrides[0],
)
def test_a_run_folders_config_is_valid(minimal, overrides):
    python = {"LOCKSTEP_PYTHON": sys.executable}
    run("train", minimal, *overrides, "stop.after_steps=1", "--out", "run", status=75, env=python)
    assert problems(Path("run/config.yaml").read_text()) == []


@pytest.mark.parametrize(
    "line",
    [
        "algorithm: {learning_rate: 2e-3, rollout_steps: 1_024, epochs: 1e1, gamma: '0.9', gae_lambda: .5}",
        "algorithm: {clip_value: yes, normalize_rewards: Off, target_kl: ~, learning_rate_schedule: Linear}",
        "seed: 9007199254740992",
        "memory: {host_limit: 8GiB, micro_batch: AUTO}",
        "memory: {host_limit: 32 GB, micro_batch: null}",
        "stop: {after_time: 1.5h, stall_timeout: 600, at_return: -1e2}",
        "device: {memory_fraction: [0.5], graphs: false, threads: auto}",
        "actors: {overlap: false}",
        "network: {hidden: [1e2, 1_0], value_hidden: null, policy_inputs: obs, inputs: null}",
        "network.inputs.obs: vector",
        "env: {options.players: 3}",
        "env.options.players: 3",
        "eval: {env.options.other_play: true, opponent: random}",
        "agents: {groups: separate, teams: {a: player_0, b: ['*_1']}}",
        "agents.groups.all: '*'",
        "report:\ncheckpoint: {}",
        "shared: &shared {gamma: 0.9}\nalgorithm: {<<: *shared}",
        "period: &period 1000\neval.every_steps: *period",
        "envs: &envs 4\nenv.count: *envs",
    ],
)
def test_what_the_program_accepts_is_valid(line):
    assert problems(config_with(line)) == []
    run("plan", "config.yaml", "--nodes", 1)


@pytest.mark.parametrize(
    "line",
    [
        "algorithm: {gama: 0.9}",
        "algorithm.gama: 0.9",
        "netwrok: {hidden: [8]}",
        "totalsteps: 5",
        "network: {activation: sigmoid}",
        "device.kind: gpu",
        "agents: {groups: each}",
        "algorithm: {gamma: 1.5}",
        "algorithm: {clip_range: 0}",
        "algorithm: {epochs: 2.5}",
        "algorithm: {epochs: null}",
        "algorithm: {clip_value: maybe}",
        "algorithm:\n  gamma: 0,99",
        "network: {hidden: 64}",
        "network: {hidden: [64, 0]}",
        "memory: {host_limit: plenty}",
        "device: cuda",
    ],
)
def test_a_mistake_is_flagged_as_the_program_refuses_it(line):
    text = config_with(line)
    assert problems(text, [yaml.SafeLoader])
    assert problems(text, [EditorLoader])
    run("plan", "config.yaml", "--nodes", 1, status=2)


@pytest.mark.parametrize(("right", "wrong"), [("ppo", "trpo"), ("CartPole-v1", "Hopper-v5")])
def test_an_unknown_algorithm_or_task_is_flagged(right, wrong):
    assert problems(MINIMAL) == []
    assert problems(MINIMAL.replace(right, wrong))
