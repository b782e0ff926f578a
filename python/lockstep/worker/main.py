"""A worker process: takes commands from its rank and answers each with a byte. worker.cpp is the other side.

This file needs only the standard library, so that it can report a missing package.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import io
import mmap
import os
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from .slots import Slots
    from .vectors import VectorSlots

SOCKET, EXCHANGE, NOTES, _, LIFELINE = range(3, 8)
MAKE, DESCRIBE, RESET, STEP, REWARD_GOALS, RENDER, TERMINATE_GOALS, TRY_GPU, OPEN_BLOCK, ECHO = range(10)
SAVE, LOAD, RESUME = range(10, 13)
COMMAND = struct.Struct("3i")  # what, and a range of slots or of goals
DONE, FAILED, BAD_INPUT = b"\0", b"\1", b"\2"
PACKAGES = {
    "gymnasium": "Gymnasium 1.0 or later",
    "python": "Gymnasium 1.0 or later",
    "pettingzoo": "PettingZoo 1.24 or later",
    "ale": "Gymnasium and ale-py 0.11.1 or later",
    "envpool": "Gymnasium and EnvPool 1.2 or later",
    "pysc2": "Gymnasium and pysc2 4",
}
STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)


def survive_stop_signals() -> None:
    """Slurm signals every process of a job, and the rank needs its workers until it has saved.

    The signals are caught, not ignored, so that programs which an environment starts can still be terminated.
    """

    def restore_defaults() -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.register_at_fork(after_in_child=restore_defaults)


class OptionalOutput(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def survive_closed_output() -> None:
    """An environment's print must not end the run when the terminal or the pipe has gone."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(OptionalOutput(descriptor, "w", closefd=False), errors="backslashreplace", write_through=True)
        for descriptor in (1, 2)
    )


def note_bytes(content: bytes) -> None:
    with os.fdopen(NOTES, "wb", closefd=False) as notes:
        notes.write(content)


def note(text: str) -> None:
    note_bytes(text.encode(errors="backslashreplace"))


def format_error(error: BaseException) -> str:
    """Python's traceback, from the first frame that is not the worker's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(__package__):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def fail(answer: bytes, text: str) -> None:
    note(text)
    with contextlib.suppress(ConnectionError):  # the rank has failed too
        os.write(SOCKET, answer)


def kind_of_slots(family: str, vector: bool) -> type[Slots]:
    """Imports what a family of environments needs, and nothing of the others."""
    if family == "pysc2":
        from .pysc2 import StarCraftSlots

        return StarCraftSlots
    if family == "pettingzoo":
        importlib.import_module(family)
    if family in ("ale", "envpool"):
        importlib.import_module(f".{family}", __package__)
    if vector:
        from .resumable_pools import ResumablePools

        return ResumablePools
    from .resumable import ResumableSlots

    return ResumableSlots


def serve(startup: dict[str, Any]) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        fail(BAD_INPUT, f"{sys.executable} is older than Python 3.10; set LOCKSTEP_PYTHON to a newer one")
        return
    family = startup["config"]["family"]
    try:
        from .config import EnvConfig
        from .exchange import Exchange
        from .observations import Refusal

        kind = kind_of_slots(family, startup["config"]["vector"])
    except Exception as error:
        advice = f"install {PACKAGES[family]} there, or set LOCKSTEP_PYTHON to a Python that has it"
        fail(BAD_INPUT, f"{sys.executable} cannot be used; {advice}\n{format_error(error)}")
        return

    exchange = Exchange(mmap.mmap(EXCHANGE, 0), startup["layout"])
    os.close(EXCHANGE)
    numbers = [number for first, end in startup["runs"] for number in range(first, end)]
    slots = kind(exchange, EnvConfig(startup["config"]), startup["description"], numbers)
    slots.resuming = startup["resuming"]
    handlers: dict[int, Callable[[range], None]] = {
        MAKE: slots.make,
        DESCRIBE: lambda _: note(slots.describe()),
        RESET: slots.reset,
        STEP: slots.step,
        SAVE: slots.save,
        LOAD: slots.load,
        RESUME: slots.resume,
        REWARD_GOALS: slots.reward_goals,
        TERMINATE_GOALS: slots.terminate_goals,
        RENDER: lambda one: note_bytes(slots.frame(one.start).tobytes()),
        TRY_GPU: lambda _: note(cast("VectorSlots", slots).try_gpu()),
    }
    shared = None
    if startup["block"]:
        from .shared_steps import SharedSteps

        shared = SharedSteps(cast("VectorSlots", slots), startup["block"])
        handlers |= {OPEN_BLOCK: shared.open, ECHO: shared.echo, RESET: shared.reset, STEP: shared.step}
    try:
        os.write(SOCKET, DONE)
        while message := os.read(SOCKET, COMMAND.size):
            command, first, end = COMMAND.unpack(message)
            if slots.curricula and command in (RESET, STEP, RESUME):
                slots.tell_progress()
            handlers[command](range(first, end))
            os.write(SOCKET, DONE)
            if shared:  # after the answer, so that the rank queues its work meanwhile
                shared.settle()
    except BaseException as error:  # an environment may call sys.exit
        text = str(error) if isinstance(error, Refusal) else f"{slots.activity} failed\n{format_error(error)}"
        fail(BAD_INPUT if slots.config_is_at_fault else FAILED, text)
        with contextlib.suppress(Exception):  # the first failure is the one to tell
            slots.close()
    else:
        slots.close()
        if shared:
            shared.close()


def main(startup: dict[str, Any]) -> None:
    for descriptor in (SOCKET, NOTES, LIFELINE):
        os.set_inheritable(descriptor, False)
    survive_stop_signals()
    survive_closed_output()
    # Where Python was when it crashed, or when the rank gave up waiting.
    faulthandler.enable(NOTES)
    faulthandler.register(signal.SIGRTMIN, NOTES, chain=True)
    serve(startup)
