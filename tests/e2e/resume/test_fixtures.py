"""Run folders that earlier releases wrote."""

import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, final_state, metrics
from python_harness import run

RUNS = sorted(path.parent for path in (ROOT / "tests" / "fixtures").glob("format-*/*/config.yaml"))


def test_every_algorithm_has_one():
    assert {path.name for path in RUNS} == {"ppo", "a2c", "her", "d4pg", "r2d2", "ppo-board"}


@pytest.mark.parametrize("fixture", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_opens_whole(fixture):
    shutil.copytree(fixture, "run", symlinks=True)
    scores = json.loads(Path("run/scores.json").read_text())
    found = json.loads(run("eval", "run", "--json").stdout)
    assert {name: found[name] for name in scores} == pytest.approx(scores, rel=1e-3)
    assert json.loads(run("inspect", "run", "--json").stdout)["step"] == scores["step"]
    run("convert", "run", "policy.onnx")
    run("report", "run")

    before, lines = final_state("run"), metrics("run")
    result = run("train", "run/config.yaml", f"total_steps={2 * scores['step']}", "--resume")
    assert "warning" not in result.stderr
    assert metrics("run")[: len(lines)] == lines
    after = final_state("run")
    assert after["counters/updates"] > before["counters/updates"] > 0
    assert "replay/written" not in before or (after["replay/written"] > before["replay/written"]).all()
