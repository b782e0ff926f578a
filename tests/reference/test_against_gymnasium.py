from pathlib import Path

import gymnasium
import numpy as np
import pytest
from harness import FOR_TESTS, read_dump, run

# Players that reach each task's ending, which random ones seldom do.
PLAYERS = {
    "CartPole-v1": lambda seen: int(seen @ [0.1, 0.5, 10, 2] > 0),
    "Pendulum-v1": lambda seen: np.float32([2 if seen[2] > 0 else -2]),
    "Acrobot-v1": lambda seen: 2 if seen[5] > 0 else 0,
    "MountainCarContinuous-v0": lambda seen: np.float32([1 if seen[1] > 0 else -1]),
}
TASKS = [(task, {}) for task in PLAYERS]
TASKS += [("CartPole-v1", {"sutton_barto_reward": True}), ("Pendulum-v1", {"g": 3.7})]
TASKS += [("MountainCarContinuous-v0", {"goal_velocity": 0.03})]


def play(task, options, seed, randomness):
    """One episode: (state before, action, observation, reward, terminated, truncated) for each step."""
    env = gymnasium.make(task, **options)
    seen, _ = env.reset(seed=seed)
    env.unwrapped.state = env.unwrapped.state.astype(np.float32 if "Car" in task and "Pole" not in task else float)
    env.action_space.seed(seed)
    coin = np.random.default_rng(seed)
    steps = []
    while not steps or not any(steps[-1][-2:]):
        action = env.action_space.sample() if coin.random() < randomness else PLAYERS[task](seen)
        state = np.array(env.unwrapped.state, dtype=np.float64)
        seen, *outcome, _ = env.step(action)
        steps.append((state, action, seen, *outcome))
    return [np.array(column) for column in zip(*steps, strict=True)]


def replay(minimal, task, options, starts, actions):
    Path("replay").mkdir()
    starts.tofile("replay/start.float64")
    actions.astype(np.float32).tofile("replay/actions.float32")
    overrides = [f"env.id={task}", f"env.count={len(starts)}", *(f"env.options.{k}={v}" for k, v in options.items())]
    run("replay", "replay", minimal, *overrides, program=FOR_TESTS)
    dump = read_dump("replay")
    ended = (dump["terminated"] | dump["truncated"])[:, None] != 0
    seen, final = (
        dump[name].view(np.float32).reshape(len(ended), -1) for name in ("observations", "final_observations")
    )
    return np.where(ended, final, seen), dump


@pytest.mark.parametrize(("task", "options"), TASKS)
def test_each_step_from_the_same_state(minimal, task, options):
    episodes = [play(task, options, seed, randomness=seed % 4 / 3) for seed in range(12)]
    states, actions, observations, rewards, terminated, _ = map(np.concatenate, zip(*episodes, strict=True))
    seen, dump = replay(minimal, task, options, states, actions)
    np.testing.assert_allclose(seen, observations, rtol=2e-7, atol=1e-7)
    np.testing.assert_allclose(dump["rewards"], rewards, rtol=2e-7)
    np.testing.assert_array_equal(dump["terminated"], terminated)
    assert terminated.any() or task == "Pendulum-v1"


@pytest.mark.parametrize("task", PLAYERS)
def test_a_whole_episode_to_its_time_limit(minimal, task):
    # A balanced pole is unstable: the match must be nearly exact to last 500 steps.
    states, actions, observations, rewards, _, truncated = play(task, {}, 1, randomness=task != "CartPole-v1")
    seen, dump = replay(minimal, task, {}, states[:1], actions)
    assert truncated[-1]
    np.testing.assert_array_equal(dump["truncated"], truncated)
    np.testing.assert_allclose(seen, observations, atol=1e-4)
    np.testing.assert_allclose(dump["rewards"], rewards, atol=1e-4)


@pytest.mark.parametrize("task", PLAYERS)
def test_episodes_start_in_the_same_region(minimal, task):
    env = gymnasium.make(task).unwrapped
    wanted = np.array([(env.reset(seed=seed), env.state)[1] for seed in range(2000)], dtype=np.float64)
    actions = np.zeros(len(wanted))
    starts = replay(minimal, task, {}, wanted, actions)[1]["environment/state"].reshape(wanted.shape)
    quantiles = [0, 0.25, 0.5, 0.75, 1]
    difference = np.quantile(starts, quantiles, axis=0) - np.quantile(wanted, quantiles, axis=0)
    assert (np.abs(difference) <= 0.06 * np.ptp(wanted, axis=0)).all()
