"""Gymnasium's native vector environments, and EnvPool."""

import re

import gymnasium
import numpy as np
import pytest
from harness import CARTPOLE, MIB, final_state, measures_memory, metrics
from playing import Play, refusal
from python_harness import QUICK, assert_nothing_is_left, run

MODES = ["NextStep", "SameStep", "Disabled"]


def in_mode(mode):
    return ["env.vector=true", f"env.options.mode={mode}"]


def test_every_autoreset_mode_gives_the_same_transitions():
    job = ["gymnasium:vector_toys:VectorSpaces-v0", np.random.default_rng(1).integers(4, size=(40, 5))]
    job += ["env.options.observes=everything"]
    singles = Play(*job)
    assert singles.terminated.any()
    assert singles.truncated.any()
    assert (singles.ended.any(1) & ~singles.ended.all(1)).any()
    for mode in MODES:
        assert Play(*job, *in_mode(mode), workers=2).transitions() == singles.transitions(), mode


def assert_follows_cartpole(play, actions):
    assert play.terminated.any()
    assert play.truncated.any()
    assert (play.rewards == 1).all()  # a step that only restarts would give 0
    assert np.abs(play.seen()[1:][play.ended]).max() <= 0.05
    model, before, after = gymnasium.make("CartPole-v1").unwrapped, play.seen(), play.successors()
    for at in np.ndindex(actions.shape):
        model.reset()
        model.state = before[at]
        seen, _, terminated, *_ = model.step(actions[at])
        np.testing.assert_allclose(after[at], seen, atol=1e-5)
        assert terminated == play.terminated[at] or play.truncated[at]


@pytest.mark.parametrize("job", [["gymnasium:CartPole-v1", "env.vector=true"], ["envpool:CartPole-v1"]])
def test_a_native_cartpole_obeys_the_physics_across_endings(job):
    actions = np.random.default_rng(1).integers(2, size=(80, 3))
    assert_follows_cartpole(Play(job[0], actions, *job[1:], "env.options.max_episode_steps=20"), actions)


@pytest.mark.parametrize(
    ("mode", "way", "acts"),
    [("SameStep", "info", "multi"), ("Disabled", "observation", "discrete"), ("NextStep", "method", "binary")],
)
def test_a_masked_action_is_never_taken(mode, way, acts):
    task = ["env.id=gymnasium:vector_toys:VectorMasked-v0", f"env.options={{way: {way}, acts: {acts}}}"]
    run("train", CARTPOLE, *QUICK, *task, *in_mode(mode))


@pytest.mark.parametrize(
    "task",
    [
        ["env.id=gymnasium:vector_toys:VectorClock-v0", *in_mode("SameStep")],
        # The pole cannot fall in three steps.
        ["env.id=envpool:CartPole-v1", "env.options.max_episode_steps=3"],
    ],
    ids=["vector", "envpool"],
)
def test_time_limits_are_not_endings(task):
    algorithm = "{gamma: 0.9, learning_rate: 0.05, epochs: 4, minibatches: 2, clip_value: no, normalize_rewards: no}"
    job = ["total_steps=25600", "env.count=8", "network.hidden=[]", f"algorithm={algorithm}"]
    run("train", CARTPOLE, *QUICK, *task, *job, "--out", "run")
    # Inputs are normalised, so the mean value is the bias. Without bootstrapping it would be under 4.
    assert final_state("run")["parameters/value.0.bias"].item() == pytest.approx(10, rel=0.05)


@pytest.mark.full
def test_deepmind_control_is_the_same_on_any_workers():
    job = ["envpool:WalkerWalk-v1", np.zeros((3, 2, 6)), "env.options.max_episode_steps=2"]
    play = Play(*job)
    assert play.seen("height")[0].ravel() == pytest.approx([1.3, 1.3])
    assert len({pose.tobytes() for pose in play.seen("orientations")[[0, 2]].reshape(4, -1)}) == 4
    assert play.truncated.tolist() == [[False] * 2, [True] * 2, [False] * 2]
    assert not play.terminated.any()
    assert Play(*job, workers=2).transitions() == play.transitions()


@measures_memory
def test_a_pool_that_is_made_again_for_each_evaluation_stays_within_the_plan():
    job = ["env={id: 'envpool:WalkerWalk-v1', count: 2, options: {max_episode_steps: 4}}", "total_steps=48"]
    job += ["algorithm.rollout_steps=4", "eval={every_steps: 8, episodes: 10}", "actors.threads=1"]
    run("train", CARTPOLE, *QUICK, *job, "--out", "run")
    evaluated = [row for row in metrics("run") if "eval_return" in row]
    assert len(evaluated) == 6
    assert max(row["host_bytes"] for row in evaluated) <= evaluated[0]["host_bytes"] + 12 * MIB
    assert evaluated[-1]["host_bytes"] <= evaluated[-1]["host_planned_bytes"]


def test_a_vector_environment_conforms():
    """The check sends a worker's slots a few at a time."""
    report = run("check", "gymnasium:vector_toys:VectorSpaces-v0", *in_mode("Disabled"), "--steps", 30).stdout
    assert report.count("passed") == 3


def test_a_failure_names_the_workers_slots():
    task = ["env.id=gymnasium:vector_toys:VectorClock-v0", "env.options.mischief=throw", *in_mode("SameStep")]
    stderr = run("train", CARTPOLE, *QUICK, *task, status=1).stderr
    assert re.search(r"\(rank 0, slots 0 to 3\): step\(\) failed(.|\n)*the simulator broke", stderr)
    assert_nothing_is_left()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (["gymnasium:Pendulum-v1", "env.vector=true"], "has no native vector environment"),
        (["gymnasium:CartPole-v1", "env.vector=true", "env.options.num_envs=3"], "use env.count"),
        (["envpool:CartPole-v1", "env.wrappers=[ClipAction]"], "env.wrappers: applies only to"),
        (["envpool:Pong-v0"], "EnvPool has no task 'Pong-v0'"),
        (["envpool:"], "as in envpool:Pong-v5"),
        (["ale:Pong"], "written like pong"),
        (["ale:pong", "env.options.reward_clipping=true"], "use algorithm.clip_rewards"),
    ],
)
def test_a_bad_config_is_refused(job, message):
    assert message in refusal(*job)
