"""Writes docs/config.schema.json, with which editors complete and check configs.

The keys, their meanings and their defaults come from the tables in docs/reference, which the tests hold to the
program. Types, ranges and choices come from the program, which says what it expected when it refuses a value.
"""

import argparse
import itertools
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Schema = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
# Where two pages describe a key for the same algorithm, the first counts.
PAGES = ["config", "algorithms", "on-policy", "off-policy", "networks", "inputs", "agents", "python-environments"]
EVERY_ALGORITHM = ""

# The program never starts the environment of a config that lacks total_steps. Knowing nothing of the spaces, it then
# reads the keys for images, continuous actions and agents alike.
INCOMPLETE_CONFIG = "env: {id: 'pettingzoo:unknown'}"
WRONG_VALUE = "[[0]]"  # which no key takes
# Values under which other keys apply, or have their widest range.
ENABLING = {
    "algorithm.learning_rate_schedule": "adaptive",
    "algorithm.atoms": "2",
    "algorithm.noise": "1e30",
    "algorithm.sequence_length": "1048576",
    "replay.compress": "true",
    "self_play.pool": "1",
}
KEYS_AT_ONCE = 7  # a refusal lists ten problems at most

# YAML parsers differ on whether 1e6 and 1_000 are numbers or text, and the program takes both.
DIGITS = "[0-9]+(_[0-9]+)*"
NUMBER = rf"\s*[-+]?({DIGITS}(\.({DIGITS})?)?|\.{DIGITS})([eE][-+]?{DIGITS})?\s*"
NAME: Schema = {"type": ["string", "number", "boolean"]}


@dataclass(frozen=True)
class Entry:
    """What the manual says of a key, for one algorithm or for all."""

    default: str
    meaning: str


def table_rows(page: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each key of the page's tables of keys, with its cells by their headings."""
    text = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", (ROOT / f"docs/reference/{page}.md").read_text())
    for table in re.findall(r"^\| Key \|.*\n(?:\|.*\n)+", text, re.MULTILINE):
        headings, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
        for key, *cells in rows:
            yield key.strip("`"), dict(zip(headings[1:], cells, strict=True))


def read_manual() -> dict[str, dict[str, Entry]]:
    """By key and then by algorithm. A table without meanings takes them from an earlier one on its page."""
    manual: dict[str, dict[str, Entry]] = {}
    for page in PAGES:
        meanings = {}
        for key, cells in table_rows(page):
            if "Meaning" in cells:
                meanings[key] = cells.pop("Meaning")
            for heading, default in cells.items():
                for algorithm in [EVERY_ALGORITHM] if heading == "Default" else re.findall(r"`(\w+)`", heading):
                    if default != "-":
                        manual.setdefault(key, {}).setdefault(algorithm, Entry(default, meanings[key]))
    return manual


def refusals(program: Path, settings: Mapping[str, str], keys: Sequence[str]) -> dict[str, str]:
    """What the program expects of each key, in its own words."""
    overrides = [f"{key}={value}" for key, value in {**settings, **dict.fromkeys(keys, WRONG_VALUE)}.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        print(INCOMPLETE_CONFIG, file=config, flush=True)
        said = subprocess.run([program, "plan", config.name, *overrides], capture_output=True, text=True).stderr
    found = dict(re.findall(r"command line: (\S+): expected (.*)", said))
    if missing := [key for key in keys if key not in found]:
        raise SystemExit(
            f"the manual has {', '.join(missing)}, but with {' '.join(overrides)} the program says:\n{said}"
        )
    return {key: found[key] for key in keys}


def ask_program(program: Path, manual: Mapping[str, Mapping[str, Entry]]) -> dict[str, list[str]]:
    """The different things that it expects of each key, under the algorithms that have the key."""
    expected: dict[str, list[str]] = {key: [] for key in manual}
    for algorithm in dict.fromkeys(itertools.chain(*manual.values())):
        keys = [key for key in manual if algorithm in manual[key]]
        settings = {"algorithm.name": algorithm or "ppo"} | {key: ENABLING[key] for key in keys if key in ENABLING}
        # A wrong value for one of these would hide other keys.
        deciding = [key for key in keys if key in settings or key == "env.id"]
        others = [key for key in keys if key not in deciding]
        batches = [others[first : first + KEYS_AT_ONCE] for first in range(0, len(others), KEYS_AT_ONCE)]
        for batch in batches + [[key] for key in deciding]:
            for key, words in refusals(program, settings, batch).items():
                expected[key].append(words)
    return expected


def any_case(words: Sequence[str]) -> Schema:
    """JSON Schema's patterns have no flag for this."""
    letters = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(words).lower())
    return {"type": "string", "pattern": f"^({letters})$"}


def reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def choices(words: Sequence[str]) -> list[Schema]:
    """An editor offers the enum's values, and the pattern passes their other spellings."""
    return [{"enum": [{"true": True, "false": False}.get(word, word) for word in words]}, any_case(words)]


def numbers(expected: str) -> list[Schema]:
    number: Schema = {"type": "integer" if expected.startswith("a whole") else "number"}
    for keyword, before in [("minimum", "from|at least"), ("exclusiveMinimum", "above"), ("maximum", "to|at most")]:
        bound = re.search(rf"\b(?:{before}) (-?\d[-+.e\d]*)", expected)
        # Where a whole number has no practical limit, the program prints a rounded one.
        if bound and not (number["type"] == "integer" and "e" in bound[1]):
            number[keyword] = json.loads(bound[1])
    return [number, reference("number_as_text")]


def list_of(*items: Schema) -> Schema:
    return {"type": "array", "items": {"anyOf": list(items)}}


def alternatives(refusal: str) -> list[Schema]:
    """The values that fit what a refusal says was expected."""
    expected, _, hint = refusal.partition(", found ")
    null: Schema = {"type": "null"}
    if unset := re.fullmatch("(.*), or (auto|null)", expected):
        return [*alternatives(unset[1]), *(choices(["auto"]) if unset[2] == "auto" else [any_case(["null"])]), null]
    if listed := re.match(r"one of (.*) \(nearest", expected):
        mapping = [{"type": "object"}, null] if "or a mapping" in hint else []
        prefixed = [{"type": "string", "pattern": "^[a-z0-9]+:."}] if "gymnasium:" in hint else []
        return [*choices(listed[1].split(", ")), *mapping, *prefixed]
    if expected.endswith(", a list of them"):
        return [*numbers(expected), list_of(*numbers(expected))]
    kinds = {
        "a number": numbers(expected),
        "a whole number": numbers(expected),
        "true or false": [{"type": "boolean"}, reference("flag_as_text")],
        "a size": [reference("amount")],
        "a time": [reference("amount")],
        "a name": [NAME],
        "a list of names": [list_of(NAME), NAME, null],
        "a list such as": [list_of(*numbers("a whole number from 1"))],
        "a mapping": [{"type": "object"}, null],
        "each item to be a name, or one name with": [list_of({"type": "string"}, {"type": "object"}), null],
    }
    for start, schemas in kinds.items():
        if expected.startswith(start):
            return schemas
    raise SystemExit(f"alternatives() in {__file__} has no rule for a key that expects {expected}")


def by_algorithm(texts: Mapping[str, str]) -> dict[str, str]:
    """Each different text, with the algorithms that have it."""
    return {text: ", ".join(name for name in texts if texts[name] == text) for text in texts.values()}


def describe(entries: Mapping[str, Entry]) -> str:
    meanings = by_algorithm({name: entry.meaning for name, entry in entries.items()})
    lines = [meaning if len(meanings) == 1 else f"{names}: {meaning}" for meaning, names in meanings.items()]
    for default, names in by_algorithm({name: entry.default for name, entry in entries.items()}).items():
        lines.append("Required." if default == "required" else f"Default{names and f' for {names}'}: {default}")
    return "\n\n".join(lines).replace("`", "")


def key_schema(entries: Mapping[str, Entry], expected: Sequence[str]) -> Schema:
    schema: Schema = {"description": describe(entries)}
    defaults = sorted({entry.default for entry in entries.values()})
    if len(defaults) == 1 and (literal := re.fullmatch("`([^`]*)`", defaults[0])):
        schema["default"] = yaml.safe_load(literal[1])
    options = [option for refusal in expected for option in alternatives(refusal)]
    options += [{"type": "null"}] if "`null`" in defaults else []
    return schema | {"anyOf": [option for place, option in enumerate(options) if option not in options[:place]]}


def section_schema(keys: Mapping[str, Schema], prefix: str) -> Schema:
    """A key may be nested or have dots, as in `algorithm.gamma: 0.9`. Editors offer only the nested form."""
    nested, dotted = {}, {}
    for key, schema in keys.items():
        if not key.startswith(prefix):
            continue
        path = key.removeprefix(prefix)
        name, dot, _ = path.partition(".")
        if dot:
            dotted[f"^{re.escape(path)}$"] = reference(key)
        if name not in nested:
            nested[name] = section_schema(keys, f"{prefix}{name}.") if dot else reference(key)
        if {"type": "object"} in schema["anyOf"]:
            dotted[rf"^{re.escape(path)}\."] = {}
    return {
        "type": ["object", "null"],
        "properties": nested,
        "patternProperties": dotted,
        "additionalProperties": False,
    }


def slips(name: str) -> Iterator[str]:
    """With an inner letter missing or two swapped, or with a hyphen for the underscore."""
    for place in range(1, len(name) - 1):
        yield name[:place] + name[place + 1 :]
        yield name[:place] + name[place + 1] + name[place] + name[place + 2 :]
    yield name.replace("_", "-")


def config_schema(program: Path) -> Schema:
    manual = read_manual()
    expected = ask_program(program, manual)
    keys = {key: key_schema(entries, expected[key]) for key, entries in manual.items()}
    top = section_schema(keys, "")
    # Any other top-level key may be there to hold an anchor, which a schema cannot see.
    names = top["properties"].keys()
    misspelt = sorted({slip for name in names for slip in slips(name)} - names)
    top["patternProperties"][rf"^(?!({'|'.join([*names, *misspelt])})(\.|$))"] = {}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by scripts/config_schema.py. Change the tables in docs/reference, and run that.",
        "title": "Lockstep config",
        **top,
        "type": "object",
        "definitions": {
            "number_as_text": {"type": "string", "pattern": f"^{NUMBER}$"},
            "flag_as_text": any_case(["true", "false", "yes", "no", "on", "off"]),
            "amount": {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": rf"^{NUMBER}[A-Za-z]*\s*$"},
            **keys,
        },
    }


def as_json(value: Any, indent: str = "") -> str:
    """Keeps short lists and objects on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(indent + flat) <= 100 or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + as_json(item, inner) for item in value) + f"\n{indent}]"
    items = (f"{inner}{json.dumps(name)}: {as_json(item, inner)}" for name, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/lockstep")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/config.schema.json")
    arguments = parser.parse_args()
    if not arguments.program.exists():
        parser.error(f"there is no {arguments.program}; build it with ./run build, or give --program")
    arguments.out.write_text(as_json(config_schema(arguments.program)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
