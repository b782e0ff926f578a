"""PettingZoo's environments and a user's own, through the command and through Python."""

import json

import lockstep
import numpy as np
import pytest
from agent_toys import AGENTS, JOINS, LENGTH, InTurns, reward_of
from harness import CARTPOLE, CONFIGS, LOCKSTEP, assert_same_bits, final_state, metrics
from mpe2 import simple_speaker_listener_v4
from pettingzoo.classic.tictactoe import tictactoe
from PIL import Image
from python_harness import QUICK, run, variables


@pytest.fixture(autouse=True)
def with_the_package(monkeypatch):
    monkeypatch.setenv("LOCKSTEP_PROGRAM", str(LOCKSTEP))
    monkeypatch.setenv("PYTHONPATH", variables()["PYTHONPATH"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def toy(name, *overrides):
    return [CARTPOLE, *QUICK, f"env.id=python:agent_toys:{name}", *overrides]


@pytest.mark.parametrize(("task", "network"), [("CartPole-v1", "lstm: [4]"), ("Pendulum-v1", "shared: false")])
def test_one_agent_gives_the_bits_of_gymnasium(task, network):
    common = [CARTPOLE, *QUICK, f"network={{{network}}}", "algorithm={epochs: 2, minibatches: 2}"]
    run("train", *common, f"env={{id: 'gymnasium:{task}', options: {{max_episode_steps: 13}}}}", "--out", "gymnasium")
    alone = f"env={{id: 'python:agent_toys:Alone', options: {{task: {task}, steps: 13}}}}"
    run("train", *common, alone, "--out", "plain")
    run("train", *common, alone, "agents.groups=separate", "--out", "group")  # by the path of several agents

    def learned(folder):
        kept = ("parameters/", "optimizer/", "normalizers/")
        return {name: array for name, array in final_state(folder).items() if name.startswith(kept)}

    assert_same_bits(learned("gymnasium"), learned("plain"))
    assert_same_bits(learned("gymnasium"), learned("group"))


@pytest.mark.parametrize("task", ["Together", "InTurns"])
def test_returns_are_each_agents_own(task):
    last_steps = {"ann": LENGTH, "bob": 9, "cat": LENGTH}
    returns = {
        name: sum(reward_of(name, t) for t in range(max(JOINS[name] - 1, 0), last_steps[name])) for name in AGENTS
    }
    run("train", *toy(task, "agents.groups={early: ['[ab]*'], late: cat}", "eval.every_steps=1e6"), "--out", "run")
    last = metrics("run")[-1]
    for field in ("episode_return", "eval_return"):
        assert last[field] == pytest.approx(np.mean(list(returns.values())))
        assert last[f"group/early/{field}"] == (returns["ann"] + returns["bob"]) / 2
        assert last[f"group/late/{field}"] == returns["cat"]


def test_agents_may_differ_in_every_way_and_one_may_never_come():
    job = toy("Unalike", "algorithm.name=mappo", "env.options.max_episode_steps=5", "network.filters=[4,4,4]")
    job += ["total_steps=96", "algorithm.rollout_steps=8", "eval.every_steps=1e6"]
    shown = run("train", *job, "--out", "run").stderr
    assert "an image of 36 x 36" in shown
    assert "The action mask comes from info['action_mask']" in shown
    last = metrics("run")[-1]
    assert [last[f"group/agents-{number}/eval_return"] for number in range(3)] == [5, 15, None]
    assert last["eval_return"] == pytest.approx(35 / 3)
    assert not final_state("run")["groups/agents-2/optimizer/bias_corrections"].any()

    refusal = run("plan", *job, "agents.groups={all: '*'}", status=2).stderr
    assert "0, 1 cannot share a policy, since their spaces differ" in refusal


@pytest.mark.parametrize("config", ["ppo/tictactoe.yaml", "mappo/speaker_listener.yaml"])
def test_a_resume_goes_on_within_the_episode(config):
    job = [CONFIGS / config, *QUICK, "algorithm.rollout_steps=7", "total_steps=140", "network.lstm=[4]"]
    run("train", *job, "--out", "whole")
    run("train", *job, "stop.after_steps=56", "--out", "broken", status=75)
    assert "new episode" not in run("train", *job, "--out", "broken", "--resume").stderr
    assert_same_bits(final_state("whole"), final_state("broken"))


def test_predict_plays_as_eval_does():
    trained = lockstep.train(CONFIGS / "mappo/speaker_listener.yaml", *QUICK, "network.lstm=[4]", verbose=False)
    policies = trained.policies()
    assert {agent: policy.group for agent, policy in policies.items()} == {
        "speaker_0": "speaker",
        "listener_0": "listener",
    }

    def same_start():
        env = simple_speaker_listener_v4.parallel_env()
        reset = env.reset
        env.reset = lambda **_: reset(seed=5)
        return env

    env, total, states = same_start(), 0, {}
    observations, _ = env.reset()
    while env.agents:
        actions = {}
        for agent in env.agents:
            actions[agent], states[agent] = policies[agent].predict(observations[agent], states.get(agent))
        observations, rewards, *_ = env.step(actions)
        total += rewards["listener_0"]
    found = lockstep.Run(trained.path, same_start).evaluate(1, "eval.max_steps=99")
    assert found["groups"]["listener"]["mean_return"] == pytest.approx(total)


@pytest.mark.parametrize("algorithm", ["ppo", "r2d2"])
def test_a_class_from_python_with_agent_ids(algorithm):
    config = {"algorithm": {"name": algorithm, "rollout_steps": 8}, "agents": {"ids": True}, "total_steps": 64}
    trained = lockstep.train(config, "eval.episodes=1", "actors.threads=1", env=InTurns, verbose=False)
    policy = trained.policy()
    assert policy.agents == AGENTS
    assert policy.predict(np.zeros(3), agent="bob")[0] in (0, 1, 2)
    with pytest.raises(ValueError, match="this policy plays ann, bob, cat"):
        policy.predict(np.zeros(3))


@pytest.mark.full
@pytest.mark.parametrize("algorithm", ["ppo", "r2d2"])
def test_tic_tac_toe_against_random_play_as_pettingzoo_scores_it(algorithm):
    config = CONFIGS / "ppo/tictactoe.yaml"
    if algorithm == "r2d2":
        config = {"env": {"id": "pettingzoo:classic.tictactoe_v3", "count": 32}, "total_steps": 100_000}
        config |= {"algorithm": {"name": "r2d2", "rollout_steps": 2, "epsilon": 0.5}, "network": {"lstm": []}}
    policy, env = lockstep.train(config, "eval.episodes=0", verbose=False).policy(), tictactoe.env()
    random = np.random.default_rng(0)
    for own in env.possible_agents:
        losses = 0
        for _ in range(1000):
            env.reset()
            for agent in env.agent_iter():
                seen, reward, terminated, _, _ = env.last()
                losses += agent == own and reward < 0
                legal = np.flatnonzero(seen["action_mask"])
                env.step(None if terminated else policy.predict(seen)[0] if agent == own else random.choice(legal))
        assert losses < (20 if algorithm == "ppo" else 150)


def test_either_interface_a_wrapper_metrics_and_a_video():
    job = [CONFIGS / "mappo/simple_spread.yaml", *QUICK, "env.api=aec", "env.options={continuous_actions: true}"]
    assert "each turn is a step" in run("train", *job, "env.wrappers=[ClipOutOfBoundsWrapper]", "--out", "run").stderr
    scores = json.loads(run("eval", "run", "eval.max_steps=4", "--video", "run.gif", "--json").stdout)
    assert scores["cut_episodes"] == 2
    assert Image.open("run.gif").size == (700, 700)
    run("train", *toy("Together", "env.metrics=[seat]"), "--out", "seats")
    assert 0.5 < metrics("seats")[-1]["info/seat"] < 1.5


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [
        ("python:agent_toys:Unlisted", 2, "it has no possible_agents"),
        ("python:agent_toys:Stranger", 1, "agent 'dan' is not among the possible_agents"),
        ("pettingzoo:mpe2.simple_spread_v9", 2, "simple_spread_v3, simple_tag_v3"),
    ],
)
def test_faults_are_named(name, status, expected):
    assert expected in run("train", CARTPOLE, *QUICK, f"env.id={name}", status=status).stderr
