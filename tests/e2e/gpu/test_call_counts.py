"""What each algorithm asks of a GPU. A change to a count is a change to its speed, and belongs in docs/results.md."""

import sys

import pytest
from harness import ROOT, need

sys.path.insert(0, str(ROOT / "bench"))
from gpu_calls import MODULE, WORKLOADS, measure

# Operations, graph launches, allreduces, waits for the stream, bytes to the device and bytes to the host.
COUNTS = {
    "PPO, 64-64": {"step": (14, 1, 0, 1, 100, 16), "update": (41, 2, 1, 0, 16, 16)},
    "PPO, Nature CNN": {"step": (23, 1, 0, 1, 112_932, 16), "update": (51, 2, 1, 0, 16, 16)},
    "PPO, LSTM": {"step": (27.5, 0, 0, 1, 149, 32), "update": (50, 1, 1, 0, 144, 48)},
    "A2C, 64-64": {"step": (14, 1, 0, 1, 100, 16), "iteration": (128, 6, 1, 7, 688, 192)},
    "HER": {"step": (14, 1, 0, 1, 196, 240), "update": (117, 2, 2, 1, 1296, 0)},
    "D4PG": {"step": (14, 1, 0, 1, 64, 16), "update": (119, 2, 2, 1, 320, 0)},
    "R2D2": {"step": (17.8, 0, 0, 1.3, 57, 346), "update": (96, 1, 1, 1, 3838, 238)},
}
# Their counts follow the lengths of episodes, which rounding can change.
RECURRENT = {"PPO, LSTM", "R2D2"}


@pytest.mark.parametrize("name", WORKLOADS)
def test_calls_of_an_acting_step_and_an_update(name):
    need(MODULE.exists(), "the simulated GPU is built only where there are CUDA headers")
    tolerance = 0.1 if name in RECURRENT else 0
    wanted = {unit: pytest.approx(counts, rel=tolerance) for unit, counts in COUNTS[name].items()}
    assert {unit: tuple(counts) for unit, counts in measure(WORKLOADS[name]).items()} == wanted
