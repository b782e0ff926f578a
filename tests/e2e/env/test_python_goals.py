"""Goal rewards, success, and what a replay may know of an observation."""

from pathlib import Path

import numpy as np
import pytest
from harness import CARTPOLE, metrics, plan
from playing import Play, refusal
from python_harness import QUICK, run, variables

REACH = "gymnasium:vector_toys:VectorReach-v0"
ACTIONS = np.random.default_rng(1).uniform(-1, 1, (9, 4, 2))


def random_goals(rows, width=2, size=1):
    return np.random.default_rng(2).uniform(-size, size, (2, rows, width)).astype(np.float32)


@pytest.mark.parametrize("task", ["FetchReach", "FetchPush", "FetchPickAndPlace"])
def test_fetch_rewards_other_goals(task):
    goals = random_goals(10_000, width=3, size=0.04)
    play = Play(f"gymnasium:gymnasium_robotics:{task}-v4", np.zeros((1, 1, 4)), goals=goals)
    assert play.told["reports_success"]
    expected = -np.float32(np.linalg.norm(np.float64(goals[0]) - goals[1], axis=1) > 0.05)
    assert -0.7 < expected.mean() < -0.3
    assert (play.goal_rewards == expected).all()
    assert "warning: compute_reward" not in play.stderr


@pytest.mark.parametrize(
    ("way", "rows", "warning"),
    [("batched", 20_000, None), ("one_at_a_time", 2, "cannot take a batch"), ("summing_the_batch", 1, "cannot take")],
)
def test_compute_reward_gets_batches_if_it_can_take_them(way, rows, warning):
    achieved, desired = goals = random_goals(rows)
    play = Play(REACH, ACTIONS, f"env.options.way={way}", goals=goals, workers=2)
    np.testing.assert_allclose(play.goal_rewards, -np.abs(achieved - 2 * desired).sum(1), rtol=1e-6)
    if warning:
        assert play.stderr.count(warning) == 1
    else:
        assert len(Path("calls").read_text().splitlines()) < 20


def test_a_vector_environment_may_have_goals():
    vector = ["env.vector=true", "env.options={mode: SameStep, way: batched}"]
    assert Play(REACH, ACTIONS, *vector, goals=([[1, 2], [0, 0]], [[0, 0], [2, 2]])).goal_rewards.tolist() == [-3, -8]


def test_a_reward_that_needs_info_is_refused():
    assert "reads its info argument" in refusal(REACH, "env.options.way=reading_info", goals=random_goals(3))


def test_the_goal_buffer_is_in_the_plan():
    def shared(task):
        items = plan(CARTPOLE, *QUICK, f"env.id={task}", env=variables())["ranks"][0]["items"]
        return sum(item["bytes"] for item in items if item["name"].endswith("shared with Python"))

    assert shared(REACH) - shared("gymnasium:toys:Clock-v0") >= 2**17


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep", "Disabled"])
def test_success_is_read_at_the_end_of_an_episode(mode):
    play = Play(REACH, ACTIONS, *(["env.vector=true", f"env.options.mode={mode}"] if mode else []))
    assert play.told["reports_success"]
    assert play.ended.sum() == 12
    assert (play.succeeded[play.ended] == (ACTIONS[..., 0] > 0)[play.ended]).all()


def test_success_that_is_told_only_at_the_end_must_be_asked_for():
    job = ["train", CARTPOLE, *QUICK, f"env.id={REACH}", "env.options.tells=at_the_end"]
    run(*job, "--out", "unasked")
    assert "success_rate" not in metrics("unasked")[-1]
    run(*job, "env.reports_success=true", "--out", "asked")
    assert 0.2 < metrics("asked")[-1]["success_rate"] < 0.8


STACK = "{FrameStackObservation: {stack_size: 3}}"


@pytest.mark.parametrize(
    ("task", "wrappers", "packings"),
    [
        ("vector_toys:VectorPacked-v0", "", {"bits": "binary", "cell": "binary", "share": "plain"}),
        ("CartPole-v1", f"{STACK}, RecordEpisodeStatistics", {"obs": "frame_stack"}),
        ("CartPole-v1", f"{STACK}, NormalizeObservation", {"obs": "plain"}),
    ],
)
def test_packing(task, wrappers, packings):
    play = Play(f"gymnasium:{task}", np.zeros((1, 1)), f"env.wrappers=[{wrappers}]")
    assert play.packings() == packings
    assert not play.told["has_goals"]
    assert not play.told["reports_success"]
