from pathlib import Path

import numpy as np
import pytest
from exports import job, refused, scramble, trained
from harness import FOR_TESTS, arrays, assert_same_bits, probe, run


def part(state, prefix):
    found = {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
    assert found
    return found


@pytest.mark.parametrize(("name", "ranks"), [("masked_dict", 2), ("cnn_dict", None), ("r2d2", None)])
def test_every_rank_starts_with_the_weights_and_the_normaliser(name, ranks):
    saved = arrays(scramble(trained(name)))
    run("convert", "run", "policy.h5")
    for dumps in probe(*job(name), "network.init_from=policy.h5", "seed=2", ranks=ranks):
        first = dumps[0]
        assert_same_bits(part(first, "parameters/"), part(saved, "parameters/"))
        for moment, values in part(saved, "normalizers/observations/").items():
            np.testing.assert_allclose(first[f"normalizers/observations/{moment}"], values, rtol=1e-15)
        assert not any(values.any() for values in part(first, "optimizer/first_moment/").values())


def test_a_whole_checkpoint_gives_its_critic_too():
    saved = arrays(scramble(trained("d4pg")))
    first = probe(*job("d4pg"), "network.init_from=run", "seed=2")[0][0]
    assert_same_bits(part(first, "target/"), part(saved, "parameters/"))
    assert_same_bits(part(first, "critic/parameters/"), part(saved, "critic/parameters/"))
    wider = [*job("d4pg"), "network.critic_hidden=[9]", "--out", "second"]
    assert "leave the critic out" in run("train", *wider, "network.init_from=run", status=2).stderr
    run("convert", "run", "policy.h5")
    run("train", *wider, "network.init_from=policy.h5")


def test_eval_and_resume_do_not_need_the_file():
    trained("mlp")
    run("convert", "run", "policy.h5")
    second = ["train", *job("mlp"), "network.init_from=policy.h5", "--out", "second", "--resume"]
    run(*second)
    Path("policy.h5").unlink()
    run("eval", "second")
    assert "Resuming" in run(*second, "total_steps=128").stderr


def test_another_network_is_refused():
    trained("lstm", "network={lstm: [10], shared: true}")
    cases = {
        "trunk.0.weight has shape [12, 4] where [12, 6] is needed": "env.id=Acrobot-v1",
        "it has no parameters/trunk.4.weight, of shape [10, 10]": "network.hidden=[12,10,10]",
        "no place for parameters/trunk_lstm.0.weight_ih_l0": "network.lstm=[]",
        "has the activation tanh, not relu": "network.activation=relu",
        "set algorithm.normalize_observations=false": "algorithm.normalize_observations=true",
        "network.init_from: absent.h5: No such file": "network.init_from=absent.h5",
    }
    same = [*job("lstm"), "network={lstm: [10], shared: true, init_from: run}", "--out", "second"]
    for expected, override in cases.items():
        message = run("train", *same, override, status=2, program=FOR_TESTS).stderr
        assert expected in message
        assert not Path("second/metrics.jsonl").exists()
    assert "network.init_from" in refused("train", *same, "network.init_from=[a]")
    run("train", *same)
