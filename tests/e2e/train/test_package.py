"""Lockstep as it is installed: built from a git URL, and used with the checkout gone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import python_harness
from harness import BUILD, ROOT, environment, metrics, need, run


def shell(*words, **options):
    result = subprocess.run(
        list(map(str, words)), env=environment(), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def same_tools():
    """Those of the build under test, whose compiler cache then serves."""
    names = "CMAKE_PREFIX_PATH|CMAKE_C_COMPILER|CMAKE_CXX_COMPILER|MPI_HOME|MPI_CXX_COMPILER"
    names += "|MPIEXEC_EXECUTABLE|HDF5_ROOT|LOCKSTEP_WERROR"
    found = re.findall(rf"^({names}):\w+=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return ["-GNinja", *(f"-D{name}={value}" for name, value in found)]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """A folder with the .deb, the tarball and an installation."""
    need((ROOT / ".git").exists(), "this is not a git checkout")
    folder = tmp_path_factory.mktemp("packages")
    checkout, build = folder / "checkout", folder / "checkout/build"
    shell("git", "-c", "safe.directory=*", "clone", "--quiet", ROOT.as_uri(), checkout)
    shell("cmake", "-S", checkout, "-B", build, *same_tools(), "-DLOCKSTEP_TESTS=OFF", "-DLOCKSTEP_CUDA=OFF")
    shell("cmake", "--build", build, "-j", len(os.sched_getaffinity(0)))
    shell("cmake", "--install", build, "--prefix", folder / "installed here")
    from_debian = shutil.which("dpkg-shlibdeps") and not any("PREFIX_PATH" in word for word in same_tools())
    shell("cpack", "-G", "DEB;TGZ" if from_debian else "TGZ", "-B", folder, cwd=build)
    shutil.rmtree(checkout)
    return folder


def assert_trains(prefix):
    program = prefix / "bin/lockstep"
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+\n", run("--version", program=program).stdout)
    run("train", prefix / "share/lockstep/configs/ppo/cartpole.yaml", "--ranks", 2, "--out", "run", program=program)
    assert metrics("run")[-1]["eval_return"] >= 475
    config = prefix / "share/lockstep/configs/ppo/hopper.yaml"
    python_harness.run("train", config, "total_steps=2048", "eval.episodes=1", "--out", "hopper", program=program)
    assert metrics("hopper")[-1]["eval_return"] > 0


def test_an_installation_trains(packages):
    assert_trains(packages / "installed here")


def test_the_debian_package_trains(packages):
    need(list(packages.glob("*.deb")), "a .deb needs Debian's libraries and dpkg-dev")
    (package,) = packages.glob("lockstep_*.deb")
    assert re.search("libhdf5.*libopenmpi|libopenmpi.*libhdf5", shell("dpkg-deb", "--field", package, "Depends"))
    assert "Inst lockstep" in shell("apt-get", "install", "--simulate", package)
    # Into a root of its own, which leaves the machine as it was.
    Path("root/var/lib/dpkg").mkdir(parents=True)
    shell(
        "dpkg",
        f"--root={Path('root').resolve()}",
        "--log=dpkg.log",
        "--force-depends,not-root,bad-path",
        "--unpack",  # configuring only runs ldconfig, which that root lacks
        package,
    )
    assert_trains(Path("root/usr").resolve())


def test_another_project_builds_against_the_tarball(packages):
    (archive,) = packages.glob("lockstep-*.tar.gz")
    shell("tar", "xzf", archive, "--strip-components=1")
    examples = Path("share/lockstep/examples").resolve()
    shell("cmake", "-S", examples / "embedded", "-B", "build", *same_tools(), f"-DLockstep_ROOT={Path.cwd()}")
    shell("cmake", "--build", "build")
    config = examples / "plugin/corridor.yaml"

    assert run(config, "run", program=Path("build/embedded").resolve(), ranks=3).stdout == "actions 1 0\n"
    assert metrics("run")[-1]["eval_return"] > -4.6
    assert len(list(Path("run/checkpoints/latest").glob("shard-*.h5"))) == 2

    message = run(
        config, "other", "env.options.length=1", program=Path("build/embedded").resolve(), ranks=3, status=2
    ).stderr
    assert len(re.findall("training failed: .*length must be", message, re.DOTALL)) == 1
    assert "env.id=plugin:PATH" in run("eval", "run", program=Path("bin/lockstep").resolve(), status=2).stderr
