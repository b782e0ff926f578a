"""A real memory cgroup for a job, v1 or v2."""

import contextlib
import os
from pathlib import Path

from harness import need


@contextlib.contextmanager
def memory_cgroup(limit):
    """Yields the words that start a command in a group nested below the limited one."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_one = "memory" in groups
    parent = Path("/sys/fs/cgroup/memory" + groups["memory"] if version_one else "/sys/fs/cgroup")
    need(os.access(parent, os.W_OK), "making a cgroup needs root")
    outer = parent / f"lockstep-test-{os.getpid()}"
    inner = outer / "inner"
    inner.mkdir(parents=True)
    try:
        (outer / ("memory.limit_in_bytes" if version_one else "memory.max")).write_text(str(limit))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(inner / "cgroup.procs")]
    finally:
        inner.rmdir()
        outer.rmdir()
