"""The pysc2 adapter, against pysc2's own mock of the game."""

import importlib.util
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import metrics, need
from playing import Play, refusal
from python_harness import run

TASK = "pysc2:MoveToBeacon"
WATCHED = "env.options={env_class: 'watched_sc2:Watched', resolution: 4}"


@pytest.fixture(autouse=True)
def installed():
    need(importlib.util.find_spec("pysc2"), "pysc2 needs a Python before 3.14")


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


def test_planes_and_arguments_keep_their_places():
    actions = np.zeros((20, 1, 14))
    actions[0, 0, [0, 1, 4]] = 331, 1 * 4 + 2, 1  # Move_screen to row 1 and column 2, queued
    actions[1, 0, [0, 1, 3, 8]] = 3, 3, 12, 1  # select_rect between two corners, adding
    play = Play(TASK, actions, WATCHED, "env.options.screen_features=[unit_type, player_relative, height_map]")
    assert calls()[-20:-17] == [[331, [[1], [2, 1]]], [3, [[1], [3, 0], [0, 3]]], [0, []]]
    assert play.told["entries"]["screen"]["plane_classes"] == [1962, 5, 0]
    screen = play.seen("screen")[0, 0]
    assert (screen[0, 3, 0], screen[1, 1, 2], np.count_nonzero(screen)) == (1900, 3, 2)
    assert play.seen("player")[0, 0, 1] == pytest.approx(np.log(51))
    assert np.flatnonzero(play.records[0, 0, play.told["mask_offset"] :]).tolist() == [0, 3, 7, 331]
    assert (np.flatnonzero(play.terminated).tolist(), np.flatnonzero(play.truncated).tolist()) == ([9], [19])


def test_a2c_trains_with_available_functions_only(minimal):
    job = [f"env={{id: '{TASK}', count: 2}}", WATCHED, "algorithm.name=a2c", "total_steps=200", "actors.threads=1"]
    run("train", minimal, *job, "network.hidden=[8]", "eval.every_steps=0", "--out", "run")
    assert {function for function, _ in calls()} == {0, 3, 7, 331}
    assert [line["episode_return"] for line in metrics("run") if line.get("episode_return")][-1] == 20
    with h5py.File("run/checkpoints/latest/model.h5") as model:
        heads = {head["name"]: head for head in json.loads(model["policy"][0])["actions"]}
    assert [(name, head["size"]) for name, head in heads.items() if head["masked"]] == [("function", 573)]
    assert len(heads) == 14
    assert (heads["screen2"]["used_by"], heads["screen2"]["grid"], heads["screen2"]["size"]) == ([3], "screen", 16)
    assert heads["minimap"]["grid"] == "minimap"


def test_an_unknown_plane_is_refused():
    assert "some of height_map, visibility_map" in refusal(TASK, WATCHED, "env.options.minimap_features=[fog]")
