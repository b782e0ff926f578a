"""Kills and damaged checkpoints. LOCKSTEP_KILLS and LOCKSTEP_FLIPS set the number of trials."""

import os
import random
import shutil
import time
from pathlib import Path

import h5py
import pytest
from harness import BRIEF, CARTPOLE, CONFIGS, assert_same_bits, final_state, metrics, run, start

JOB = ["train", CONFIGS / "d4pg/pendulum.yaml", "network={hidden: [8], critic_hidden: [8]}", "eval.episodes=0"]
JOB += ["algorithm={updates: 1, batch_size: 8}", "replay={capacity: 100, warmup: 0}", "checkpoint.every_steps=40"]


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def truncate(folder):
    os.truncate(folder / "shard-1.h5", 3000)


def swap_in_an_older_shard(folder):
    shutil.copy("run/checkpoints/80/shard-0.h5", folder)


def flip_a_weight(folder):
    data = bytearray((folder / "model.h5").read_bytes())
    data[data.index(final_state("run")["critic/target/critic.0.weight"].tobytes())] ^= 4
    (folder / "model.h5").write_bytes(data)


@pytest.mark.parametrize(
    "damage", [truncate, swap_in_an_older_shard, flip_a_weight, lambda folder: (folder / "model.h5").unlink()]
)
def test_resume_falls_back_and_deletes_nothing(damage):
    run(*JOB, "total_steps=400", "--out", "whole", ranks=2)
    run(*JOB, "total_steps=120", "--out", "run", ranks=2)
    damage(Path("run/checkpoints/120"))
    damaged = files("run/checkpoints/120")
    assert (
        run(*JOB, "total_steps=400", "--resume", "--out", "run", ranks=2).stderr.count("Falling back to step 80") == 1
    )
    assert_same_bits(final_state("whole"), final_state("run"))
    assert files("run/checkpoints/damaged-120") == damaged
    assert [line["step"] for line in metrics("run")] == list(range(40, 401, 40))


def test_a_newer_format_is_not_taken_for_damage():
    run(*JOB, "total_steps=120", "--out", "run")
    with h5py.File("run/checkpoints/120/model.h5", "r+") as model:
        model.attrs["format_version"] = 2
    assert "format_version 2" in run(*JOB, "total_steps=400", "--resume", "--out", "run", status=2).stderr
    assert Path("run/checkpoints/120").exists()


def test_no_flipped_bit_is_misread():
    draws = random.Random(1)
    run(*JOB, "total_steps=160", "--out", "whole")
    run(*JOB, "total_steps=120", "checkpoint.keep=2", "--out", "clean")
    wanted, noticed, trials = final_state("whole"), 0, int(os.environ.get("LOCKSTEP_FLIPS", "20"))
    for _ in range(trials):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("clean", "run", symlinks=True)
        path = Path("run/checkpoints/120") / draws.choice(["model.h5", "shard-0.h5"])
        data = bytearray(path.read_bytes())
        data[draws.randrange(len(data))] ^= 1 << draws.randrange(8)
        path.write_bytes(data)
        noticed += "Falling back" in run(*JOB, "total_steps=160", "--resume", "--out", "run").stderr
        assert_same_bits(wanted, final_state("run"))
    print(f"{noticed} of {trials} flips were noticed; the rest changed nothing")
    assert noticed > trials / 4


@pytest.mark.parametrize("damage", ["zeroed", "repeated", "stale"])
def test_a_chunk_that_passes_fletcher32_is_still_refused(damage):
    run("train", CARTPOLE, *BRIEF, "checkpoint.every_steps=256", "--out", "run")

    def chunk(step, name):
        path = Path(f"run/checkpoints/{step}/model.h5")
        with h5py.File(path) as file:
            found = file[f"parameters/{name}.2.weight"].id.get_chunk_info(0)
        return found.byte_offset, path.read_bytes()[found.byte_offset :][: found.size]

    offset, own = chunk(512, "policy")
    other = {"zeroed": bytes(len(own)), "repeated": chunk(512, "value")[1], "stale": chunk(256, "policy")[1]}[damage]
    with Path("run/checkpoints/512/model.h5").open("r+b") as file:
        os.pwrite(file.fileno(), other, offset)
    with h5py.File("run/checkpoints/512/model.h5") as file:
        assert file["parameters/policy.2.weight"][()].tobytes() == other[:-4]
    for arguments in (["eval", "run"], ["inspect", "run"], ["convert", "run", "out.onnx"]):
        message = run(*arguments, status=2).stderr
        assert "parameters/policy.2.weight" in message and "damaged" in message


def test_a_shard_of_another_run_is_noticed():
    for seed, folder in ((1, "run"), (2, "other")):
        run(*JOB, f"seed={seed}", "total_steps=120", "--out", folder)
    shutil.copy("other/checkpoints/120/shard-0.h5", "run/checkpoints/120")
    assert "from another checkpoint" in run(*JOB, "total_steps=160", "--resume", "--out", "run").stderr


@pytest.mark.parametrize("trials", [40, pytest.param(1000, marks=pytest.mark.full)])
def test_no_zeroed_repeated_or_swapped_block_is_misread(trials):
    draws = random.Random(trials)
    job = [*JOB, "network={hidden: [96, 96], critic_hidden: [96, 96]}", "replay.capacity=20000", "replay.save=all"]
    run(*job, "total_steps=160", "--out", "whole")
    run(*job, "total_steps=120", "checkpoint.keep=2", "--out", "clean")
    wanted, noticed = final_state("whole"), 0
    for _ in range(trials):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("clean", "run", symlinks=True)
        path = Path("run/checkpoints/120") / draws.choice(["model.h5", "shard-0.h5"])
        data = bytearray(path.read_bytes())
        size = draws.choice([512 << doubling for doubling in range(8) if 1024 << doubling <= len(data)])
        first, second = (slice(n * size, (n + 1) * size) for n in draws.sample(range(len(data) // size), 2))
        zeroed, repeated, swapped = (bytes(size), data[second]), (data[second],) * 2, (data[second], data[first])
        data[first], data[second] = draws.choice([zeroed, repeated, swapped])
        path.write_bytes(data)
        noticed += "Falling back" in run(*job, "total_steps=160", "--resume", "--out", "run").stderr
        assert_same_bits(wanted, final_state("run"))
    print(f"{noticed} of {trials} damaged files were noticed; the rest read as before")
    assert noticed > trials / 2


def test_no_kill_loses_the_run():
    """The job saves at every iteration, so most kills come in the middle of a save."""
    draws, saved = random.Random(1), 0
    for _ in range(int(os.environ.get("LOCKSTEP_KILLS", "10"))):
        with start(*JOB, "total_steps=1e9", "--resume", "--out", "run") as job:
            time.sleep(draws.uniform(0, 0.15))
            job.kill()
            assert "warning" not in job.communicate()[0]
        assert job.returncode == -9
        newest = max((int(path.name) for path in Path("run/checkpoints").glob("[0-9]*")), default=0)
        assert newest >= saved
        saved = newest
    steps = f"total_steps={saved + 80}"
    assert "warning" not in run(*JOB, steps, "--resume", "--out", "run").stderr
    run(*JOB, steps, "checkpoint.every_steps=0", "--out", "whole")
    assert_same_bits(final_state("whole"), final_state("run"))
    assert [line["step"] for line in metrics("run")] == list(range(40, saved + 81, 40))
