"""Usage: tidy.py BUILD FILE...

Runs clang-tidy on one generated translation unit per folder. Walking the standard library's headers is most of the
cost of a file, and this pays it once a folder. So the files of a folder must not define the same private name.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Unit:
    sources: list[Path] = field(default_factory=list)
    flags: dict[str, None] = field(default_factory=dict)  # a set that keeps its order


def parsing_flags(command: str) -> list[str]:
    """Keeps what decides how a file parses, which leaves out GCC's precompiled header."""
    words = iter(shlex.split(command))
    flags = []
    for word in words:
        if word == "-isystem":
            flags.append(word + next(words))
        elif word.startswith(("-I", "-D", "-std=")) and word != "-DNDEBUG":
            flags.append(word)
    return flags


def is_program(source: Path) -> bool:
    return "\nint main(" in source.read_text()


def gather_units(build: Path, sources: set[Path]) -> dict[str, Unit]:
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"there is no {database}; run `./run test` first")
    units: dict[str, Unit] = defaultdict(Unit)
    left = set(sources)
    for entry in json.loads(database.read_text()):
        file = Path(entry["file"]).resolve()
        # CMake lists a unity build's generated file in place of its members, which are known to go together.
        is_unity = file.parent.name == "Unity"
        members = re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [file]
        for source in ((ROOT / "src" / member).resolve() for member in members):
            if source in left:
                left.remove(source)
                is_test_program = is_unity and source.is_relative_to(ROOT / "tests")
                name = file.parents[1].stem if is_test_program else str(source.parent.relative_to(ROOT))
                if is_program(source) and any(map(is_program, units[name].sources)):
                    name = str(source.relative_to(ROOT).with_suffix(""))
                unit = units[name]
                unit.sources.append(source)
                unit.flags.update(dict.fromkeys(parsing_flags(entry["command"])))
    if left:
        sys.exit(f"{build} is not configured to compile {', '.join(sorted(map(str, left)))}")
    return units


def lint(build: Path, name: str, unit: Unit) -> bool:
    generated = build / "tidy" / name / "unit.cpp"
    generated.parent.mkdir(parents=True, exist_ok=True)
    generated.write_text(
        "".join(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in unit.sources)
    )
    start = time.monotonic()
    result = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(generated), "--", *unit.flags],
        env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},  # page faults are a fifth of the time
        capture_output=True,
        text=True,
        check=False,
    )
    passed = result.returncode == 0
    details = "" if passed else result.stdout or result.stderr
    print(f"{details}{name}: {'clean' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s", flush=True)
    return passed


def main() -> int:
    build, *sources = (Path(word).resolve() for word in sys.argv[1:])
    largest_first = sorted(gather_units(build, set(sources)).items(), key=lambda item: -len(item[1].sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda item: lint(build, *item), largest_first))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
