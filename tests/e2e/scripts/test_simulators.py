"""Which Python packages ./run train sets up for a config."""

import os
import re
import shutil

import pytest
import yaml
from harness import LOCKSTEP

MUJOCO = ["gymnasium", "mujoco", "imageio"]


@pytest.fixture(autouse=True)
def program(fake_machine):
    """The real one reads the config, and nothing trains."""
    body = f'[[ $2 != --print-env-id ]] || exec "{LOCKSTEP}" "$@"; echo "${{LOCKSTEP_PYTHON:-}}"'
    fake_machine.fake("lockstep", body, fake_machine.state)


def train(machine, config, *words, **variables):
    """The packages installed, and the LOCKSTEP_PYTHON that training got."""
    (machine.folder / "a.yaml").write_text(config)
    result = machine.run("train", "--out", "b.yaml", "a.yaml", *words, **variables)
    assert result.returncode == 0, result.stderr
    installs = [call[call.index("--constraint") + 2 :] for call in machine.calls("python") if "pip" in call]
    return [name for names in installs for name in names], result.stdout.strip()


@pytest.mark.parametrize(
    ("config", "words", "packages"),
    [
        ('env: {id: "gymnasium:Hopper-v5", options: {id: 2}}', [], MUJOCO),
        ("env: {options: {id: 3}, id: gymnasium:Hopper-v5}", [], MUJOCO),
        ("eval: {env: {id: ale:pong}}\nenv:\n  id:\n    gymnasium:Hopper-v5", [], MUJOCO),
        ("base: &base {id: &name gymnasium:Hopper-v5}\nenv: {<<: *base}", [], MUJOCO),
        ("env: {id: gymnasium:Hopper-v5}", ["env={options: {id: 3}}", "--resume"], MUJOCO),
        ("env:\n  id: ale:pong  # or id: envpool:Pong-v5", [], ["gymnasium", "ale-py"]),
        ("env.id: 'envpool:WalkerWalk-v1'", [], ["gymnasium", "envpool"]),
        ('{"env": {"id": "gymnasium:gymnasium_robotics:FetchPush-v4"}}', [], [*MUJOCO, "gymnasium-robotics"]),
        ("env.id: gymnasium:minigrid:MiniGrid-Empty-5x5-v0", [], ["gymnasium", "minigrid"]),
        ("env: {id: CartPole-v1}", ["env={count: 2, id: pysc2:MoveToBeacon}"], ["gymnasium", "pysc2"]),
        ("env: {id: ale:pong}", ["env.id=gymnasium:Ant-v5", "env.options.id=3", "--ranks", "2"], MUJOCO),
        ("env: {id: ale:pong}", ["env.id=CartPole-v1"], []),
        ("env: {id: gymnasium:mine:Thing-v0}", [], []),
    ],
)
def test_the_id_decides(fake_machine, checkout, config, words, packages):
    python = str(fake_machine.checkout / ".deps/venv/bin/python") if packages else ""
    assert train(fake_machine, config, *words) == (packages, python)
    assert train(fake_machine, config, *words) == ([], python)
    assert set(packages) <= set(re.findall(r"^([\w-]+)==", (checkout / "tests/requirements.txt").read_text(), re.M))


def test_every_shipped_python_config_gets_its_simulator(fake_machine, checkout):
    texts = [path.read_text() for path in checkout.glob("configs/*/*.yaml")]
    in_python = [text for text in texts if ":" in yaml.safe_load(text)["env"]["id"]]
    assert in_python
    assert all(train(fake_machine, text)[1] for text in in_python)


def test_gymnasium_is_installed_for_other_ids_only_if_python_lacks_it(fake_machine):
    assert train(fake_machine, "env.id: gymnasium:CartPole-v1", FAKE_GYMNASIUM_STATUS="1")[0] == ["gymnasium"]


def test_the_users_python_is_left_alone(fake_machine):
    assert train(fake_machine, "env.id: ale:pong", LOCKSTEP_PYTHON="/my/python") == ([], "/my/python")


def test_a_failed_installation_does_not_train_and_is_tried_again(fake_machine):
    (fake_machine.folder / "a.yaml").write_text("env.id: ale:pong")
    assert fake_machine.run("train", "a.yaml", FAKE_PIP_STATUS="1").returncode == 1
    assert fake_machine.calls("lockstep") == [["train", "--print-env-id", "a.yaml"]]
    assert train(fake_machine, "env.id: ale:pong")[0]


@pytest.mark.parametrize("config", ["env: {id: ale:pong", "total_steps: 1"])
def test_a_bad_config_is_left_for_training_to_report(fake_machine, config):
    assert train(fake_machine, config) == ([], "")


def test_a_config_in_a_pipe_is_left_unread(fake_machine):
    os.mkfifo(fake_machine.folder / "pipe.yaml")  # with no writer, so that reading it would hang
    assert fake_machine.run("train", "pipe.yaml").returncode == 0
    assert fake_machine.calls("lockstep")[-1] == ["train", "pipe.yaml", "--ranks", "auto"]


def test_a_linked_virtual_environment_is_kept(fake_machine):
    train(fake_machine, "env.id: ale:pong")
    first = fake_machine.checkout
    fake_machine.checkout = shutil.copytree(
        first, fake_machine.folder / "second", ignore=shutil.ignore_patterns("venv")
    )
    (fake_machine.checkout / ".deps/venv").symlink_to(first / ".deps/venv")
    train(fake_machine, "env.id: ale:pong")
    assert not [call for call in fake_machine.calls("python3") if "--clear" in call]
