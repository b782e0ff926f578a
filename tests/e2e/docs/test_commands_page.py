"""The manual's page of commands has the commands and flags that --help has, and no others."""

import re

from harness import ROOT, run

FLAG = r"--[a-z][a-z-]*"


def listed_in_help(heading, *command):
    """The first word of each entry under a heading."""
    entries = run(*command, "--help").stdout.partition(f"{heading}:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"^  (\S+)", entries, re.MULTILINE)) - {"-h,--help"}


def page():
    return (ROOT / "docs/reference/commands.md").read_text()


def sections():
    return dict(re.findall(r"^## `(\w+)`\n(.*?)(?=^## |\Z)", page(), re.MULTILINE | re.DOTALL))


def test_the_page_has_the_programs_commands():
    commands = listed_in_help("Subcommands")
    overview = page().partition("\n## ")[0]
    assert "train" in commands
    assert set(sections()) == commands
    assert set(re.findall(r"^\| \[`(\w+)`\]", overview, re.MULTILINE)) == commands
    assert set(re.findall(f"`lockstep ({FLAG})`", overview)) == listed_in_help("Options")


def test_each_synopsis_and_table_has_its_commands_flags():
    for command, section in sections().items():
        flags = listed_in_help("Options", command)
        synopsis = section.partition("```text\n")[2].partition("```")[0]
        assert synopsis.startswith(f"lockstep {command}")
        assert set(re.findall(FLAG, synopsis)) == flags, command
        assert set(re.findall(rf"^\| `({FLAG})", section, re.MULTILINE)) == flags, command
