import re

import numpy as np
import pytest
from harness import arrays, assert_same_bits, final_state, metrics, plan, run
from playing import Play, refusal
from plugins import CONFIG, PLUGIN, build

CANNOT_SAVE = ("description->slot_bytes = description->state_bytes =", "description->slot_bytes =")


def test_the_example_conforms_and_learns():
    build()
    assert run("check", PLUGIN, "env.options.length=5").stdout.count("passed") == 5
    run("train", CONFIG, "--out", "run", "--ranks", 2)
    assert metrics("run")[-1]["eval_return"] > -5


@pytest.mark.parametrize(
    "task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0", "Beacon-v0", "BitFlip-v0"]
)
def test_built_in_tasks_conform(task):
    report = run("check", task).stdout
    assert report.count("passed") == (4 if task == "BitFlip-v0" else 5)  # it draws no frames
    assert re.search(r"\d episodes ended", report)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("buffers->rewards[slot] = -1;", ""), "every output .* the reward"),
        (("buffers->truncated[slot] = ++walker->steps == 4 * batch->length;", ""), "every output .* truncated"),
        (("observe(batch, slot, buffers->final_observations);", ""), "every output .* final observation"),
        (("allow(batch, slot, buffers->final_masks);", ""), "every output .* mask of the final observation"),
        (("legal[1] = ", "legal[1] = legal[0] = 0 && "), "every output .* no option of head direction"),
        (("random = seeds[slot]", "random += seeds[slot]"), "the same seeds"),
        (("random = seeds[slot]", "random = seeds[slot] + slot"), "a slot does not depend on its batch"),
        (("  show(batch, slot);\n  return NULL;", "  return NULL;"), "a saved slot .* does not show"),
        (
            ("state, sizeof(Walker));", "state, sizeof(Walker)); ((Batch*)batch)->walkers[slot].random = 0;"),
            "a saved slot",
        ),
        (("memset(frame, 0, (size_t)batch->length * 3);", ""), "rendering .* not drawn"),
        (("batch->length * 3);", "batch->length * 4);"), "rendering .* past the end"),
    ],
)
def test_the_check_finds_planted_faults(change, expected):
    build(change)
    assert re.search(f"FAILED +{expected}", run("check", PLUGIN, status=1).stdout)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("= LOCKSTEP_PLUGIN_VERSION", "= 5"), "is for version 5 of the interface"),
        (("lockstep_plugin_entry(void)", "another_name(void)"), "does not define lockstep_plugin_entry"),
        (("LOCKSTEP_FLOAT32, 1, {2}", "LOCKSTEP_FLOAT32, 1, {0}"), "gives entry places the shape [0]"),
        (("LOCKSTEP_PLAIN", "7"), "gives entry places an unknown packing, 7"),
        (
            ("description->head_count =", "description->has_goals = description->head_count ="),
            "gives has_goals without",
        ),
        (("LOCKSTEP_MASKED", "LOCKSTEP_CONTINUOUS"), "must give head direction bounds"),
        (("*length = (int32_t)value;", 'return "not today";'), "refused env.options: not today"),
    ],
)
def test_an_unusable_plugin_is_named_once(change, expected):
    build(change)
    message = run("train", CONFIG, ranks=2, status=2).stderr
    assert message.count(f"corridor.yaml:3: env.id: the plugin ./libcorridor.so {expected}") == 1


def test_goals_and_success():
    build(name="reach")
    assert run("check", "plugin:./libreach.so", "--steps", 100).stdout.count("passed") == 3
    start = Play("plugin:./libreach.so", np.zeros((1, 4, 2)))
    way = (start.seen("desired_goal") - start.seen("achieved_goal"))[0]
    actions = np.tile(way / 3 * [[1], [-1], [1], [-1]], (30, 1, 1))  # half of the slots walk away
    goals = np.float32([[[0, 0], [0.5, 0.5], [1, 0]], [[0, 0.05], [0.5, 0.7], [1, 0]]])
    play = Play("plugin:./libreach.so", actions, goals=goals)
    assert play.told["reports_success"]
    assert play.succeeded[-1].tolist() == [True, False, True, False]
    assert play.goal_rewards.tolist() == [0, -1, 0]


def test_goals_need_their_entries():
    build(('"desired_goal"', '"wish"'), name="reach")
    assert "named achieved_goal and desired_goal" in refusal("plugin:./libreach.so")


def test_packing_and_lost_lives():
    build(("LOCKSTEP_PLAIN", "LOCKSTEP_FRAME_STACK"), ("succeeded[slot] =", "game_goes_on[slot] = 1 ||"), name="reach")
    play = Play("plugin:./libreach.so", np.zeros((30, 1, 2)))
    assert set(play.packings().values()) == {"frame_stack"}
    assert (play.game_goes_on[-1], play.succeeded[-1]) == (True, False)


def test_a_missing_or_failing_plugin():
    assert "does not load" in run("train", CONFIG, status=2).stderr
    build(("buffers->rewards[slot] = -1;", 'return "the floor gave way";'))
    assert "failed in step: the floor gave way" in run("train", CONFIG, status=1).stderr


def test_a_resume_is_exact_on_any_threads():
    build(("slots_per_thread = 4096", "slots_per_thread = 1"))
    job = ["train", CONFIG, "total_steps=3072"]
    run(*job, "actors.threads=1", "--out", "whole")
    run(*job, "stop.after_steps=1", "--out", "pieces", status=75)
    assert "new episode" not in run(*job, "--resume", "--out", "pieces").stderr
    assert_same_bits(final_state("whole"), final_state("pieces"))


def test_without_save_a_resume_starts_new_episodes():
    build(CANNOT_SAVE)
    run("train", CONFIG, "stop.after_steps=1", "--out", "run", status=75)
    assert "new episode" in run("train", CONFIG, "total_steps=2048", "--resume", "--out", "run", ranks=2).stderr


def test_declared_memory_is_in_the_plan():
    build((CANNOT_SAVE[0], "description->slot_bytes = 1 << 20; description->state_bytes ="))
    items = {item["name"]: item["bytes"] for item in plan(CONFIG, "eval.episodes=3")["ranks"][0]["items"]}
    assert (items["environment/plugin"], items["evaluation/environment/plugin"]) == (8 << 20, 3 << 20)


def test_time_limits_do_not_cut_the_value_short():
    build(("rewards[slot] = -1", "rewards[slot] = 1"), ("= walker->position == walker->goal", "= 0"))
    overrides = ["env.options.length=2", "network.hidden=[]", "total_steps=6e4"]
    overrides += ["algorithm={gamma: 0.9, learning_rate: 0.1, normalize_rewards: false, clip_value: false}"]
    run("train", CONFIG, *overrides, "--out", "run")
    # With normalised inputs, a linear network's mean value is its bias. Episodes of 8 steps alone would give under 6.
    assert arrays("run/checkpoints/latest/model.h5")["parameters/value.0.bias"][0] == pytest.approx(10, rel=0.05)
