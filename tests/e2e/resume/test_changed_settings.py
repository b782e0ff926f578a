"""What --resume and eval keep, accept and refuse when their settings are not the run's."""

import json
import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import python_harness
from exports import policy_of
from harness import (
    BRIEF,
    BUILD,
    CARTPOLE,
    CONFIGS,
    assert_same_bits,
    final_state,
    measures_memory,
    metrics,
    run,
    snapshot,
    suggested_overrides,
)
from plugins import CONFIG, PLUGIN, build

CORRIDOR = ["train", CONFIG, "total_steps=2048", "eval.episodes=20"]


def score(*arguments):
    return json.loads(run("eval", "run", *arguments, "--json").stdout)


def test_eval_keeps_the_options_of_an_environment_that_is_named_again():
    build()
    run(*CORRIDOR, "env.options.length=40", "--out", "run")
    own = score()
    assert score(f"env.id={PLUGIN}") == own != score("env.options.length=12")
    Path("libcorridor.so").rename("moved.so")
    assert score("env.id=plugin:./moved.so") == own


def test_eval_drops_the_options_that_another_environment_refuses_and_says_so():
    build(('"length") != 0', '"width") != 0'))
    Path("libcorridor.so").rename("other.so")
    shutil.rmtree("include")
    build()
    run(*CORRIDOR, "--out", "run")
    assert "without the run's env.options" in run("eval", "run", "env.id=plugin:./other.so").stderr


def test_eval_steps_a_plugin_on_the_threads_that_it_is_given():
    log = 'FILE* log = fopen("threads", "a"); fprintf(log, "%ld\\n", syscall(SYS_gettid)); fclose(log);'
    in_step = "  const lockstep_buffers* buffers = batch->buffers;"
    build(
        ("slots_per_thread = 4096", "slots_per_thread = 1"),
        (
            "#include <stdlib.h>",
            "\n".join(f"#include <{name}.h>" for name in ("stdio", "stdlib", "sys/syscall", "unistd")),
        ),
        (in_step, log + in_step),
    )
    run(*CORRIDOR, "--out", "run")
    alone = score("actors.threads=1")
    Path("threads").unlink()
    assert score("actors.threads=4") == alone
    assert len(set(Path("threads").read_text().split())) == min(4, len(os.sched_getaffinity(0)))


def test_a_plugin_may_move():
    build()
    run(*CORRIDOR, "algorithm.gamma=0.9", "--out", "whole")
    run(*CORRIDOR, "algorithm.gamma=0.9", "stop.after_steps=1", "eval.every_steps=1", "--out", "run", status=75)
    Path("libcorridor.so").rename("moved.so")
    result = run(*CORRIDOR, "env.id=plugin:./moved.so", "--resume", "--out", "run")
    assert "Changed: env.id" in result.stderr and "judged afresh" not in result.stderr
    left, right = (
        {name: array for name, array in final_state(f).items() if "best" not in name} for f in ("whole", "run")
    )
    assert_same_bits(left, right)


def test_a_plugin_whose_state_has_grown_is_refused():
    build()
    run(*CORRIDOR, "checkpoint.every_steps=1", "--out", "run")
    shutil.rmtree("include")
    build(("goal, steps;", "goal, steps, more[20];"))
    before = snapshot("run")
    message = run(*CORRIDOR, "total_steps=4096", "--resume", "--out", "run", status=2).stderr
    assert "environment/state has shape" in message and "damaged" not in message and "Falling back" not in message
    assert snapshot("run") == before


@pytest.mark.parametrize("change", ["max_turns=2", "max_turns=null", "other_play=false"])
def test_stored_hanabi_games_keep_their_rules(change):
    job = ["train", CONFIGS / "r2d2/hanabi_small.yaml", "env.options={max_turns: 6, other_play: true}"]
    job += ["network={hidden: [8], lstm: [8]}", "stop.after_steps=2000", "--out", "run"]
    run(*job, status=75)
    before = snapshot("run")
    message = run(*job, f"env.options.{change}", "--resume", status=2).stderr
    assert f"cannot be resumed with a change of env.options.{change.split('=')[0]}" in message
    assert snapshot("run") == before


@measures_memory
def test_a_resume_that_does_not_fit_is_offered_only_what_it_accepts():
    job = ["train", CONFIGS / "d4pg/pendulum.yaml", "replay.capacity=1e7", "stop.after_steps=40", "--out", "run"]
    run(*job, status=75)
    job += ["--resume", "memory.host_limit=200MiB"]
    suggestions = suggested_overrides(run(*job, status=3).stderr)
    assert suggestions
    for overrides in suggestions:
        run(*job, *overrides, status=75)


def test_a_resume_on_too_many_ranks_is_not_offered_more_slots():
    job = ["train", CARTPOLE, *BRIEF, "env.count=2", "stop.after_steps=1", "--out", "run"]
    run(*job, status=75)
    message = run(*job, "--resume", "--ranks", 3, status=2).stderr
    assert "at most 2 ranks" in message and "env.count=" not in message


@pytest.mark.parametrize(
    ("change", "afresh"),
    [
        ("env.options.max_episode_steps=3", True),
        ("eval.max_steps=3", True),
        ("eval.env.options.max_episode_steps=3", True),
        ("eval.every_steps=512", False),
    ],
)
def test_the_best_is_judged_afresh_when_scores_mean_something_else(change, afresh):
    job = ["train", CARTPOLE, *BRIEF, "eval.every_steps=256", "checkpoint.keep=1", "--out", "run"]
    run(*job)
    old = final_state("run")
    assert ("judged afresh" in run(*job, change, "total_steps=1024", "--resume").stderr) == afresh
    scores = [line["eval_return"] for line in metrics("run") if "eval_return" in line]
    assert final_state("run")["counters/best_return"] == (3 if afresh else max(scores))
    assert Path(f"run/checkpoints/best-{old['counters/best_step'][0]}/model.h5").exists() == afresh


def test_a_second_job_in_one_process_examines_its_environment_again():
    module = (
        "import gymnasium, quirky_toys\n"
        "class Edited(quirky_toys.Coin):\n"
        "    action_space = gymnasium.spaces.Discrete({})\n"
        "gymnasium.register('Edited-v0', Edited)\n"
    )
    Path("edited.py").write_text(module.format(2))
    Path("later.py").write_text(module.format(13))
    Path("job.yaml").write_text("{env: {id: 'gymnasium:edited:Edited-v0'}, algorithm: {name: a2c}, total_steps: 64}")
    env = {"PYTHONPATH": os.pathsep.join([python_harness.VARIABLES["PYTHONPATH"], "."])}
    python_harness.run("job.yaml", "later.py", "edited.py", program=BUILD / "bin/lockstep_two_jobs", env=env)
    policies = [policy_of(Path(folder, "checkpoints/latest/model.h5")) for folder in ("first", "second")]
    assert [policy["actions"][0]["size"] for policy in policies] == [2, 13]


def test_a_deterministic_policy_stored_with_the_largest_float_as_a_bound_still_opens():
    job = ["train", "reach.yaml", "--out", "run"]
    Path("reach.yaml").write_text(
        "{env: {id: 'plugin:./libreach.so'}, algorithm: {name: d4pg}, replay: {capacity: 2000}, total_steps: 64}"
    )
    build(name="reach")
    run(*job)
    # As the first release wrote it.
    model = Path("run/checkpoints/latest/model.h5")
    policy = policy_of(model)
    policy["actions"][0]["low"][1] = float(np.finfo(np.float32).min)
    with h5py.File(model, "r+") as file:
        config = re.sub(r"\n  inputs: .*", "", file["config"][0].decode())
        del file["policy"], file["config"]
        file["config"] = np.array([config.encode()])
        file["policy"] = np.array([json.dumps(policy).encode()])
    shutil.rmtree("include")
    build(
        ("low[] = {-1, -1}", "low[] = {-1, -3.40282347e38F}"),
        ("actions[slot * kSides + side]", "actions[slot * kSides]"),
        name="reach",
    )
    assert score()["episodes"] == 20
    assert "Trained to step" in run(*job, "total_steps=1024", "--resume").stdout
    assert policy_of(model)["actions"] == policy["actions"]
