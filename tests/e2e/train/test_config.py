import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from harness import CONFIGS, MINIMAL, ROOT, plan, run

PAGES = ["config.md", "algorithms.md", "networks.md", "on-policy.md", "off-policy.md", "inputs.md", "agents.md"]
PAGES += ["python-environments.md"]
YAML_BLOCK = r"(?s)```yaml\n(.*?)```"
PYTHON = {"LOCKSTEP_PYTHON": sys.executable}


def resolve(content, *overrides):
    Path("my config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    run("train", "my config.yaml", *overrides, "stop.after_steps=1", "--out", "run", status=75, env=PYTHON)
    return yaml.safe_load(Path("run/config.yaml").read_text())


def refusal(content, *overrides, **options):
    Path("bad.yaml").write_text(content)
    message = run("train", "bad.yaml", *overrides, "--out", "run", status=2, **options).stderr
    assert not Path("run").exists()
    return message


def with_algorithm(*lines):
    """The lines start on line 5."""
    return "total_steps: 1e6\nenv: {id: CartPole-v1}\nalgorithm:\n  name: ppo\n" + "".join(f"  {x}\n" for x in lines)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (with_algorithm("gama: 0.9"), r"bad.yaml:5: algorithm.gama: unknown key.* algorithm.gamma"),
        (MINIMAL + "gamma: 0.9\n", r"bad.yaml:4: gamma: unknown key.* algorithm.gamma"),
        (MINIMAL.replace("total_steps", "totalsteps"), r"bad.yaml:3: totalsteps: unknown key.* total_steps"),
        (with_algorithm("gamma: 0.9", "gamma: 0.8"), r"bad.yaml:6: algorithm.gamma: duplicate key.* line 5"),
        (MINIMAL + "algorithm.name: ppo\n", r"bad.yaml:4: algorithm.name: duplicate key.* line 2"),
        (with_algorithm("gamma: 1.5"), r"bad.yaml:5: algorithm.gamma: expected a number from 0 to 1, found '1.5'"),
        (with_algorithm("epochs: 0"), r"bad.yaml:5: algorithm.epochs: expected a whole number from 1"),
        (with_algorithm("epochs: 2.5"), r"bad.yaml:5: algorithm.epochs: expected a whole number"),
        (with_algorithm("epochs: [4]"), r"bad.yaml:5: algorithm.epochs: expected a whole number"),
        (with_algorithm("epochs:"), r"bad.yaml:5: algorithm.epochs: expected a whole number.*'null'"),
        (with_algorithm("epochs: {a: 1}"), r"bad.yaml:5: algorithm.epochs: takes a value"),
        (with_algorithm("gamma: .nan"), r"bad.yaml:5: algorithm.gamma: expected a number"),
        (with_algorithm("gamma: 0,99"), r"bad.yaml:5: algorithm.gamma: .*'0,99'.* comma"),
        (MINIMAL.replace("ppo", "ppo, gamma: 0,99"), r"bad.yaml:2: algorithm.gamma: '0,99' has a comma"),
        (with_algorithm("clip_value: maybe"), r"bad.yaml:5: algorithm.clip_value: expected true or false"),
        (
            with_algorithm("minibatches: 5", "rollout_steps: 128"),
            r"bad.yaml:5: algorithm.minibatches: .*algorithm.rollout_steps=130",
        ),
        (with_algorithm("batch_size: 64"), r"bad.yaml:5: algorithm.batch_size: does not apply to ppo"),
        (with_algorithm("initial_log_std: 0"), r"bad.yaml:5: algorithm.initial_log_std: applies to continuous"),
        (with_algorithm("desired_kl: 0.01"), r"bad.yaml:5: algorithm.desired_kl: .*learning_rate_schedule=adaptive"),
        (with_algorithm("clip_range_final: 0.1", "clip_range_schedule: constant"), r":5: .*needs .*_schedule=linear"),
        (MINIMAL + "network: {policy_inputs: [ob]}\n", r"bad.yaml:4: network.policy_inputs: .* 'ob' .* there are obs"),
        (MINIMAL + "network: {value_inputs: []}\n", r"bad.yaml:4: network.value_inputs: names no entry"),
        (MINIMAL + "network: {shared: true, value_hidden: [8]}\n", r"network.shared: .*network.value_hidden"),
        (MINIMAL + "stop: {at_return: 1}\neval: {episodes: 0}\n", r"bad.yaml:4: stop.at_return: needs evaluations"),
        (MINIMAL.replace("v1", "v1, metrics: [x]"), r"bad.yaml:1: env.metrics: applies only to Python"),
        (MINIMAL + "replay: {capacity: 1e6}\n", r"bad.yaml:4: replay.capacity: does not apply to ppo"),
        (MINIMAL + "device: {kind: cpu, memory_fraction: 0.5}\n", r"bad.yaml:4: device.memory_fraction: does not"),
        (MINIMAL + "memory: {host_limit: 32}\n", r"bad.yaml:4: memory.host_limit: expected a size"),
        (MINIMAL + "network: {hidden: 64}\n", r"bad.yaml:4: network.hidden: expected a list"),
        (MINIMAL + "network: {hidden: [64, 0]}\n", r"bad.yaml:4: network.hidden: expected each item"),
        (MINIMAL + "device: cuda\n", r"bad.yaml:4: device: is a section .*device.kind"),
        (MINIMAL.replace("-v1", "-v0"), r"bad.yaml:1: env.id: .*nearest: CartPole-v1"),
        (MINIMAL.replace("v1", "v1, options: {g: 9}"), r"bad.yaml:1: env.options.g: unknown key"),
        ("seed: 1\n", r"total_steps: is required(.|\n)*env.id: is required(.|\n)*algorithm.name: is required"),
        (MINIMAL + "eval:\n\tepisodes: 3\n", r"bad.yaml:5: not valid YAML: indent with spaces"),
        (MINIMAL + "seed:\u00a01\nnetwork: {}\n", r"bad.yaml:4: not valid YAML: .*no-break space"),
        ("```yaml\n" + MINIMAL + "```\n", r"bad.yaml:1: not valid YAML: .*```yaml"),
        (MINIMAL + "---\nseed: 2\n", r"bad.yaml:5: a second YAML document"),
        (MINIMAL + "a: &a [*a]\n", r"bad.yaml:4: an alias refers to a value that contains it"),
        (MINIMAL + '"\\e[2J": 1\n', r"\\x1b\[2J: unknown key"),
        ("", r"a config is a YAML mapping"),
        (",", r"bad.yaml"),
    ],
)
def test_mistakes_are_named(content, expected):
    assert re.search(expected, refusal(content))


@pytest.mark.parametrize(
    ("algorithm", "written", "advice"),
    [
        ("ppo", "algorithm.n_steps=2048", "algorithm.rollout_steps=2048"),
        ("sac", "algorithm.n_steps=3", "algorithm.n_step=3"),
        ("ppo", "ent_coef=0.01", "algorithm.entropy_weight=0.01"),
        ("sac", "algorithm.ent_coef=0.2", "algorithm.temperature=0.2, with algorithm.temperature_learning_rate=0"),
        ("sac", "algorithm.ent_coef=auto", "algorithm.temperature, with"),
        ("ppo", "algorithm.vf_coef=0.25", "algorithm.value_weight=0.5 (twice as much"),
        ("td3", "algorithm.tau=0.01", "algorithm.target_rate=0.01"),
        ("td3", "buffer-size=1e5", "replay.capacity=1e5"),
        ("ppo", "algorithm.buffer_size=1e5", "replay.capacity does not apply here"),
        ("ppo", "policy_kwargs={net_arch: {pi: [8]}}", "network.hidden for the list of pi"),
        ("sac", "network.net_arch=[8, 8]", "network.hidden"),
        ("dqn", "algorithm.target_update_interval=10", "algorithm.target_every, in updates"),
        ("pqn", "algorithm.end_e=0.1", "algorithm.epsilon_final=0.1"),
    ],
)
def test_another_trainers_key_is_translated(algorithm, written, advice):
    env = "CartPole-v1" if algorithm.endswith("qn") else "Pendulum-v1"
    job = [f"algorithm.name={algorithm}", f"env.id={env}", "total_steps=1e5"]
    message = refusal(MINIMAL, *job, written)
    assert advice in message
    assert re.search("is a key of (Stable-Baselines3|CleanRL)", message)
    if "=" in advice:
        resolve(MINIMAL, *job, *re.findall(r"\S+=[\w.]+", advice))


def test_every_translation_names_a_key_of_the_manual():
    keys = set(
        re.findall(r"\b(?:algorithm|network|replay|env)\.[a-z_]+", (ROOT / "src/config/foreign_keys.cpp").read_text())
    )
    manual = "".join(map(manual_page, PAGES))
    assert len(keys) > 30
    assert {key for key in keys if f"| `{key}` |" not in manual} == set()


def test_mistakes_on_the_command_line():
    assert "command line: algorithm.gamma: expected" in refusal(MINIMAL, "algorithm.gamma=2")
    assert "'seed' is not KEY=VALUE" in refusal(MINIMAL, "seed")
    assert "--frobnicate" in refusal(MINIMAL, "--frobnicate")
    assert "env.count=3" in refusal(MINIMAL, "env.count=2", ranks=3)
    assert "No such file" in run("train", "missing.yaml", status=2).stderr
    assert "Is a directory" in run("train", ".", status=2).stderr


@pytest.mark.parametrize("overrides", [["algorithm.gamma=2"], ["--frobnicate"]])
def test_a_job_reports_a_mistake_once(overrides):
    assert refusal(MINIMAL, *overrides, ranks=4).count("error:") == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (MINIMAL + "#" * 2**20, "larger than 1 MiB"),
        (MINIMAL + "a: " + "[" * 32 + "]" * 32, "nested more than 32 deep"),
        (MINIMAL + "a: " + "[" * 1_000_000, "nested more than 32 deep"),
        (MINIMAL + "a:\n" + "- " * 400_000, "nested more than 32 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(99)), "nested more than 32 deep"),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20)), "aliases expanded"),
    ],
    ids=["size", "depth", "brackets", "dashes", "depth through aliases", "billion laughs"],
)
def test_input_past_the_limits_is_refused(content, expected):
    assert expected in refusal(content)


def test_an_endless_file_is_refused():
    assert "larger than 1 MiB" in run("train", "/dev/zero", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(encoding, newline):
    text = with_algorithm("learning_rate: 1e-4  # café", "rollout_steps: 1_024") + "memory: {host_limit: 32 GB}\n"
    config = resolve(text.replace("\n", newline).encode(encoding))
    assert config["total_steps"] == 1_000_000
    assert (config["algorithm"]["learning_rate"], config["algorithm"]["rollout_steps"]) == (1e-4, 1024)


def test_anchors_and_merge_keys():
    config = resolve(
        "shared: &shared {name: ppo, gamma: 0.5, epochs: 3}\n"
        "total_steps: 1e5\nenv: {id: CartPole-v1}\n"
        "algorithm: {<<: *shared, epochs: 2}\n"
        "eval: {every_steps: &period 7000}\ncheckpoint: {every_steps: *period}\n"
    )
    assert (config["algorithm"]["gamma"], config["algorithm"]["epochs"]) == (0.5, 2)
    assert config["checkpoint"]["every_steps"] == 7000


def test_overrides_and_the_resolved_config_reads_back():
    config = resolve(MINIMAL, "network.hidden=[8, 4]", "seed=5", "seed=6", "algorithm={epochs: 1}", "eval.episodes=1e1")
    assert (config["network"]["hidden"], config["seed"], config["algorithm"]["epochs"]) == ([8, 4], 6, 1)
    run("train", "run/config.yaml", "--out", "again", status=75)
    assert Path("again/config.yaml").read_text() == Path("run/config.yaml").read_text()


def test_sizes_mean_what_they_say(minimal):
    for text, size in [("32GiB", 32 * 2**30), ("32 GB", 32 * 10**9)]:
        assert plan(minimal, f"memory.host_limit={text}", "--nodes", 1)["nodes"][0]["host_limit_bytes"] == size


def flattened(mapping, prefix=""):
    for name, value in mapping.items():
        is_section = isinstance(value, dict) and value and prefix + name != "env.options"
        yield from flattened(value, f"{prefix}{name}.") if is_section else [(prefix + name, value)]


def settings_of(algorithm, *overrides):
    shutil.rmtree("run", ignore_errors=True)
    job = [f"env.id={ENVIRONMENTS[algorithm]}", f"algorithm.name={algorithm}", *overrides]
    return dict(flattened(resolve(MINIMAL, *job)))


def manual_page(page):
    return (ROOT / "docs/reference" / page).read_text()


def tables(page, first_heading):
    """Each row of the page's tables that start with this heading, as its first cell and the others by heading."""
    for table in re.findall(
        rf"^\| {re.escape(first_heading)} \|.*\n\|-.*\n(?:\|.*\n)+", manual_page(page), re.MULTILINE
    ):
        headings, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
        for first, *cells in rows:
            yield first.strip("`"), dict(zip(headings[1:], cells, strict=True))


def documented(algorithm):
    """Keys and defaults. A table has a column of them, or one for each algorithm with a dash where none applies."""
    return [
        (key, cell)
        for page in PAGES
        for key, cells in tables(page, "Key")
        for heading, cell in cells.items()
        if (heading == "Default" or f"`{algorithm}`" in heading) and cell != "-"
    ]


def assert_defaults(algorithm, config, keys):
    """A cell that starts with a value in backticks gives the default. Exceptions may follow a semicolon."""
    for key, cell in documented(algorithm):
        if key in keys and (default := re.fullmatch("`([^`]*)`(;.*)?", cell)):
            assert yaml.safe_load(default[1]) == config[key], key


ENVIRONMENTS = {
    **dict.fromkeys(["ppo", "mappo", "a2c", "d4pg", "sac", "td3", "ddpg"], "Pendulum-v1"),
    **dict.fromkeys(["dqn", "pqn", "r2d2"], "CartPole-v1"),
    "her": "BitFlip-v0",
}
WITH_GROUPS = ["ppo", "mappo", "a2c"]
WITH_REPLAY = ["sac", "td3", "ddpg", "dqn", "her", "d4pg", "r2d2"]
ACTOR_CRITICS_WITH_REPLAY = ["sac", "td3", "ddpg", "her", "d4pg"]
BRIEF_ROLLOUT = ["env.count=1", "algorithm.rollout_steps=4", "eval.episodes=0"]
AGENT_KEYS = ["agents.teams", "agents.ids", "eval.opponent"]
IMAGE_KEYS = ["network.filters", "network.kernels", "network.strides", "network.convolution_norm"]
PYTHON_KEYS = [key for key, cells in tables("python-environments.md", "Key") if "Default" in cells]
PYTHON_KEYS = [key for key in PYTHON_KEYS if key not in ("env.options", "env.api")]
# Keys that a config has only in some case: the algorithms, the overrides that make the case, and the keys.
CASES = {
    "adaptive": (["ppo", "mappo"], ["algorithm.learning_rate_schedule=adaptive"], ["algorithm.desired_kl"]),
    "atoms": (["sac", "td3", "ddpg"], ["algorithm.atoms=5"], ["algorithm.value_min", "algorithm.value_max"]),
    "bounds": (ACTOR_CRITICS_WITH_REPLAY, ["algorithm={action_bounds: null, updates: 1}"], ["algorithm.action_bounds"]),
    "compression": (WITH_REPLAY, ["replay.compress=true", "algorithm.updates=1"], ["replay.compressed_bytes"]),
    "labels": (["r2d2"], ["env={id: Hanabi-Small-v0, options: {labels: true}}"], ["algorithm.label_weight"]),
    "groups": (["ppo", "a2c"], ["env.id=Hanabi-Small-v0"], ["agents.groups", "self_play.pool", *AGENT_KEYS]),
    "self-play": (
        WITH_GROUPS,
        ["env.id=Hanabi-Small-v0", "self_play.pool=2"],
        ["self_play.every_steps", "self_play.latest_share"],
    ),
    "pettingzoo": (["r2d2"], ["env.id=pettingzoo:classic.tictactoe_v3", *BRIEF_ROLLOUT], [*AGENT_KEYS, "env.api"]),
    "images": (["ppo", "pqn"], ["env.id=python:screen.py:Screen", *BRIEF_ROLLOUT], [*IMAGE_KEYS, *PYTHON_KEYS]),
}
# The same code reads these for every algorithm, and starting Python for each would be slow.
KEYS_OF_CASES_FOR_ALL = {*IMAGE_KEYS, *PYTHON_KEYS, "env.api"}
SCREEN = """
import gymnasium
import numpy as np

class Screen(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (36, 36), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros((36, 36), np.uint8), {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}
"""


def keys_of_cases(algorithm):
    return KEYS_OF_CASES_FOR_ALL.union(*(keys for algorithms, _, keys in CASES.values() if algorithm in algorithms))


def test_the_manual_lists_every_algorithm():
    names = re.search(r"one of (.*) \(nearest", refusal(MINIMAL, "algorithm.name=x"))[1].split(", ")
    listed = re.findall(r"`(\w+)`", " ".join(name for name, _ in tables("algorithms.md", "`algorithm.name`")))
    assert sorted(names) == sorted(ENVIRONMENTS) == sorted(listed)


@pytest.mark.parametrize("algorithm", ENVIRONMENTS)
def test_the_manual_lists_every_key_with_its_default(algorithm):
    config = settings_of(algorithm)
    assert {key for key, _ in documented(algorithm)} - keys_of_cases(algorithm) == config.keys()
    assert_defaults(algorithm, config, config.keys() - {"stop.after_steps", "env.options"})


@pytest.mark.parametrize(("case", "algorithm"), [(case, name) for case in CASES for name in CASES[case][0]])
def test_the_manual_lists_the_keys_of_special_cases(case, algorithm):
    _, overrides, keys = CASES[case]
    Path("screen.py").write_text(SCREEN)
    config = settings_of(algorithm, *overrides)
    assert set(keys) <= config.keys() <= {key for key, _ in documented(algorithm)}
    assert_defaults(algorithm, config, keys)


def test_the_defaults_that_the_manual_gives_as_formulas():
    config = settings_of("ppo", "env.id=Hanabi-Small-v0", "total_steps=6000", "self_play.pool=5")
    assert config["self_play.every_steps"] == 6000 / (2 * 5)
    assert settings_of("dqn", "replay.compress=true")["replay.compressed_bytes"] == 4 * 4 / 8


def test_the_manual_lists_every_built_in_task_with_its_options():
    hanabi = {name: yaml.safe_load(cells["Default"].strip("`")) for name, cells in tables("hanabi.md", "`env.options`")}
    tasks = {}
    for names, cells in tables("config.md", "`env.id`"):
        options = yaml.safe_load("\n".join(re.findall("`([^`]*)`", *cells.values())))
        tasks |= dict.fromkeys(names.split("`, `"), options or hanabi)
    assert sorted(tasks) == re.search(r"one of (.*) \(nearest", refusal(MINIMAL, "env.id=x"))[1].split(", ")
    for task, options in tasks.items():
        assert settings_of("a2c", f"env.id={task}")["env.options"] == options, task


def test_the_manuals_whole_configs_are_valid():
    """Those of Python environments take seconds to plan, and are left to the schema's tests."""
    blocks = [block for page in [*PAGES[:-1], "hanabi.md"] for block in re.findall(YAML_BLOCK, manual_page(page))]
    whole = [block for block in blocks if "total_steps:" in block and ":" not in yaml.safe_load(block)["env"]["id"]]
    assert len(whole) > 10
    for block in whole:
        Path("example.yaml").write_text(block)
        assert plan("example.yaml", "--nodes", 1)["fits"]


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_shipped_configs_are_valid(config):
    assert plan(config, "--nodes", 1, env=PYTHON)["fits"]
