"""What a worker makes of an environment's spaces, masks, wrappers and goals."""

import gymnasium
import numpy as np
import pytest
import quirky_toys
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text, Tuple
from worker_harness import Refusal, Worker

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")

MODES = [None, "NextStep", "SameStep", "Disabled"]


def in_mode(task, mode, count=2, options=None, **settings):
    return Worker(task, count, (options or {}) | ({"mode": mode} if mode else {}), vector=bool(mode), **settings)


def coin_with(monkeypatch, **attributes):
    for name, value in attributes.items():
        monkeypatch.setattr(quirky_toys.Coin, name, value, raising=False)


@pytest.mark.parametrize(
    ("dtype", "value", "shown"),
    [
        ("int32", [1, 0.25], "0.25"),
        ("int64", np.float32([0.1, 1]), "0.1"),
        ("uint8", [1, np.nan], "nan"),
        ("uint8", [300, 1], "300"),
        ("uint64", [1, -1], "-1"),
        ("int64", [1, 2.0**63], "9.22"),
        ("int64", [1, 2**70], "1.18"),
        ("int16", [1, -np.inf], "-inf"),
        ("bool", [1, 2], "2"),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_named(monkeypatch, dtype, value, shown):
    coin_with(monkeypatch, observation_space=Box(0, 1, (2,), dtype), look=lambda _: value)
    with pytest.raises(Refusal, match=f"entry obs has the value {shown}.*, which its type {dtype} cannot hold"):
        Worker("Coin")


def test_whole_numbers_of_another_type_are_taken(monkeypatch):
    coin_with(monkeypatch, observation_space=Box(0, 255, (2,), np.uint8), look=lambda _: [255.0, 0.0])
    assert Worker("Coin").seen().tolist() == [[255, 0]]
    coin_with(monkeypatch, look=lambda _: [1.5, 0.0])
    assert Worker("Coin", check_integers=False).seen().tolist() == [[1, 0]]


def test_a_vector_environments_values_are_checked_too(monkeypatch):
    monkeypatch.setattr(quirky_toys.Homemade, "single_observation_space", Box(0, 1, (1,), bool))
    worker = Worker("Homemade", 2, {"restarts": "at_once", "says": "SameStep"}, vector=True)
    worker.step()
    with pytest.raises(Refusal, match=r"the value 2\.0, which its type bool"):
        worker.step()


@pytest.mark.parametrize("mode", MODES)
def test_entries_without_numbers_are_left_out(mode):
    worker = in_mode("Wordy", mode)
    assert list(worker.entries) == ["face"]
    assert worker.notes.count("is left out") == 3
    assert "entry extra.1 is left out, since no network can take a Graph" in worker.notes
    for _ in range(5):
        worker.step()


def test_spaces_that_leave_nothing_are_refused(monkeypatch):
    coin_with(monkeypatch, observation_space=Text(3))
    with pytest.raises(Refusal, match=r"Text.* holds no numbers"):
        Worker("Coin")
    coin_with(monkeypatch, action_space=Dict(say=Tuple([Text(3)])))
    with pytest.raises(Refusal, match=r"action space\['say'\]\[0\] is Text"):
        Worker("Coin")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_float_is_no_bound(dtype):
    head = Worker("Boundless", options={"dtype": dtype}).heads["action"]
    assert head["low"] == head["high"] == [None]
    with pytest.raises(Refusal, match="needs finite bounds"):
        Worker("Boundless", options={"dtype": dtype}, rescale_actions=True)


@pytest.mark.parametrize("mode", MODES)
def test_composite_actions_arrive_in_their_space(mode):
    worker = in_mode("Composite", mode)
    assert {name: head["masked"] for name, head in worker.heads.items()} == {
        "action.call": True,
        "action.rest.0": False,
        "action.rest.1.0": True,
        "action.rest.1.1": True,
    }
    for _ in range(6):
        assert worker.slots.mask_rows.tolist() == [[1, 1, 0, 0, 1, 1, 1]] * 2
        assert worker.step([[face, face - 0.5, 1, 0] for face in worker.seen().ravel()]) == [1, 1]


@pytest.mark.parametrize(
    ("mask", "flat"),
    [
        ([1, 1, 0, 0, 1, 1, 1], [1, 1, 0, 0, 1, 1, 1]),
        (([1, 1, 0], [0, 1, 1, 1]), [1, 1, 0, 0, 1, 1, 1]),
        ({"rest": ([0, 1], [1, 0])}, None),
        ({"rest": (None, [0, 1, 1, 0])}, [1, 1, 1, 0, 1, 1, 0]),
        ({"cal": [1, 1, 0]}, None),
    ],
)
def test_the_forms_of_a_composite_mask(monkeypatch, mask, flat):
    monkeypatch.setattr(quirky_toys.Composite, "action_masks", lambda _: mask)
    monkeypatch.setattr(quirky_toys.Composite, "names_it", lambda *_: 0)
    if flat:
        assert Worker("Composite").slots.mask_rows.tolist() == [flat]
    else:
        with pytest.raises(Refusal, match="the action mask has"):
            Worker("Composite")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", ["observation", "method", "action_mask", "legal_action_mask"])
def test_a_truncated_episode_keeps_its_last_mask(mode, way):
    worker = in_mode("Treadmill", mode, options={"way": way})
    assert "The action mask comes from" in worker.notes
    worker.step()
    worker.step()
    is_unknown = (mode, way) == ("SameStep", "method")
    assert ("that of the step before" in worker.notes) == is_unknown
    assert worker.slots.final_mask_rows.tolist() == [[1, 0, 1] if is_unknown else [1, 1, 0]] * 2
    assert worker.slots.mask_rows.tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize(
    ("mode", "way", "setting", "masked"),
    [
        (None, "moves", "moves", True),
        (None, "moves", "auto", False),
        (None, "action_mask", "none", False),
        (None, "legal_action_mask", "standard", False),
        ("Disabled", "method", "standard", False),
    ],
)
def test_the_config_can_say_where_the_mask_is(mode, way, setting, masked):
    assert in_mode("Treadmill", mode, options={"way": way}, mask=setting).heads["action"]["masked"] == masked


def test_a_named_mask_must_be_there():
    with pytest.raises(Refusal, match=r"env\.mask is 'moves', but"):
        Worker("Treadmill", mask="moves")


@pytest.mark.parametrize("mode", MODES)
def test_spaces_are_seeded_with_their_slot(mode):
    together, alone = in_mode("SelfSampling", mode, seeds=[5, 6]), in_mode("SelfSampling", mode, 1, seeds=[6])
    for _ in range(6):
        assert together.seen()[0] != together.seen()[1] == alone.seen()[0]
        together.step()
        alone.step()


@pytest.mark.parametrize(
    ("options", "autoreset"),
    [
        ({"restarts": "at_once"}, "auto"),
        ({"restarts": "later"}, "auto"),
        ({"restarts": "at_once", "says": "NextStep"}, "SameStep"),
    ],
)
def test_no_step_is_lost_to_a_restart(options, autoreset):
    worker = Worker("Homemade", 2, options, vector=True, autoreset=autoreset)
    for step in range(1, 10):
        assert worker.step() == [1, 1]
        assert worker.seen().tolist() == [[step % 4]] * 2
        assert worker.shared.terminated.tolist() == [step % 4 == 0] * 2
    assert worker.slots.final_observations[0][1].tolist() == [[4]] * 2


@pytest.mark.parametrize(
    "options", [{"restarts": "unseen"}, {"restarts": "at_once", "says": "NextStep"}, {"restarts": "later", "says": "x"}]
)
def test_a_restart_that_could_be_misread_asks_for_the_mode(options):
    with pytest.raises(Refusal, match=r"env\.autoreset"):
        worker = Worker("Homemade", 2, options, vector=True)
        for _ in range(4):
            worker.step()


STACK = {"FrameStackObservation": {"stack_size": 2}}


@pytest.mark.parametrize(
    ("task", "settings", "dtype"),
    [
        ("Distant", {"wrappers": ["NormalizeObservation", "NormalizeReward", STACK]}, "float64"),
        ("Normalized", {}, "float64"),
        ("Normalized", {"vector": True, "options": {"where": "around"}}, "float64"),
        ("Normalized", {"vector": True, "options": {"where": "within"}}, "float32"),
    ],
)
def test_normalizers_are_taken_out(task, settings, dtype):
    worker = Worker(task, 2, **settings)
    assert worker.found["needs_observation_normalizer"] and worker.found["needs_reward_normalizer"]
    assert "NormalizeObservation is taken out" in worker.notes
    assert worker.entries["obs"]["type"] == dtype
    for _ in range(6):
        newest = worker.seen().reshape(2, -1)[:, -1:]
        assert set(newest.ravel()) <= {2000, 2003}
        assert worker.step(newest > 2001) == [1, 1]


def test_normalizers_can_be_kept():
    worker = Worker("Normalized", stateful_wrappers="keep")
    assert not worker.found["needs_observation_normalizer"]
    assert "NormalizeReward is kept" in worker.notes
    assert abs(worker.seen().item()) <= 10


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        (["NormalizeReward", "quirky_toys:Tripled"], "Tripled changes the rewards of NormalizeReward"),
        (["NormalizeReward", "quirky_toys:Taxed"], "Taxed changes the rewards of NormalizeReward"),
        (["NormalizeObservation", "quirky_toys:Jittered"], "Jittered changes the observations of NormalizeObs"),
        (["quirky_toys:Centred"], "Centred changes observations or rewards by state"),
    ],
)
def test_state_that_cannot_be_replaced_is_refused_by_name(wrappers, message):
    with pytest.raises(Refusal, match=f"{message}.*env.stateful_wrappers=keep"):
        Worker("Distant", wrappers=wrappers)
    Worker("Distant", wrappers=wrappers, stateful_wrappers="keep")


def test_noise_and_plain_functions_are_not_state():
    Worker("Distant", wrappers=["quirky_toys:Jittered", "quirky_toys:Tripled", "quirky_toys:Taxed", "NormalizeReward"])


def test_a_normalizer_within_the_environment_is_refused(monkeypatch):
    def hold(self):
        self.game = gymnasium.wrappers.NormalizeReward(quirky_toys.Treadmill())

    coin_with(monkeypatch, __init__=hold)
    with pytest.raises(Refusal, match=r"Coin\.game holds a NormalizeReward"):
        Worker("Coin")


ACHIEVED, DESIRED = np.float32([[0.5], [0.5]]), np.float32([[0.55], [0]])


@pytest.mark.parametrize("mode", MODES)
def test_goals_give_rewards_and_endings(mode):
    worker = in_mode("Slider", mode, options={"stops": True})
    assert worker.found["has_goal_endings"]
    assert not worker.found["goal_fault"]
    assert worker.slots.goals.rewards(ACHIEVED, DESIRED).tolist() == [1, 0]
    assert worker.slots.goals.endings(ACHIEVED, DESIRED).tolist() == [True, False]


def test_nested_goals_arrive_in_their_own_structure():
    goals = Worker("NestedSlider").slots.goals
    row = np.float32([[0.5, 0, 1]])  # in the achieved goal's order
    for goal in (goals.achieved, goals.desired):
        [one] = goal.each(row)
        assert one in goal.space
        assert (one["at"][0].tolist(), one["side"]) == ([0.5], 2)


def test_relabelled_rewards_pass_through_reward_wrappers():
    worker = Worker("Slider", wrappers=["quirky_toys:Tripled", {"ClipReward": {"max_reward": 1.5}}])
    assert "compute_reward(), then Tripled, then ClipReward, and keep their endings" in worker.notes
    assert not worker.found["goal_fault"]
    assert worker.slots.goals.rewards(ACHIEVED, DESIRED).tolist() == [1.5, -1]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"wrappers": ["quirky_toys:Taxed"]}, "the wrapper Taxed changes rewards"),
        ({"wrappers": ["quirky_toys:Shrunk"]}, "the wrapper Shrunk changes goals"),
        ({"options": {"tires": True}}, "so it needs info"),
        ({"options": {"tires": True}, "vector": True}, "so it needs info"),
    ],
)
def test_what_relabelling_would_miss_is_named(settings, fault):
    assert fault in Worker("Slider", **settings).found["goal_fault"]


def test_endings_that_need_info_are_kept(monkeypatch):
    monkeypatch.setattr(quirky_toys.Slider, "compute_terminated", lambda _, achieved, desired, info: info["work"] > 2)
    assert "keep their endings, since compute_terminated() reads info" in Worker("Slider").notes


def test_goals_that_cannot_be_used_are_explained(monkeypatch):
    space = Dict(achieved_goal=MultiBinary(1), desired_goal=Discrete(2))
    coin_with(monkeypatch, observation_space=space, look=lambda _: space.sample())
    assert "No goals, since there is no compute_reward()" in Worker("Coin").notes
    coin_with(monkeypatch, compute_reward=lambda *_: 0)
    assert "differ in their parts or shapes" in Worker("Coin").notes
