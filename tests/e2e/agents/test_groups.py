"""Several agents: groups, ranks, resuming and the GPU, on nim.c and Hanabi, which start at once."""

import json
from pathlib import Path

import h5py
import numpy as np
import plugins
import pytest
from harness import (
    CONFIGS,
    FOR_TESTS,
    SimulatedNode,
    assert_same_bits,
    final_state,
    metrics,
    plan,
    probe,
    run,
)

NIM = plugins.EXAMPLE / "nim.yaml"
BRIEF = ["total_steps=420", "env.count=6", "algorithm={rollout_steps: 7, epochs: 2, minibatches: 1}"]
BRIEF += ["network.hidden=[8]", "eval={episodes: 4, max_steps: 20}"]
JOBS = {
    "self-play": [NIM, *BRIEF, "algorithm.normalize_observations=true", "self_play={pool: 2, every_steps: 80}"],
    "two recurrent groups": [NIM, *BRIEF, "algorithm.name=mappo", "agents.groups=separate", "network.lstm=[4]"],
    "hanabi": [CONFIGS / "mappo/hanabi_small.yaml", *BRIEF, "env.options.players=3", "agents.ids=true"],
    "r2d2": [CONFIGS / "r2d2/cartpole.yaml", "env={id: 'plugin:./libnim.so', count: 6}", "total_steps=420"],
}
JOBS["r2d2"] += ["algorithm={rollout_steps: 7, batch_size: 4}", "replay.warmup=40", "network={hidden: [8], lstm: [4]}"]


@pytest.fixture(autouse=True)
def nim():
    plugins.build(name="nim")


def parameters(folder):
    found = {name: array for name, array in final_state(folder).items() if "parameters/" in name}
    assert found
    return found


def assert_close(left, right, tolerance=2e-5):
    for name, array in parameters(left).items():
        np.testing.assert_allclose(parameters(right)[name], array, rtol=0, atol=tolerance, err_msg=name)


def score(*arguments, **options):
    return json.loads(run("eval", *arguments, "--json", **options).stdout)


@pytest.mark.parametrize("name", JOBS)
def test_a_resume_has_the_bits_of_an_unbroken_run(name):
    run("train", *JOBS[name], "--out", "whole")
    run("train", *JOBS[name], "stop.after_steps=200", "--out", "broken", status=75)
    run("train", *JOBS[name], "--out", "broken", "--resume")
    assert_same_bits(final_state("whole"), final_state("broken"))


def test_a_run_moves_to_other_ranks_with_its_unfinished_turns():
    job = JOBS["two recurrent groups"]
    run("train", *job, "--out", "whole")
    run("train", *job, "stop.after_steps=200", "--out", "moved", status=75, ranks=2)
    assert final_state("moved")["groups/first/rollout/unfinished/flags"].any()
    run("train", *job, "--out", "moved", "--resume", ranks=4)
    assert_close("whole", "moved")


@pytest.mark.parametrize("name", ["self-play", "hanabi"])
def test_the_first_gradient_agrees_on_one_two_and_three_ranks(name):
    job = [*JOBS[name], "total_steps=1", "env.count=10", "algorithm={rollout_steps: 8, minibatches: 2}"]
    alone, *others = (probe(*job, ranks=ranks)[0][0] for ranks in (1, 2, 3))
    names = [name for name in alone if name.startswith("first_gradient/")]
    assert any(alone[name].any() for name in names)
    for other in others:
        for name in names:
            np.testing.assert_allclose(other[name], alone[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("name", "overrides", "ranks"),
    [
        ("self-play", [], 2),
        ("self-play", ["actors.device=cpu"], None),
        ("two recurrent groups", ["actors.overlap=true"], None),
        ("two recurrent groups", ["device.lstm=cudnn"], None),
        ("hanabi", [], None),
    ],
)
def test_a_simulated_gpu_learns_what_the_cpu_does(name, overrides, ranks):
    run("train", *JOBS[name], "--out", "cpu")
    node = SimulatedNode(8, 8)
    job = [*JOBS[name], *overrides, "device.tf32=false", "--out", "gpu"]
    result = run("train", *job, env=node.env, ranks=ranks, program=FOR_TESTS)
    assert "graphs=true" in result.stderr
    assert "warning" not in result.stderr
    assert_close("cpu", "gpu", 1e-4)


def test_learning_allocates_nothing():
    for name in ("self-play", "two recurrent groups"):
        assert "allocations: 0" in run("allocations", name, *JOBS[name], program=FOR_TESTS).stdout


def test_self_play_learns_to_win_whenever_it_can():
    run("train", NIM, "--out", "run")
    random = score("run", "--episodes", 2000)
    # Best play wins 99.7% of the games against random play.
    assert [team["win_rate"] > 0.97 for team in random["teams"].values()] == [True, True]
    assert random["win_rate"] + random["loss_rate"] == pytest.approx(1)
    # Between two perfect players, the first wins unless it starts from 16 stones.
    mirror = score("run", "--episodes", 2000, "--opponent", "run")["teams"]
    assert mirror["first"]["win_rate"] == pytest.approx(0.75, abs=0.05)
    assert mirror["second"]["win_rate"] == pytest.approx(0.25, abs=0.05)
    assert score("run", "--opponent", "none").keys().isdisjoint({"teams", "win_rate"})
    last = metrics("run")[-1]
    assert last["eval_win_rate"] > 0.97
    assert last["episode_return"] == 0

    run("train", NIM, "total_steps=1024", "eval.opponent=run", "--out", "novice")
    assert metrics("novice")[-1]["eval_loss_rate"] > 0.7


def test_the_pool_is_in_the_plan_and_holds_the_last_snapshots():
    def pool_bytes(size):
        (rank,) = plan(NIM, "network.hidden=[256,256]", f"self_play.pool={size}")["ranks"]
        return rank["host_bytes"]

    weights = 2 * (18 * 256 + 257 * 256) + 257 * 4
    assert pool_bytes(101) - pool_bytes(1) == pytest.approx(100 * 4 * weights, rel=0.01)

    job = [*JOBS["self-play"], "self_play.every_steps=126", "checkpoint={every_steps: 126, keep: 9}"]
    run("train", *job, "--out", "run")
    pool = final_state("run")["self_play/pool/policy.0.weight"]
    for place, step in enumerate([252, 378]):  # after those of steps 0 and 126
        with h5py.File(f"run/checkpoints/{step}/model.h5") as file:
            assert np.array_equal(pool[place], file["parameters/policy.0.weight"])


def test_each_group_has_its_own_metrics_scores_and_export():
    run("train", *JOBS["two recurrent groups"], "self_play.pool=0", "--out", "run")
    last = metrics("run")[-1]
    assert last["group/first/episode_return"] == -last["group/second/episode_return"]
    assert last["value_loss"] == pytest.approx((last["group/first/value_loss"] + last["group/second/value_loss"]) / 2)
    groups = score("run")["groups"]
    assert groups["first"]["mean_return"] == last["group/first/eval_return"] == -groups["second"]["mean_return"]
    run("report", "run")
    assert "group/second/eval_return" in Path("run/report.html").read_text()

    assert "first, second; choose one with --group" in run("convert", "run", "x.onnx", status=2).stderr
    assert "has no group third; it has first, second" in run("convert", "run", "x.h5", "--group=third", status=2).stderr
    run("convert", "run", "second.safetensors", "--group", "second")
    run("convert", "second.safetensors", "second.h5")
    assert json.loads(run("inspect", "second.h5", "--json").stdout)["groups"] == {"second": ["second"]}
    assert "no policy for first" in run("eval", "second.h5", status=2).stderr
    assert list(score("second.h5", "--opponent", "random")["teams"]) == ["second"]

    start = ["network.init_from=run", "algorithm.learning_rate=0", "total_steps=1", "--out", "again"]
    run("train", *JOBS["two recurrent groups"], *start)
    assert_same_bits(parameters("run"), parameters("again"))


def test_policies_of_different_algorithms_play_hanabi_together():
    run("train", *JOBS["hanabi"], "--out", "mappo")
    run("train", CONFIGS / "r2d2/hanabi_small.yaml", "env.options.players=3", "total_steps=1", "--out", "r2d2")
    assert score("mappo", "--partner", "r2d2")["episodes"] == 4


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["agents.groups={a: [first]}"], "second is left out, and each agent must be listed once"),
        (["agents.groups={a: ['*'], b: second}"], "second is listed twice"),
        (["agents.groups={a: [third]}"], 'no agent matches "third"; the agents are first, second'),
        (["agents.groups={a/b: ['*']}"], "may have only letters"),
        (["agents.groups=each"], "one of auto, separate"),
        (["agents.teams={all: '*'}"], "self_play.pool: needs two teams or more"),
        (["self_play={pool: 0, every_steps: 9}"], "needs a pool of earlier policies"),
        (["eval.opponent=nowhere"], "expected none, random or a checkpoint"),
        (["algorithm.name=dqn"], "has several players, and this algorithm trains one; try ppo, mappo or r2d2"),
        (["env.id=CartPole-v1"], "self_play.pool: applies to several agents"),
    ],
)
def test_bad_settings_are_refused(overrides, expected):
    assert expected in run("plan", NIM, *overrides, status=2).stderr


def test_check_passes_the_example_and_finds_a_turn_that_is_nobodys():
    assert "FAILED" not in run("check", "plugin:./libnim.so").stdout
    Path("include").rename("earlier")
    plugins.build(("agent == game->mover ?", "game->stones > 5 ?"), name="nim")
    assert "no agent is to act" in run("check", "plugin:./libnim.so", status=1).stdout
