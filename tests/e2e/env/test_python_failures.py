import re
import time
from pathlib import Path

import pytest
from harness import CARTPOLE
from python_harness import assert_nothing_is_left, job, run, train


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("CartPol-v1", [], r"Traceback(.|\n)*NameNotFound.*Did you mean: `CartPole`"),
        ("nowhere:Thing-v0", [], "No module named 'nowhere'"),
        ("Clock", ["env.options.colour=red"], "unexpected keyword argument 'colour'"),
        ("Clock", ["env.wrappers=[Missing]"], r"env.wrappers failed(.|\n)*no attribute 'Missing'"),
        ("Clock", ["env.wrappers=[{TimeLimit: 5}]"], "env.wrappers: expected each item"),
        ("Clock", ["env.wrappers=TimeLimit"], "env.wrappers: expected a list"),
        ("Clock", ["env.options=5"], "env.options: expected a mapping"),
        ("Clock", ["env.id=gymnasium:"], "expected an id after the colon"),
        ("Spaces", ["env.options.observes=text"], "observation space Text.* holds no numbers"),
        ("Spaces", ["env.options.acts=text"], r"action space\[1\] is Text.*not supported"),
        ("Spaces", ["env.options.acts=open", "env.rescale_actions=true"], "needs finite bounds"),
    ],
)
def test_a_bad_config_is_refused(task, overrides, message):
    assert re.search(message, train(task, *overrides, status=2).stderr)
    assert not Path("run").exists()
    assert_nothing_is_left()


def test_built_in_tasks_point_to_gymnasium():
    assert "gymnasium:Hopper-v5" in run("plan", CARTPOLE, "env.id=Walker2d-v5", status=2).stderr
    assert "only to Python environments" in run("plan", CARTPOLE, "env.wrappers=[ClipAction]", status=2).stderr


def test_a_bad_id_is_told_once():
    assert train("Nothing-v0", ranks=3, status=2).stderr.count("Traceback") == 1


@pytest.mark.parametrize(
    ("python", "message"), [("/no/python", "cannot run /no/python: No such file"), ("false", "exited with status 1")]
)
def test_a_bad_interpreter_is_named(python, message):
    stderr = run("plan", *job("Clock"), env={"LOCKSTEP_PYTHON": python}, status=2).stderr
    assert message in stderr
    assert "LOCKSTEP_PYTHON" in stderr


def test_a_missing_gymnasium_is_named():
    Path("gymnasium.py").write_text("import a_missing_package")
    stderr = run("plan", *job("Clock"), status=2).stderr
    assert re.search(r"install Gymnasium(.|\n)*No module named 'a_missing_package'", stderr)


@pytest.mark.parametrize(
    ("mischief", "ranks", "message"),
    [
        ("throw", 3, r'step\(\) failed\nTraceback(.|\n)*toys.py", line \d+, in throw(.|\n)*ValueError: the simulator'),
        ("leave", None, "exited with status 7"),
        ("crash", None, r'signal 11(.|\n)*toys.py", line \d+ in crash'),
        ("hang", 2, r'no answer for 2 s \(stop.stall_timeout\)(.|\n)*toys.py", line \d+ in hang'),
        ("misshape", None, r"has shape \(1, 1\), but its space has shape \(1,\)"),
        ("forget", None, "the observation is None"),
    ],
    ids=lambda value: value if str(value).isalpha() else "",
)
def test_a_failure_ends_the_job_and_is_told_once(mischief, ranks, message):
    started = time.monotonic()
    overrides = [f"env.options={{mischief: {mischief}, child: true}}", "stop.stall_timeout=2s"]
    stderr = train("Clock", *overrides, ranks=ranks, status=1).stderr
    assert time.monotonic() - started < 30
    assert len(re.findall(r"toys:Clock-v0 \(rank \d, slot \d\)", stderr)) == 1
    assert re.search(message, stderr)
    assert_nothing_is_left()


def test_the_stall_timeout_is_for_one_slot():
    train("Clock", "env.options.mischief=dawdle", "env.count=5", "stop.stall_timeout=2s")


def test_the_failing_slot_is_named():
    # Only the first rank has a third slot, and then only evaluation has a fourth.
    fail_in = "env.wrappers=[{{toys:FailInSlot: {{slot: {}}}}}]".format
    assert "(rank 0, slot 2)" in train("Clock", "env.count=5", fail_in(2), ranks=2, status=1).stderr
    evaluated = ["env.count=2", "eval={every_steps: 64, episodes: 4}", fail_in(3)]
    assert "(rank 0, evaluation slot 3)" in train("Clock", *evaluated, out="other", status=1).stderr
