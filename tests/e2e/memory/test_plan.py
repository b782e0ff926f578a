import json
import re
from pathlib import Path

import pytest
from harness import CARTPOLE, GIB, MIB, measures_memory, plan, run, suggested_overrides


def test_a_described_cluster(minimal):
    result = plan(minimal, "env.count=100", "--ranks", 64, "--nodes", 8, "--gpus", "8x80GiB")
    assert result["fits"]
    assert [(rank["node"], rank["gpu"]) for rank in result["ranks"]] == [divmod(rank, 8) for rank in range(64)]
    for rank in result["ranks"]:
        assert rank["device_budget_bytes"] == 80 * GIB
        for place in ("host", "device"):
            assert rank[f"{place}_bytes"] == sum(item["bytes"] for item in rank["items"] if item["place"] == place)
    items = {item["name"]: item for item in result["ranks"][0]["items"] if item["place"] == "device"}
    assert (items["NCCL"]["basis"], items["rollout/actions"]["basis"]) == ("reserve", "exact")
    assert items["rollout/actions"]["bytes"] == 128 * 2 * 4


def test_the_table(minimal):
    table = run("plan", minimal, "env.count=100", "--ranks", 64, "--nodes", 8, "--gpus", "8x80GiB").stdout
    for expected in [
        r"CUDA context +600.0 MiB +reserve",
        r"parameters .* exact",
        r"budget 1.000 = 80.00 GiB",
        "Nodes .*8 ranks",
        "Disk: ",
    ]:
        assert re.search(expected, table)
    assert table.count("\n") < 200


def test_plan_and_train_agree():
    overrides = ["total_steps=4000", "network.hidden=[300,300]", "checkpoint.every_steps=800"]
    run("train", CARTPOLE, *overrides, "--out", "run", ranks=3)
    planned, used = plan(CARTPOLE, *overrides, "--ranks", 3), json.loads(Path("run/plan.json").read_text())

    def buffers(result):
        return [[item for item in rank["items"] if item["basis"] == "exact"] for rank in result["ranks"]]

    assert buffers(planned) == buffers(used)
    written = sum(path.stat().st_size for path in Path("run/checkpoints/latest").iterdir())
    assert planned["checkpoint_bytes"] == pytest.approx(written, rel=0.05)
    assert planned["disk_bytes"] == 5 * planned["checkpoint_bytes"]


@measures_memory
def test_plan_allocates_nothing(minimal):
    result = plan(minimal, "env.count=1e7", "--nodes", 1, prefix=["prlimit", f"--as={GIB}"])
    assert result["ranks"][0]["host_bytes"] > 50 * GIB


@pytest.mark.parametrize(
    "overrides",
    [
        ["env.count=1e5", "algorithm.rollout_steps=4096"],
        ["network.hidden=[20000,20000]"],
        ["env.count=1e8", "network.hidden=[1e5,1e5]"],
        ["memory.micro_batch=1e6", "env.count=1e4", "network.hidden=[1024]", "algorithm.minibatches=4"],
        ["env.count=1e9", "algorithm.rollout_steps=1e9"],
        ["network.hidden=[16777216,16777216]"],
    ],
)
def test_every_suggestion_fits(minimal, overrides):
    job = [minimal, *overrides, "memory.host_limit=1GiB", "--nodes", 1, "--ranks", 2]
    result = run("plan", *job, "--json", status=3)
    assert not json.loads(result.stdout)["fits"]
    assert "The largest items" in result.stderr or "more than a machine can address" in result.stderr
    assert suggested_overrides(result.stderr) == json.loads(result.stdout)["overrides"] != []
    for suggestion in suggested_overrides(result.stderr):
        assert plan(*job, *suggestion)["nodes"][0]["host_bytes"] <= GIB


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_MEM_PER_NODE": "200"},
        {"SLURM_MEM_PER_CPU": "50", "SLURM_CPUS_ON_NODE": "4"},
        {"SLURM_MEM_PER_GPU": "100", "SLURM_GPUS_ON_NODE": "2"},
    ],
)
def test_slurms_limits(minimal, variables):
    assert plan(minimal, env=variables)["nodes"][0]["host_limit_bytes"] == 200 * MIB
    assert plan(minimal, "memory.host_limit=100MiB", env=variables)["nodes"][0]["host_limit_bytes"] == 100 * MIB
    # Each rank would fit alone.
    message = run("train", minimal, "env.count=30000", "device.kind=cpu", ranks=2, env=variables, status=3).stderr
    assert message.count(next(iter(variables))) == 1


def test_available_memory_is_a_limit(minimal):
    assert "does not fit" in run("train", minimal, "env.count=1e9", "--out", "run", status=3).stderr
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "flags", [["--gpus", "8x"], ["--gpus", "2x24"], ["--ranks", 0], ["--ranks", 2, "--nodes", 3], ["--ranks", 9]]
)
def test_bad_descriptions(minimal, flags):
    assert "error:" in run("plan", minimal, *flags, status=2).stderr
