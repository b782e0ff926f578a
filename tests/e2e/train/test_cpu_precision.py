"""device.precision=bf16 on CPUs. Each test holds a processor with bf16 to one outcome, and any other to another."""

import json
from pathlib import Path

import numpy as np
from harness import BRIEF, CARTPOLE, FOR_TESTS, assert_parameters_close, assert_same_bits, final_state, run
from small_jobs import PIXELS

HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
BF16 = "device.precision=bf16"
PPO = [CARTPOLE, *BRIEF, "device.kind=cpu", "env.count=4", "algorithm.rollout_steps=8", "total_steps=96"]
JOB = [*PPO, *PIXELS, "network.hidden=[256,256]"]
LACKS_BF16 = "processors with AVX512-BF16 on every rank, so this job computes in fp32"


def train(*arguments, out, **options):
    return run("train", *arguments, "--out", out, program=FOR_TESTS, **options).stderr


def has_rounded_copies(folder):
    return any(
        "bf16" in item["name"] for item in json.loads(Path(folder, "plan.json").read_text())["ranks"][0]["items"]
    )


def test_it_is_used_where_the_processor_has_it_and_resumes_exactly():
    train(*JOB, out="full")
    output = train(*JOB, BF16, out="whole")
    assert ("Precision: bf16 in" in output, LACKS_BF16 in output) == (HAS_BF16, not HAS_BF16)
    assert has_rounded_copies("whole") == HAS_BF16
    full, whole = final_state("full"), final_state("whole")
    assert_parameters_close(full, whole, 2e-2)
    assert np.array_equal(full["parameters/trunk.0.weight"], whole["parameters/trunk.0.weight"]) != HAS_BF16
    train(*JOB, BF16, "stop.after_steps=1", out="run", status=75)
    train(*JOB, "--resume", "device.threads=2", out="run")
    assert_same_bits(whole, final_state("run"))


def test_ranks_without_it_warn_once_and_compute_in_fp32():
    without = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert train(*JOB, BF16, out="asked", ranks=2, env=without).count(LACKS_BF16) == 1
    train(*JOB, out="full", ranks=2, env=without)
    assert_same_bits(final_state("full"), final_state("asked"))
    assert not has_rounded_copies("asked")


def test_a_small_network_is_told_that_it_stays_in_fp32():
    assert ("256 inputs and outputs or more" if HAS_BF16 else LACKS_BF16) in train(*PPO, BF16, out="run")
