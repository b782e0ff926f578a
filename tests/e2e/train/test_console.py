import contextlib
import os
import pty
import re
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BRIEF, CARTPOLE, command, environment, need, run


def table_rows(text):
    return re.findall(r"^ +(\d+) +(\S+) +(\d+) +CPU \(.*\) +(\d+) ", text, re.MULTILINE)


def test_a_log_gets_the_table_and_plain_lines():
    result = run("train", CARTPOLE, "total_steps=8000", ranks=3)
    threads = str(max(len(os.sched_getaffinity(0)) // 3, 1))
    rows = table_rows(result.stderr)
    assert [row[:3] for row in rows] == [(rank, socket.gethostname(), rank) for rank in "012"]
    assert all(int(row[3]) <= int(threads) for row in rows)
    assert result.stderr.count("Using the CPU: ") == 1
    assert re.search(r"^step 8,000 .*return [\d.]+ .* steps/s .* left .*host .*plan", result.stderr, re.MULTILINE)
    assert not re.search("[\r\x1b]", result.stderr)
    assert result.stdout.endswith("Checkpoint: runs/cartpole/checkpoints/8000\n")


@pytest.mark.parametrize(("ranks", "flags"), [(None, []), (2, []), (None, ["--ranks", 2])])
def test_a_terminal_gets_a_progress_bar(ranks, flags):
    ours, theirs = pty.openpty()
    words = command(["train", CARTPOLE, "total_steps=8000", *flags], ranks=ranks)
    with subprocess.Popen(words, env=environment({"TERM": "xterm"}), stdin=subprocess.DEVNULL, stderr=theirs) as job:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal says that its other end is closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert job.returncode == 0
    assert re.search(rb"\[#*-+\] +\d+% return \S+ +[\d,]+ steps/s +\d+:\d\d left", shown)


def test_a_pinned_rank_is_told_the_flag():
    need(len(os.sched_getaffinity(0)) > 1, "there is only one core")
    many = ["train", CARTPOLE, *BRIEF, f"actors.threads={len(os.sched_getaffinity(0))}"]
    assert run(*many, ranks=1, bind=True).stderr.count("--bind-to none") == 1
    assert "warning" not in run(*many, ranks=1).stderr
    # With auto it asks for as many as its slots can keep busy.
    assert "warning" not in run("train", CARTPOLE, *BRIEF, ranks=1, bind=True).stderr
    assert "--bind-to none" in run("train", CARTPOLE, *BRIEF, "env.count=16384", ranks=1, bind=True).stderr


def test_paths_and_overrides_survive_the_launcher():
    out = "a b/$(touch c); 'd'"
    assert out in run("train", CARTPOLE, *BRIEF, "network.hidden=[4, 4]", "--out", out, "--ranks", 2).stdout
    assert list(Path().iterdir()) == [Path("a b")]
    assert "the launcher has started 2" in run("train", CARTPOLE, "--ranks", 3, ranks=2, status=2).stderr


def test_help_and_version():
    assert "train" in run("--help").stdout
    assert "--resume" in run("train", "--help").stdout
    assert re.fullmatch(r"lockstep \d+\.\d+\.\d+\n", run("--version").stdout)
    assert "give a command" in run(status=2).stderr
