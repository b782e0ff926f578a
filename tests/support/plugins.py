"""Builds the example plugins as a user would."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT

EXAMPLE = ROOT / "examples" / "plugin"
CONFIG = EXAMPLE / "corridor.yaml"
PLUGIN = "plugin:./libcorridor.so"


def build(*changes, name="corridor"):
    """Builds the example outside the tree, with only the public header, after replacing pieces of its source."""
    source = (EXAMPLE / f"{name}.c").read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    Path(f"{name}.c").write_text(source)
    shutil.copytree(ROOT / "include", "include")
    strict = [] if changes else ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, *strict, "-shared", "-fPIC", "-Iinclude", f"{name}.c", "-o", f"lib{name}.so"], check=True)
