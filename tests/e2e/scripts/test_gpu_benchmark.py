"""The GPU benchmark, run small on the CPU: the peers learn, do Lockstep's work, and keep to the rules of a capture."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()
sys.path.insert(0, str(ROOT / "bench/gpu"))

import peer  # noqa: E402
from cuda_graphs import Graphs  # noqa: E402
from measurement import Measurement  # noqa: E402
from processes import Runner  # noqa: E402
from settings import FULL, SMALL, shrink  # noqa: E402
from table import EAGER, GRAPHS, LOCKSTEP, Table  # noqa: E402

torch.set_num_threads(1)  # threads that spin are very slow on a busy machine
CPU = torch.device("cpu")
LEAST_RETURNS = {"cartpole": 60, "cnn": 35, "her": -2.7, "r2d2": 20}  # chance gets 22, 16, -3.75 and 3


def run_benchmark(out, *words, root=ROOT, **variables):
    own = {"LOCKSTEP_BUILD": str(BUILD), "LOCKSTEP_PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    own["PYTHONDONTWRITEBYTECODE"] = ""  # or each peer would compile PyTorch
    command = [root / "bench/gpu/run", "--size", "small", "--out", out, *words]
    result = subprocess.run(command, env=os.environ | own | variables, capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stderr
    assert (out / "report.txt").read_text() == result.stdout, result.stderr
    return result.returncode, result.stdout, json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def measurements(tmp_path_factory):
    status, text, report = run_benchmark(tmp_path_factory.mktemp("benchmark") / "the results", "--device", "cpu")
    assert status == 0, text
    return {name: workload["measurements"] for name, workload in report["workloads"].items()}


@pytest.mark.parametrize("name", SMALL)
def test_both_sides_learn_from_equal_work(measurements, name):
    ours, theirs = measurements[name]["Lockstep"], measurements[name]["PyTorch, eager"]
    for count in ("steps", "updates", "parameters"):
        assert ours[count] == theirs[count] > 0
    assert ours["episode_return"] > LEAST_RETURNS[name]
    assert theirs["episode_return"] > LEAST_RETURNS[name]
    assert theirs["lockstep_lead"] == pytest.approx(ours["rate"] / theirs["rate"])


@pytest.mark.parametrize("name", FULL)
def test_lockstep_accepts_the_full_size(tmp_path, name):
    overrides = Runner(BUILD, "", tmp_path, "full", "cpu", "true").overrides(name)
    subprocess.run([BUILD / "bin/lockstep", "plan", ROOT / FULL[name].config, *overrides], check=True)


def test_a_lead_is_given_only_for_equal_work():
    table = Table(FULL["r2d2"])
    table.add(LOCKSTEP, Measurement(1, 800, 10, 99, 60, gpu_paths={"lstm": "cudnn", "tf32": True}), tf32=True)
    table.add(EAGER, Measurement(3, 800, 10, 99, 60), tf32=True)
    table.add(GRAPHS, Measurement(2, 800, 9, 99, 60), tf32=True)
    assert (table.lead(EAGER), table.lead(GRAPHS)) == (3, None)
    assert list(table.failures) == [GRAPHS]
    assert "lstm=cudnn tf32=true" in table.text("")

    table.add(LOCKSTEP, Measurement(1, 800, 10, 99, 60, gpu_paths={"tf32": False}), tf32=True)
    assert table.lead(EAGER) is None


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays the operators that it saw, on the same memory and with the same scalars."""

    # On a GPU these wait for the device or copy from the host, which ends a capture.
    FORBIDDEN = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh")

    def __init__(self):
        super().__init__()
        self.calls = []
        self.ran_in_capture = True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket.__name__ not in self.FORBIDDEN
        outputs = operator(*args, **(kwargs or {}))
        if operator.namespace == "aten" and not operator.is_view and torch.Tag.inplace_view not in operator.tags:
            # Aliases, since a later operator may change a tensor's shape.
            self.calls.append((operator, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, outputs))))
        return outputs

    @torch.no_grad()
    def replay(self):
        if self.ran_in_capture:
            self.ran_in_capture = False
            return
        for operator, args, kwargs, outputs in self.calls:
            for static, new in zip(tree_leaves(outputs), tree_leaves(operator(*args, **kwargs)), strict=True):
                if static is not None:
                    static.copy_(new)


@pytest.mark.parametrize("name", SMALL)
def test_replaying_the_step_functions_gives_the_eager_result(monkeypatch, name):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM keeps a workspace only under autograd
    workload = shrink(name, 15 if name == "r2d2" else 5, SMALL[name].settings | {"algorithm.epochs": 1})
    results = []
    for graphs in (Graphs(enabled=False), Graphs(enabled=True)):
        agent = peer.make_agent(workload, CPU, graphs)
        peer.train(agent, workload.iterations, CPU)
        results.append((agent.parameters, agent.statistics.returns))
    assert graphs.captured() == len(graphs.wrapped) > 0
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.fixture
def bundle(tmp_path):
    """Its program is a script, which a test writes."""
    root = tmp_path / "my bundle/lockstep"
    shutil.copytree(ROOT / "bench/gpu", root / "bench/gpu")
    for folder in ("bin", "hardware"):
        (root / folder).mkdir()
    shutil.copy(ROOT / "tests/hardware/nvidia_libraries.sh", root / "hardware")
    (root / "bin/lockstep").touch(0o755)
    (root / "bench/gpu/peer.py").write_text("import os, sys; sys.exit('path=' + os.environ['LD_LIBRARY_PATH'])")
    return root


def test_a_hang_and_a_crash_are_reported_and_the_rest_go_on(bundle, tmp_path):
    (bundle / "bin/lockstep").write_text("#!/bin/sh\ntrap '' TERM\n[ $1 = doctor ] || exec sleep 1000\n")
    status, text, report = run_benchmark(tmp_path / "out", "her", "--seconds", "9", root=bundle, LD_LIBRARY_PATH="")
    assert status == 1
    assert "FAILED 3 of its measurements" in text
    failures = report["workloads"]["her"]["failures"]
    assert "time limit" in failures["Lockstep"]
    assert "status 1" in failures["PyTorch, CUDA graphs"]


def test_only_lockstep_gets_the_libraries_that_were_found(bundle, tmp_path):
    (bundle / "bin/lockstep").write_text('#!/bin/sh\necho "path=$LD_LIBRARY_PATH" >&2\nexit 1\n')
    (bundle / "hardware/nvidia_libraries.sh").write_text("find_nvidia_libraries() { LD_LIBRARY_PATH+=:/found; }")
    _, _, report = run_benchmark(tmp_path / "out", "her", root=bundle, LD_LIBRARY_PATH="/given")
    failures = report["workloads"]["her"]["failures"]
    assert failures["Lockstep"].endswith("path=/given:/found")
    assert failures["PyTorch, eager"].endswith("path=/given")


def test_the_simulated_node_is_called_simulated(cuda_build, tmp_path):
    libraries = cuda_build / "simulated_gpu"
    (tmp_path / "node").mkdir()
    status, text, report = run_benchmark(
        tmp_path / "out",
        "her",
        "--tf32=false",
        LD_LIBRARY_PATH=os.pathsep.join(filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")])),
        LOCKSTEP_CUDA_MODULE=str(libraries / "liblockstep_cuda_simulated.so"),
        CUDA_VISIBLE_DEVICES="0",
        SIMULATED_GPU_DIR=str(tmp_path / "node"),
        SIMULATED_GPUS="8192",
    )
    assert status == 0, text
    assert report["simulated"]
    assert "BitFlip, simulated" in text
    assert "GPU 0" in text
    assert report["workloads"]["her"]["measurements"]["Lockstep"]["device_bytes"] > 0
