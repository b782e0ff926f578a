import json

import pytest
from harness import BRIEF, CARTPOLE, FOR_TESTS, assert_parameters_close, assert_same_bits, final_state, run

CUES = ["env={id: Cue-v0, count: 16}", "total_steps=1e5", "network={hidden: [16], shared: true}"]
CUES += ["algorithm={learning_rate: 5e-3, rollout_steps: 64, minibatches: 2}"]
RECURRENT = [CARTPOLE, *BRIEF, "env.id=Mixed-v0", "network.lstm=[8]"]


def train(*arguments, **options):
    return run("train", *arguments, program=FOR_TESTS, **options)


@pytest.mark.parametrize(("lstm", "least", "most"), [("[32]", 0.95, 1), ("[]", 0.2, 0.3)])
def test_a_cue_is_recalled_only_with_an_lstm(minimal, lstm, least, most):
    train(minimal, *CUES, f"network.lstm={lstm}", "--out", "run", ranks=2)
    result = json.loads(run("eval", "run", "seed=9", "--episodes", 2000, "--json", program=FOR_TESTS).stdout)
    assert least <= result["mean_return"] <= most


def test_resuming_keeps_the_recurrent_state():
    train(*RECURRENT, "total_steps=1024", "--out", "whole", ranks=2)
    train(*RECURRENT, "total_steps=1024", "stop.after_steps=1", "--out", "pieces", ranks=2, status=75)
    assert final_state("pieces")["actors/recurrent_state"].any()
    train(*RECURRENT, "total_steps=1024", "--resume", "--out", "pieces", ranks=2)
    assert_same_bits(final_state("whole"), final_state("pieces"))


def test_ranks_do_not_change_a_recurrent_run():
    train(*RECURRENT, "--out", "one")
    train(*RECURRENT, "--out", "three", ranks=3)
    assert_parameters_close(final_state("one"), final_state("three"))
