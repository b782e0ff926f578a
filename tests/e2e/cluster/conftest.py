import pytest

pytest.register_assert_rewrite("harness", "slurm_cluster")


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    from slurm_cluster import running_cluster

    with running_cluster(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, tmp_path, monkeypatch):
    """Jobs start in a scratch folder with a space in its name."""
    folder = tmp_path / "my work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    yield shared_cluster
    shared_cluster.clear()
