"""Run folders as people copy, trim and add to them. LOCKSTEP_COPY_SEEDS sets the number of random histories."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest
from harness import (
    BRIEF,
    CARTPOLE,
    CONFIGS,
    assert_same_bits,
    command,
    environment,
    final_state,
    metrics,
    run,
    snapshot,
    start,
    without_root_rights,
)

# At this learning rate a policy often gets worse, so that its best is its first.
JOB = ["train", CARTPOLE, *BRIEF, "total_steps=2048", "checkpoint={every_steps: 256, keep: 2}"]
JOB += ["eval={every_steps: 256, max_steps: 200}", "algorithm.learning_rate=0.9"]
BEST = 256


@pytest.fixture(scope="module", autouse=True)
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(1, 40):
        shutil.rmtree(folder / "whole", ignore_errors=True)
        run(*JOB, f"seed={seed}", "--out", folder / "whole")
        if final_state(folder / "whole")["counters/best_step"] == BEST:
            JOB.append(f"seed={seed}")
            break
    run(*JOB, "stop.after_steps=1280", "--out", folder / "stopped", status=75)
    assert final_state(folder / "whole")["counters/best_step"] == BEST
    return folder


@pytest.fixture
def whole(made):
    shutil.copytree(made / "stopped", "run", symlinks=True)
    return made / "whole"


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True)


def resume(folder, *overrides, **options):
    return run(*JOB, *overrides, "--resume", "--out", folder, **options)


def step_of(checkpoint):
    return json.loads(run("inspect", checkpoint, "--json").stdout)["step"]


@pytest.mark.parametrize("place", ["checkpoints/latest", "checkpoints/from the cluster", "checkpoints", "latest", "."])
def test_a_fetched_checkpoint_is_resumed_wherever_it_was_put(whole, place):
    shell(f"mkdir -p 'copy/{place}'; cp run/config.yaml run/metrics.jsonl copy")
    shell(f"cp run/checkpoints/latest/* 'copy/{place}'")
    assert step_of("copy") == 1280
    result = resume("copy")
    assert "at step 1,280" in result.stderr
    assert "The best checkpoint, of step 256, is not in this folder" in result.stderr
    assert_same_bits(final_state(whole), final_state("copy"))
    assert metrics("copy")[:5] == metrics("run")
    assert step_of("copy") == 2048
    assert place == "checkpoints/latest" or step_of(f"copy/{place}/model.h5") == 1280


@pytest.mark.parametrize("removed", ["", "256", "256 1024 1280"])
def test_a_copy_without_links_keeps_its_best(whole, removed):
    shell(f"cp -rL run copy; cd copy/checkpoints; rm -rf {removed}")
    assert "warning" not in resume("copy").stderr
    assert_same_bits(final_state(whole), final_state("copy"))
    assert step_of("copy/checkpoints/best") == BEST
    assert {path.name for path in Path("copy/checkpoints").iterdir()} == {"256", "1792", "2048", "best", "latest"}


def test_a_whole_copy_stands_in_for_a_damaged_original(whole):
    shell("cp -rL run copy; truncate -s 100 copy/checkpoints/1280/shard-0.h5")
    assert "Falling back to step 1,280" in resume("copy").stderr
    assert_same_bits(final_state(whole), final_state("copy"))


def test_a_whole_checkpoint_is_used_whatever_it_is_called(whole):
    shell("cd run/checkpoints; mv 1280 damaged-1280; mv 1024 1536")
    assert "at step 1,280" in resume("run").stderr
    assert_same_bits(final_state(whole), final_state("run"))
    assert step_of("run/checkpoints/1536-old") == 1024


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("rm -r run/checkpoints", "metrics.jsonl"),
        ("rm -r run/checkpoints/*", "metrics.jsonl"),
        ("rm -r run/checkpoints/[0-9]* run/metrics.jsonl run/events*", "checkpoints/latest"),
        ("rm run/checkpoints/*/shard-0.h5 || true", "shard-0.h5 is missing"),
    ],
)
@pytest.mark.usefixtures("whole")
def test_history_without_a_checkpoint_is_left_alone(script, found):
    shell(script)
    before = snapshot("run")
    assert found in resume("run", status=2).stderr
    assert snapshot("run") == before


def test_a_job_that_failed_before_its_first_checkpoint_starts_again(made):
    Path("run/checkpoints/.partial-256").mkdir(parents=True)
    Path("run/checkpoints/.partial-256/model.h5").write_text("half written")
    run(*JOB, "--resume", "--out", "run", prefix=["prlimit", "--fsize=20000"], status=1)
    lines = Path("run/metrics.jsonl").read_text()
    assert len(metrics("run")) == 1
    assert "before its first checkpoint" in resume("run").stderr
    assert_same_bits(final_state(made / "whole"), final_state("run"))
    assert Path("run/metrics-replaced.jsonl").read_text() == lines


@pytest.mark.parametrize(
    "path",
    ["checkpoints/1280/model.h5", "checkpoints/1280/shard-0.h5", "checkpoints/1280", "checkpoints", "metrics.jsonl"],
)
@pytest.mark.usefixtures("whole")
def test_what_cannot_be_read_is_not_called_damaged(path):
    before = snapshot("run")
    Path("run", path).chmod(0o200)
    message = resume("run", prefix=without_root_rights(), status=2).stderr
    Path("run", path).chmod(0o700)
    assert path in message and "Permission denied" in message and "chmod" in message and "damaged" not in message
    assert snapshot("run") == before


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_resume_with_nothing_to_do_changes_nothing(made, ranks):
    shell(f"cp -rL '{made}/whole' run; rm run/.lock; chmod -R a-w run")
    before = snapshot("run")
    result = resume("run", "eval.episodes=3", ranks=ranks, prefix=without_root_rights())
    assert "Already finished at step 2,048" in result.stdout
    assert snapshot("run") == before


def test_what_lockstep_did_not_write_is_kept(whole):
    run(*JOB, "seed=99", "total_steps=4096", "--out", "other")
    shell("""
        cp -rL other/checkpoints/latest run/checkpoints/baseline
        cp -rL other/checkpoints/best other-best
        mv run/checkpoints/1024 archived; ln -s ../../archived run/checkpoints/1024
        mkdir run/checkpoints/7; echo notes >run/checkpoints/7/model.h5
        echo policy >run/checkpoints/1280/replay-of-a-game.gif
        echo '# my notes' >>run/config.yaml""")
    edited, archived = Path("run/config.yaml").read_text(), snapshot("archived")
    assert "run/checkpoints/baseline is from another run" in resume("run").stderr
    assert_same_bits(final_state(whole), final_state("run"))
    assert snapshot("archived") == archived
    assert step_of("run/checkpoints/baseline") == 4096
    assert Path("run/checkpoints/7/model.h5").read_text() == "notes\n"
    assert [path.name for path in Path("run/checkpoints/1280").iterdir()] == ["replay-of-a-game.gif"]
    assert Path("run/config-old.yaml").read_text() == edited


@pytest.mark.usefixtures("whole")
def test_a_link_keeps_a_checkpoint():
    Path("run/checkpoints/for-the-paper").symlink_to("1024")
    resume("run")
    assert step_of("run/checkpoints/for-the-paper") == 1024


@pytest.mark.usefixtures("whole")
def test_a_copy_by_hard_links_leaves_the_original_alone():
    shell("cp -al run copy; rm -r copy/checkpoints/1280")
    before = snapshot("run")
    resume("copy")
    assert snapshot("run") == before


def test_a_policy_to_start_from_is_not_taken_for_the_run(whole):
    shell(f"mkdir tuned; cp -rL '{whole}/checkpoints/latest' tuned/pretrained")
    for total in (256, 512):
        assert (
            f"Trained to step {total}"
            in resume("tuned", "network.init_from=tuned/pretrained", f"total_steps={total}").stdout
        )


def test_a_file_system_without_links_will_do(made):
    Path("refuse.c").write_text(
        "#include <errno.h>\nint symlink(const char* a, const char* b) { errno = EPERM; return -1; }"
    )
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", "refuse.c", "-o", "refuse.so"], check=True)
    env = {"LD_PRELOAD": str(Path("refuse.so").resolve()), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert resume("run", "stop.after_steps=1024", env=env, status=75).stderr.count("has no links") == 1
    resume("run", env=env)
    assert {path.name for path in Path("run/checkpoints").iterdir()} == {"256", "1792", "2048"}
    assert step_of("run") == 2048


def test_jobs_that_start_at_once_get_a_default_folder_each():
    jobs = [start("train", CARTPOLE, *BRIEF) for _ in range(6)]
    assert [job.communicate()[0] for job in jobs if job.wait(60) != 0] == []
    assert {path.name for path in Path("runs").iterdir()} == {"cartpole", *(f"cartpole-{n}" for n in range(2, 7))}


def test_default_folders_are_numbered_past_gaps():
    for name in ("job", "job-2024"):
        shutil.copy(CARTPOLE, f"{name}.yaml")
    run("train", "job-2024.yaml", *BRIEF)
    for _ in range(3):
        run("train", "job.yaml", *BRIEF)
    shutil.rmtree("runs/job-2")
    assert "runs/job-3/" in run("train", "job.yaml", *BRIEF, "total_steps=768", "--resume").stdout
    assert "runs/job-4/" in run("train", "job.yaml", *BRIEF).stdout


OFF_POLICY = ["train", CONFIGS / "d4pg/pendulum.yaml", "network={hidden: [8], critic_hidden: [8]}", "total_steps=1e9"]
OFF_POLICY += ["algorithm={updates: 1, batch_size: 8}", "replay={capacity: 100, warmup: 0, save: all}"]
OFF_POLICY += ["eval={every_steps: 80, episodes: 1, max_steps: 5}", "checkpoint={every_steps: 40, keep: 2}"]
COPIES = [
    "cp -r run copy",
    "cp -rL run copy || true",
    "mkdir copy; tar -C run -c . | tar -C copy -x",
    "mkdir copy; tar -C run -ch . | tar -C copy -x",
    "mkdir -p copy/checkpoints; cp run/*.* copy; cp -rL run/checkpoints/latest copy/checkpoints || true",
    "mkdir copy; cp -rL run/*.* run/checkpoints/best run/checkpoints/latest copy || true",
]


def copy_somehow(draws):
    way = draws.randrange(len(COPIES) + 3)
    if way < len(COPIES):
        subprocess.run(["bash", "-c", COPIES[way]], check=False, capture_output=True)
    elif way == len(COPIES):
        shutil.unpack_archive(shutil.make_archive("archive", "zip", "run"), "copy")
    else:
        shutil.copytree("run", "copy", symlinks=way % 2, ignore_dangling_symlinks=True)
        for path in sorted(Path("copy").rglob("*")):
            if not path.is_dir() and draws.random() < 0.25:
                path.unlink()
    shutil.rmtree("run")
    Path("copy").rename("run")


def newest_whole_step():
    """As h5py reads the folder. A checkpoint that is still being written does not count."""
    steps = [0]
    for model in Path("run").rglob("model.h5"):
        if model.with_name("shard-0.h5").exists() and ".partial" not in str(model):
            with h5py.File(model) as file:
                steps.append(int(file.attrs["step"]))
    return max(steps)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCKSTEP_COPY_SEEDS", "3"))))
def test_no_history_of_copies_kills_and_resumes_loses_a_run(seed):
    draws, compared = random.Random(seed), 0
    job = [*OFF_POLICY, "--resume", "--out", "run"]
    run(*job, "stop.after_steps=200", status=75)
    for trial in range(12):
        shutil.rmtree("spare", ignore_errors=True)
        shutil.copytree("run", "spare", symlinks=True)
        copy_somehow(draws)
        newest, before = newest_whole_step(), snapshot("run")
        if newest == 0:
            result = subprocess.run(
                command([*job, "stop.after_steps=1"]), env=environment(), capture_output=True, check=False
            )
            assert result.returncode == 2 and snapshot("run") == before, result.stderr
            shutil.rmtree("run")
            Path("spare").rename("run")
            continue
        if draws.random() < 0.5:
            with start(*job) as process:
                time.sleep(draws.uniform(0, 0.12))
                process.send_signal(draws.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGHUP]))
                assert "error" not in process.communicate()[0]
            assert newest_whole_step() >= newest
            continue
        assert f"at step {newest:,}." in run(*job, "stop.after_steps=80", status=75).stderr
        assert newest_whole_step() == newest + 80
        run(
            *OFF_POLICY,
            "checkpoint.every_steps=0",
            f"stop.after_steps={newest + 80}",
            "--out",
            f"whole-{trial}",
            status=75,
        )
        assert_same_bits(final_state(f"whole-{trial}"), final_state("run"))
        compared += 1
    assert compared > 0
