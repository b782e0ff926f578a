"""PPO's fused pass on the CPU, against the same jobs layer by layer."""

import pytest
from harness import BRIEF, FOR_TESTS, assert_parameters_close, final_state, metrics, plan, run

JOBS = {
    "tanh": [],
    "widest, bounds": [
        "env.id=Pendulum-v1",
        "network={hidden: [128, 96, 32], value_hidden: [32], activation: relu}",
        "algorithm={clip_value: true, entropy_weight: 0.01, learning_rate: 3e-3}",
    ],
    "skipping zeros": [
        "env={id: Pendulum-v1, count: 7}",
        "network={hidden: [128, 64, 64], value_hidden: [64, 128], activation: relu}",
        "algorithm.rollout_steps=58",
    ],
    "several tiles with a ragged end": ["env={id: Acrobot-v1, count: 7}", "algorithm.rollout_steps=58"],
    "micro-batches": ["memory.micro_batch=5"],
    "a mask": ["env.id=Hanabi-Small-v0", "algorithm.entropy_weight=0.1"],
    "several heads": ["env.id=Mixed-v0"],
}


def has_tiles(*job):
    (rank,) = plan(*job, "--ranks", 1, program=FOR_TESTS)["ranks"]
    return any(item["name"].endswith("/tiles") for item in rank["items"])


@pytest.mark.parametrize("name", JOBS)
def test_the_fused_pass_changes_only_the_rounding(minimal, name):
    job = [minimal, *BRIEF, "eval.episodes=0", "network.hidden=[64,64]", *JOBS[name]]
    assert (has_tiles(*job), has_tiles(*job, "device.fused_mlp=false")) == (True, False)
    run("train", *job, "--out", "fused", program=FOR_TESTS)
    run("train", *job, "device.fused_mlp=false", "--out", "plain", program=FOR_TESTS)
    assert_parameters_close(final_state("fused"), final_state("plain"), 2e-5)
    for field in ("policy_loss", "value_loss", "entropy", "gradient_norm", "approx_kl", "clip_fraction"):
        assert metrics("fused")[-1][field] == pytest.approx(metrics("plain")[-1][field], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("network", ["hidden: [48]", "hidden: [160]", "hidden: []", "shared: true", "activation: elu"])
def test_other_networks_go_layer_by_layer(minimal, network):
    assert not has_tiles(minimal, f"network={{{network}}}")


def test_a2c_takes_it_too(minimal):
    job = [minimal, "algorithm.name=a2c", "total_steps=400", "eval.episodes=0"]
    assert has_tiles(*job)
    run("train", *job, "--out", "fused")
    run("train", *job, "device.fused_mlp=false", "--out", "plain")
    assert_parameters_close(final_state("fused"), final_state("plain"), 2e-5)
