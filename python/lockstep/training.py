"""Starts jobs, and follows them."""

from __future__ import annotations

import codecs
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from . import errors, program
from .job import Config, EnvMaker, Job
from .run import Run

Callback = Callable[[dict[str, Any]], object]
STOPPED = 75
POLL_SECONDS = 0.1


class NewLines:
    """Of a file that another process is writing."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""

    def read(self) -> list[str]:
        *lines, self.unfinished = (self.unfinished + self.decoder.decode(self.file.read())).split("\n")
        return lines


class Follower:
    """Shows a job's messages and progress, and gives its metrics to the callback."""

    def __init__(self, messages: BinaryIO, reports: BinaryIO, callback: Callback | None, verbose: bool) -> None:
        self.messages, self.reports = NewLines(messages), NewLines(reports)
        self.callback = callback
        self.verbose = verbose
        self.has_failed = False
        self.total_steps = 0
        self.folder: Path | None = None
        self.bar: tqdm[Any] | None = None

    def follow(self, process: subprocess.Popen[bytes]) -> None:
        """Returns once it has ended."""
        has_ended = False
        while not has_ended:
            try:
                process.wait(POLL_SECONDS)
                has_ended = True
            except subprocess.TimeoutExpired:
                pass
            self.show_messages()
            for line in self.reports.read():
                if not self.take_report(json.loads(line)):
                    self.stop(process)

    def stop(self, process: subprocess.Popen[bytes]) -> None:
        self.callback = None
        process.send_signal(signal.SIGUSR1)

    def show_messages(self) -> None:
        for line in self.messages.read():
            self.has_failed |= line.startswith("error: ")  # the exception tells that
            is_shown = (
                not line.startswith("step ")
                if self.verbose
                else line.startswith(("warning: ", "Stopping early", "A new episode"))
            )
            if is_shown and not self.has_failed:
                tqdm.write(line, sys.stderr)

    def take_report(self, report: dict[str, Any]) -> bool:
        """Whether the job is to go on."""
        if self.bar is None:
            self.folder = Path(report["run"])
            self.total_steps = max(report["total_steps"], report["step"])
            self.bar = tqdm(
                total=self.total_steps, initial=report["step"], unit="step", unit_scale=True, disable=not self.verbose
            )
            return True
        if report["episode_return"] is not None:
            self.bar.set_postfix({"return": report["episode_return"]}, refresh=False)
        self.bar.update(min(report["step"], self.total_steps) - self.bar.n)
        answer = self.callback(report) if self.callback else None
        return answer is not False and answer is not np.False_

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def see_through(process: subprocess.Popen[bytes], follower: Follower) -> None:
    """An exception, such as Ctrl-C's or the callback's, first has the job save. A second one does not wait."""
    try:
        follower.follow(process)
    except BaseException:
        follower.stop(process)
        follower.follow(process)
        raise
    finally:
        process.kill()
        process.wait()
        follower.close()


def train(
    config: Config,
    *overrides: str,
    env: EnvMaker | None = None,
    out: str | os.PathLike[str] | None = None,
    ranks: int | str = 1,
    resume: bool = False,
    callback: Callback | None = None,
    verbose: bool = True,
) -> Run:
    """Trains a policy in processes of its own, and returns when they have ended.

    Args:
        config: A YAML file, or a dict with the same keys.
        overrides: Settings to change, such as "algorithm.gamma=0.98".
        env: A class or a function that makes a Gymnasium or PettingZoo environment, or an env.id. It gets
            env.options as keywords.
        out: The run folder. The default is a new one under runs/.
        ranks: How many processes train together, or "auto" for one per GPU.
        resume: Go on from the run's newest checkpoint, if it has one.
        callback: Gets each new line of the metrics. If it returns False, the job saves and stops.
        verbose: Show what the job inferred, and a progress bar. Warnings are always shown.

    Raises:
        ConfigError, DoesNotFitError, TrainingError: With the job's message.
        Interrupted: After Ctrl-C, once the job has saved.
    """
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        job = Job(Path(scratch), overrides, env)
        messages, reports = Path(scratch, "messages"), Path(scratch, "progress")
        options = [f"--progress={reports}", "--stop-with-parent"]
        options += [f"--out={os.fspath(out)}"] if out is not None else []
        options += [f"--ranks={ranks}"] if ranks != 1 else []
        options += ["--resume"] if resume else []
        with messages.open("ab") as output, messages.open("rb") as said, reports.open("w+b") as reported:
            # In a session of its own, so that Ctrl-C reaches it only through this function.
            process = subprocess.Popen(
                [program.find(), "train", *options, *job.words(config)],
                env=program.variables() | job.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            follower = Follower(said, reported, callback, verbose)
            try:
                see_through(process, follower)
            except KeyboardInterrupt:
                if follower.folder is None or process.returncode not in (0, STOPPED):
                    raise
                raise errors.Interrupted(Run(follower.folder, env, finished=process.returncode == 0)) from None
        if follower.folder is None or process.returncode not in (0, STOPPED):
            raise errors.from_exit(process.returncode, job.readable(messages.read_text(errors="replace")))
        return Run(follower.folder, env, finished=process.returncode == 0)


def plan(config: Config, *overrides: str, env: EnvMaker | None = None, ranks: int = 1) -> dict[str, Any]:
    """The memory that train() would need, as `lockstep plan --json` gives it. Its "fits" says if it would fit."""
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        job = Job(Path(scratch), overrides, env)
        words = ["plan", "--json", f"--ranks={ranks}", *job.words(config)]
        try:
            printed = program.run(*words, extra_variables=job.variables, also_fine=errors.DoesNotFitError.status)
        except errors.LockstepError as error:
            raise type(error)(job.readable(str(error))) from None
    return dict(json.loads(printed))
