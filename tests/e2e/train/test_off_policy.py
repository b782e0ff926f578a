import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    CONFIGS,
    FOR_TESTS,
    MIB,
    SimulatedNode,
    arrays,
    assert_same_bits,
    final_state,
    measures_memory,
    metrics,
    plan,
    probe,
    run,
)
from small_jobs import OFF_POLICY as JOBS

HALF = ["stop.after_steps=610"]


@pytest.mark.parametrize("job", JOBS)
def test_resuming_is_exact_with_a_replay_that_has_wrapped(job):
    run("train", *JOBS[job], "--out", "whole", ranks=2)
    run("train", *JOBS[job], *HALF, "--out", "pieces", ranks=2, status=75)
    assert final_state("pieces")["counters/updates"] > 0
    run("train", *JOBS[job], "--resume", "--out", "pieces", ranks=2)
    assert_same_bits(final_state("whole"), final_state("pieces"))


@pytest.mark.parametrize("job", ["d4pg", "hanabi", "r2d2", "sac", "td3", "dqn"])
def test_the_replay_is_dealt_out_to_other_ranks(job):
    idle = ["replay.capacity=1200", "algorithm.learning_rate=0", "replay.priority_exponent=0"]
    run("train", *JOBS[job], *idle, "--out", "whole")
    run("train", *JOBS[job], *idle, *HALF, "--out", "pieces", ranks=2, status=75)
    run("train", *JOBS[job], *idle, "--resume", "--out", "pieces", ranks=3)
    whole, pieces = final_state("whole"), final_state("pieces")
    for name in (name for name in whole if name.startswith("replay/") and name != "replay/observations"):
        np.testing.assert_allclose(whole[name], pieces[name], atol=1e-3, err_msg=name)


def test_the_replay_can_be_kept_in_the_newest_checkpoint_alone():
    job = [*JOBS["her"], "checkpoint.every_steps=300"]
    run("train", *job, "--out", "whole")
    run("train", *job, "replay.save=newest", *HALF, "--out", "run", status=75)
    run("train", *job, "replay.save=newest", "--resume", "--out", "run")
    assert [path.parent.name for path in Path("run/checkpoints").glob("[0-9]*/replay-0.h5")] == ["1200"]
    assert "replay/actions" not in final_state("run")
    assert_same_bits(final_state("whole"), final_state("run") | arrays("run/checkpoints/latest/replay-0.h5"))


@pytest.mark.parametrize("job", ["her", "hanabi", "r2d2"])
def test_a_replay_that_was_left_out_fills_again(job):
    job = [*JOBS[job], "replay.save=none", "report.every_steps=1"]
    run("train", *job, *HALF, "--out", "run", status=75)
    assert not [name for name in final_state("run") if name.startswith("replay/")]
    before = len(metrics("run"))
    assert run("train", *job, "--resume", "--out", "run", ranks=2).stderr.count("has no replay") == 1
    lines = metrics("run")
    assert lines[before]["replay_items"] < lines[before - 1]["replay_items"]
    assert lines[-1]["updates"] > lines[before]["updates"]


def test_the_ratio_of_updates_to_steps_is_the_configs():
    run("train", *JOBS["her"], "replay.warmup=0", "--out", "run", ranks=3)
    assert all(line["updates"] * 15 == line["step"] for line in metrics("run"))


def test_an_episode_longer_than_its_share_of_the_replay():
    run("train", *JOBS["her"], "env.options.max_episode_steps=1000", "replay={capacity: 30, warmup: 0}", "--out", "run")
    assert metrics("run")[-1]["updates"] == 80


@pytest.mark.parametrize(("job", "drawn"), [("d4pg", "batch/slots"), ("r2d2", "batch/items")])
@pytest.mark.parametrize(("batch_size", "ranks"), [(1, 2), (3, 2), (4, 3), (2, 4)])
def test_each_rank_supplies_its_share_of_the_batches(job, drawn, batch_size, ranks):
    dumps = probe(*JOBS[job], f"algorithm={{batch_size: {batch_size}, updates: 1}}", "total_steps=900", ranks=ranks)
    draws = np.array([[len(dump.get(drawn, [])) for dump in own[-13:-1]] for own in dumps])
    slots = np.array([len(own[0]["actors/starting"]) for own in dumps])
    assert draws.sum(axis=0).tolist() == [batch_size] * 12
    assert draws.sum(axis=1).tolist() == (12 * batch_size * slots // 6).tolist()


@pytest.mark.parametrize(
    ("job", "overrides", "waiting"),
    [
        ("her", ["env.options.bits=3"], 0),
        ("d4pg", ["env.options.max_episode_steps=4", "algorithm.n_step=3"], 0),
        ("d4pg", ["env.options.max_episode_steps=7", "algorithm.n_step=3"], 2 * 6),
    ],
)
def test_the_normalizer_sees_each_transition_once(job, overrides, waiting):
    """`waiting` counts the last steps of unfinished episodes, whose returns are not yet known."""
    run("train", *JOBS[job], *overrides, "algorithm.normalize_observations=true", "total_steps=240", "--out", "run")
    assert final_state("run")["normalizers/observations/count"] == pytest.approx(240 - waiting, abs=0.01)


def test_a_rank_with_an_empty_replay_takes_part():
    job = [*JOBS["hanabi"], "env.count=3", "replay.warmup=0", "algorithm.rollout_steps=1", "report.every_steps=1"]
    run("train", *job, "total_steps=90", "--out", "run", ranks=3)
    first = next(line for line in metrics("run") if line["updates"] > 0)
    assert first["replay_items"] < 3
    assert np.isfinite(first["value_loss"])


def test_returns_outside_the_support_are_warned_of_once():
    assert "support" not in run("train", *JOBS["d4pg"]).stderr
    message = run("train", *JOBS["d4pg"], "algorithm.value_min=-5", ranks=2).stderr
    assert len(re.findall("outside the critic's support.*algorithm.value_min", message)) == 1


@pytest.mark.parametrize(
    ("job", "override", "advice"),
    [
        ("her", "env={id: Pendulum-v1}", "env.options.bits"),
        ("her", "algorithm.n_step=3", "must be 1 with relabelling"),
        ("d4pg", "env.id=CartPole-v1", "continuous actions"),
        ("d4pg", "replay={capacity: 6, warmup: 0}", "replay.capacity=54 would work"),
        ("d4pg", "network.lstm=[4]", "does not apply"),
        ("r2d2", "env.id=Pendulum-v1", "one discrete action"),
        ("hanabi", "algorithm.burn_in=2", "learned whole"),
        ("sac", "env.id=CartPole-v1", "continuous actions"),
        ("sac", "algorithm.value_min=-5", "set algorithm.atoms"),
        ("sac", "algorithm.log_std_max=-20", "must be above algorithm.log_std_min"),
        ("td3", "algorithm.target_every=4", "a multiple of algorithm.policy_delay, 3"),
        ("td3", "algorithm.noise_min=0.2", "a number from 0 to 0.1"),
        ("td3", "network.critic_hidden=[4]", "use network.value_hidden"),
        ("d4pg", "network.value_hidden=[4]", "another name"),
        ("dqn", "env.id=Pendulum-v1", "try ppo or sac"),
        ("dqn", "env.id=Hanabi-v0", "several players"),
        ("dqn", "network.value_inputs=[obs]", "a value network or a Q critic"),
        ("iql", "replay.warmup=1000", "more than replay.capacity"),
    ],
)
def test_settings_that_cannot_work(job, override, advice):
    assert advice in run("train", *JOBS[job], override, status=2).stderr


def test_a_replay_too_large_is_refused_with_a_capacity_that_fits():
    refused = plan(*JOBS["d4pg"], "replay.capacity=1e9", "memory.host_limit=1GiB", status=3)
    assert refused["overrides"][0][0].startswith("replay.capacity=")


def test_the_published_hanabi_replay_is_small():
    (rank,) = plan(CONFIGS / "r2d2/hanabi_sad.yaml", "replay.capacity=131072", "--ranks", 1)["ranks"]
    assert 131072 * 200 < sum(item["bytes"] for item in rank["items"] if item["name"].startswith("replay/")) <= 64 * MIB


@pytest.mark.parametrize("job", ["her", "d4pg", "hanabi", "r2d2"])
@measures_memory
@pytest.mark.full
def test_memory_stays_flat_over_turnovers_and_evaluations(job):
    run("train", *JOBS[job], "total_steps=16200", "eval.every_steps=30", "checkpoint.every_steps=1500", "--out", "run")
    lines = [line for line in metrics("run") if line["step"] > 1200]
    assert sum("eval_return" in line for line in lines) == 500
    assert max(line["host_bytes"] for line in lines) - lines[0]["host_bytes"] < MIB


@pytest.mark.parametrize("job", JOBS)
def test_acting_and_learning_allocate_nothing(job):
    result = run("allocations", ".", *JOBS[job], program=FOR_TESTS, ranks=2)
    assert re.findall(r"allocations: (\d+)", result.stdout) == ["0", "0"]


def test_r2d2_learns_from_ragged_batches_of_images(minimal):
    job = ["env.id=Pixels-v0", "network={filters: [8], kernels: [4], strides: [4], hidden: [16], lstm: []}"]
    job += ["algorithm={name: r2d2, gamma: 0, sequence_length: 4, batch_size: 8, learning_rate: 1e-2, epsilon: 0.5}"]
    run("train", minimal, *job, "total_steps=3e4", "--out", "run", program=FOR_TESTS)
    assert metrics("run")[-1]["eval_return"] >= 9.5


@pytest.mark.parametrize("name", ["dqn", "pqn"])
def test_q_learners_learn_from_images(minimal, name):
    job = ["env.id=Pixels-v0", "network={filters: [8], kernels: [4], strides: [4], hidden: [16]}", "total_steps=1.2e4"]
    job += [f"algorithm={{name: {name}, gamma: 0, learning_rate: 3e-3, rollout_steps: 8}}"]
    run("train", minimal, *job, *["algorithm.updates=4"] * (name == "dqn"), "--out", "run", program=FOR_TESTS)
    assert metrics("run")[-1]["eval_return"] >= 9.5


def test_value_hidden_is_the_critics_in_every_algorithm():
    for job in ("her", "sac"):
        run("train", *JOBS[job], "network.value_hidden=[5, 3]", "total_steps=30", "--out", job)
        assert final_state(job)["critic/parameters/critic.2.weight"].shape == (3, 5)


def test_three_ranks_share_a_simulated_card():
    node = SimulatedNode(12)
    run("train", *JOBS["her"], "total_steps=90", "device.memory_fraction=0.2", "--out", "run", ranks=3, env=node.env)
    assert len(node.processes()) == 3
    assert metrics("run")[-1]["updates"] > 0


def test_two_checkpoints_play_together():
    for name, overrides in {"a": [], "b": ["seed=2", "env.options.labels=false", "network.lstm=[5]"]}.items():
        run("train", *JOBS["hanabi"], *overrides, "--out", name)

    def play(*words, **launch):
        return json.loads(
            run("eval", *words, "seed=1", "eval.max_steps=99", "--episodes", 300, "--json", **launch).stdout
        )

    alone, together = play("a"), play("a", "--partner", "b")
    assert play("a", "--partner", "a") == alone
    on_two_ranks = play("a", "--partner", "b", ranks=2)
    assert on_two_ranks.pop("groups")["player"] == pytest.approx(together.pop("groups")["player"])
    assert on_two_ranks == pytest.approx(together)
    assert together["mean_length"] not in (alone["mean_length"], play("b")["mean_length"])
    assert alone["standard_error"] == pytest.approx(alone["std_return"] / np.sqrt(299))
    assert alone["success_rate"] == 0

    run("train", *JOBS["r2d2"], "--out", "other")
    assert "but the environment" in run("eval", "a", "--partner", "other", status=2).stderr
    assert "several players" in run("eval", "other", "--partner", "other", status=2).stderr
