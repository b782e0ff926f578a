"""What people get wrong at first with several agents."""

from pathlib import Path

import pytest
from python_harness import run

CLASSES = """
import gymnasium, pettingzoo

class Fine(pettingzoo.ParallelEnv):
    possible_agents = agents = ["a", "b"]
    def observation_space(self, agent): return gymnasium.spaces.Discrete(2)
    def action_space(self, agent): return gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None): return {"a": 0, "b": 0}, {}
    def step(self, actions): return {"a": 0, "b": 0}, {"a": 1, "b": 1}, {}, {}, {}

class OneReward(Fine):
    def step(self, actions): return {"a": 0, "b": 0}, 1.0, {}, {}, {}

class FourValues(Fine):
    def step(self, actions): return super().step(actions)[:4]

class OneSpace(Fine):
    observation_space = gymnasium.spaces.Discrete(2)
"""
MISTAKES = {
    "env.id=python:mine.py:OneReward": "step() must return five dicts by agent",
    "env.id=python:mine.py:FourValues": "step() must return five dicts by agent",
    "env.id=python:mine.py:OneSpace": "must be methods",
    "env.id=pettingzoo:simple_tag_v3": "has no module simple_tag_v3; install it there, or give the whole name",
    "env.wrappers=[FrameStackObservation]": "name a wrapper of PettingZoo environments",
    "algorithm.name=ippo": "use ppo, which is IPPO",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(minimal, mistake):
    Path("mine.py").write_text(CLASSES)
    status = 1 if "step()" in MISTAKES[mistake] else 2  # a fault of a job that has started
    said = run("train", minimal, "env={id: 'python:mine.py:Fine', count: 1}", mistake, status=status).stderr
    assert MISTAKES[mistake] in said
    assert "Traceback" not in said


def test_an_id_is_checked_with_keys_of_the_environment_alone():
    assert "check a config instead" in run("check", "CartPole-v1", "agents.ids=true", status=2).stderr
