from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def minimal():
    """A config with the required keys alone."""
    from harness import MINIMAL

    path = Path("minimal.yaml")
    path.write_text(MINIMAL)
    return path


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long learning and fault runs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # A group runs on one worker, so a file's fixtures are made once, and there is one Slurm cluster at a time.
    for item in items:
        item.add_marker(pytest.mark.xdist_group("cluster" if item.path.parent.name == "cluster" else item.path.stem))
    if config.getoption("--full"):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
    items[:] = [item for item in items if not item.get_closest_marker("full")]
