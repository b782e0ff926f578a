"""A folder includes only folders of lower layers, and each outside library is named in one place."""

import re

from harness import ROOT

LAYERS = [
    "core",
    "config memory kernels",
    "device",
    "nn env distributed",
    "rollout replay checkpoint metrics",
    "algorithms export report",
    "runtime",
    "plan",
    "eval",
    "train",
    "sweep doctor api",
]
LAYER_OF = {folder: layer for layer, folders in enumerate(LAYERS) for folder in folders.split()}
HOMES = {"mpi": "distributed", "hdf5": "checkpoint", "cuda|cublas|cudnn|nccl": "device/cuda", "yaml-cpp": "config"}
HOMES |= {"zip|gif_lib": "export"}
SOURCES = {path.relative_to(ROOT / "src"): path.read_text() for path in (ROOT / "src").rglob("*.[ch][pu]*")}


def test_includes_point_downwards():
    for path, text in SOURCES.items():
        for folder in re.findall(r'#include "(\w+)/', text):
            assert folder == path.parts[0] or LAYER_OF[folder] < LAYER_OF[path.parts[0]], f"{path} includes {folder}"


def test_libraries_stay_at_home():
    for library, home in HOMES.items():
        users = [path for path, text in SOURCES.items() if re.search(f"#include <({library})", text)]
        assert users
        assert all(path.is_relative_to(home) for path in users), users


def test_each_folder_has_its_own_build_file():
    assert {path.parts[0] for path in SOURCES} == LAYER_OF.keys()
    assert [path.parent for path in SOURCES if not (ROOT / "src" / path.parent / "CMakeLists.txt").exists()] == []


def test_only_the_table_names_an_algorithm():
    named = r'#include "algorithms/o\w+_policy/\w+/'
    users = [path for path, text in SOURCES.items() if re.search(named, text) and len(path.parts) < 4]
    assert list(map(str, users)) == ["algorithms/registry.cpp"]


def test_only_the_collectors_and_the_evaluation_of_agents_step_environments():
    steppers = [path for path, text in SOURCES.items() if re.search(r"envs_?(\.|->|\(\)\.)(step|send)\(", text)]
    assert sorted(map(str, steppers)) == [
        "eval/players.cpp",
        "rollout/collector.cpp",
        "rollout/multi_agent_collector.cpp",
    ]
