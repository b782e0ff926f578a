"""The bundle, packed from the existing build and run where nothing else is installed."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

HOME = "/opt/other place/lockstep"
# Only what the bundle's mpirun script needs, with the C library.
BASE_PROGRAMS = ("sh", "dirname", "readlink", "false")
GLIBC = ("libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1", "libresolv.so.2")

ENTER_ROOT = """
mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" && mount --rbind /sys "$0/sys" || exit
exec env -i PATH=/bin HOME=/tmp "$(command -v chroot)" "$0" "$@"
"""


@pytest.fixture(scope="module")
def archive(checkout, cuda_build, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "a bundle.tar.xz"
    subprocess.run([checkout / "scripts/bundle/pack", cuda_build, path], check=True)
    return path


def make_clean_root(root: Path) -> None:
    for folder in ("bin", "dev", "etc", "proc", "sys", "tmp"):
        (root / folder).mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
    libraries = set()
    for name in BASE_PROGRAMS:
        program = shutil.copy(shutil.which(name), root / "bin" / name)
        libraries.update(map(Path, re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True))))
    [libc] = [library for library in libraries if library.name == "libc.so.6"]
    for library in libraries | {libc.with_name(name) for name in GLIBC}:
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def test_it_is_small_and_holds_nothing_of_nvidias(archive):
    assert archive.stat().st_size < 45 << 20
    with tarfile.open(archive) as contents:
        names = {name.removeprefix("lockstep/") for name in contents.getnames()}
    assert {"bin/mpirun", "bin/lockstep_device_tests", "lib/liblockstep_cuda.so", "hardware/check"} <= names
    assert not [name for name in names if re.search(r"lib(cuda|cublas|cudnn|nccl|nv|c\.so)|simulated", name)]


def test_it_carries_the_benchmark(archive, checkout):
    with tarfile.open(archive) as contents:
        names = {name.removeprefix("lockstep/") for name in contents.getnames()}
        assert contents.getmember("lockstep/bench/gpu/run").mode & 0o111
        assert b"bench/gpu/run" in contents.extractfile("lockstep/README.txt").read()
    sources = [*checkout.glob("bench/gpu/**/*"), *checkout.glob("bench/workloads/*.yaml")]
    assert {str(path.relative_to(checkout)) for path in sources if "__pycache__" not in path.parts} <= names
    assert {"bench/libcues_images.so", "bench/libcues_bits.so", "bin/lockstep_gpu_measure"} <= names
    assert not [name for name in names if "__pycache__" in name]


def test_the_hardware_check_runs_from_it(archive, cuda_build, tmp_path):
    place = tmp_path / "other place"
    place.mkdir()
    subprocess.run(["tar", "-C", place, "-xf", archive], check=True)
    simulated = cuda_build / "simulated_gpu"
    node = {
        "SIMULATED_GPU_DIR": str(tmp_path),
        "SIMULATED_GPUS": "11264",
        "LOCKSTEP_CUDA_MODULE": str(simulated / "liblockstep_cuda_simulated.so"),
        "LD_LIBRARY_PATH": str(simulated),
    }
    command = [place / "lockstep/hardware/check", "--quick", "--only", "images", "--only", "latencies"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | node, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stdout
    assert "convolution=cudnn" in result.stdout
    assert "PASS  latencies" in result.stdout
    assert "Lockstep, commit" in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter a clean root")
def test_two_ranks_train_in_a_clean_root(archive, tmp_path):
    make_clean_root(tmp_path)
    place = (tmp_path / HOME.lstrip("/")).parent
    place.mkdir(parents=True)
    subprocess.run(["tar", "-C", place, "-xf", archive], check=True)
    train = [f"{HOME}/bin/lockstep", "train", f"{HOME}/configs/ppo/cartpole.yaml", "total_steps=4000"]
    subprocess.run(
        ["unshare", "--mount", "sh", "-c", ENTER_ROOT, tmp_path, *train, "--ranks", "2", "--out", "/tmp/run"],
        check=True,
        timeout=120,
    )
    assert (tmp_path / "tmp/run/checkpoints/latest/shard-1.h5").exists()
