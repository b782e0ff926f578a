"""Follows the README and the tutorial from top to bottom, as a reader with a clone does.

- Each line of a `sh` block is a command. It must succeed, or end with a comment such as `# exits with 75`.
- A block after "Save this as `NAME`" is written to that file. Any other `python` block is run.
- A `text` block is output of the command before it. `...` stands for lines left out, and figures may differ.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from harness import BUILD, ROOT, environment, metrics, trains_long
from manual import Page, read_page

RUN_SCRIPT = "tests/e2e/scripts/test_run_script.py"
WHEEL = "tests/e2e/api/test_wheel.py::test_the_wheel_needs_nothing_of_this_machine"
DEPENDENCIES = "pip install cloudpickle gymnasium numpy onnxruntime tqdm"

# Commands that build or install cannot run inside the tests. Each has the test that covers it, and what runs instead.
COVERED_ELSEWHERE = {
    "./run train configs/ppo/cartpole.yaml": (
        f"{RUN_SCRIPT}::test_train_passes_on_words_folder_and_status",
        "build/bin/lockstep train configs/ppo/cartpole.yaml --ranks auto",
    ),
    "./run test": (f"{RUN_SCRIPT}::test_both_suites_run_and_either_can_fail_the_command", "true"),
    "./run build": (f"{RUN_SCRIPT}::test_build_leaves_all_that_cmake_installs", "true"),
    "./run wheel": (WHEEL, "true"),
    "pip install build/wheel/*.whl": (WHEEL, f"export PYTHONPATH={shlex.quote(str(ROOT / 'python'))}"),
    "pip install lockstep_rl-*.whl": (WHEEL, "true"),
    "python3 -m venv ~/lockstep-venv": (WHEEL, "true"),
    "source ~/lockstep-venv/bin/activate": (WHEEL, "true"),
    DEPENDENCIES: ("tests/e2e/docs/test_commands.py::test_a_clone_is_told_to_install_what_the_package_needs", "true"),
}


class Terminal:
    """Keeps its folder and variables from one command to the next. It starts in a clone that has been built."""

    def __init__(self):
        home = Path.cwd()
        self.folder = home / "clone"
        self.folder.mkdir()
        for name, target in {"build": BUILD, "configs": ROOT / "configs", "python": ROOT / "python"}.items():
            (self.folder / name).symlink_to(target.resolve())
        self.state = home / "variables"
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        program = str(self.folder / "build/bin/lockstep")
        self.variables = environment(
            {"HOME": str(home), "PATH": path, "LOCKSTEP_PROGRAM": program, "LOCKSTEP_PYTHON": None, "PYTHONPATH": None}
        )
        self.output = ""

    def run(self, command, status=0):
        result = subprocess.run(
            ["bash", "-c", f"{command}\nstatus=$?; env -0 >{shlex.quote(str(self.state))}; exit $status"],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == status, f"{command}\n{result.stdout}"
        self.output = result.stdout
        self.variables = dict(entry.split("=", 1) for entry in os.fsdecode(self.state.read_bytes()).split("\0")[:-1])
        self.folder = Path(self.variables["PWD"])

    def enter(self, line):
        command, _, comment = (part.strip() for part in line.partition("  # "))
        if command in COVERED_ELSEWHERE:
            command = COVERED_ELSEWHERE[command][1]
        assert not builds_or_installs(command), f"name the test that covers `{command}` in COVERED_ELSEWHERE"
        status = re.fullmatch(r"exits with (\d+)", comment)
        self.run(command, int(status[1]) if status else 0)


def builds_or_installs(command):
    return bool(re.search(r"\./run \w|\bpip install \S|-m venv", command))


def without_figures(line):
    """Also without what else depends on the machine."""
    line = re.sub(rf"\b(vm|{re.escape(socket.gethostname())}) +\d+ +CPU \(.*?\)", "HOST", line)
    line = re.sub(r"(out of .*) \(.*\)", r"\1", line)
    return " ".join(re.sub(r"-?\d[\d,.:]*( [KMGT]iB)?", "N", line).split())


def assert_shown(block, output):
    printed = set(map(without_figures, output.splitlines()))
    for line in block.text.splitlines():
        assert line in ("", "...") or without_figures(line) in printed, f"{block.place}: {line}\n{output}"


def follow(page):
    terminal = Terminal()
    for block in page.blocks():
        for command in re.findall(r"`([^`]*)`", block.introduction):
            if builds_or_installs(command):
                terminal.enter(command)
        if file := re.search(r"Save\s+this\s+as\s+`(.*?)`", block.introduction):
            (terminal.folder / file[1]).write_text(block.text)
        elif block.language == "sh":
            for line in block.text.splitlines():
                terminal.enter(line)
        elif block.language == "python":
            terminal.run(shlex.join(["python", "-c", block.text]))
        else:
            assert block.language == "text", f"{block.place}: this block is neither run, saved nor compared"
            assert_shown(block, terminal.output)
    return terminal


@trains_long
def test_the_readme():
    folder = follow(read_page(ROOT / "README.md")).folder
    assert metrics(folder / "runs/cartpole")[-1]["eval_return"] >= 475
    assert len(json.loads((folder / "runs/ppo/plan.json").read_text())["ranks"]) == 2
    for name in ("cartpole.gif", "cartpole.onnx", "runs/cartpole/report.html"):
        assert (folder / name).stat().st_size > 0


@trains_long
def test_the_tutorial():
    terminal = follow(read_page(ROOT / "docs/tutorial.md"))
    runs = terminal.folder / "runs"
    assert max(line.get("eval_return", 0) for line in metrics(runs / "cartpole")) >= 475
    assert metrics(runs / "my_env")[-1]["eval_success_rate"] == 1
    assert float(terminal.output.split("Return:")[1]) >= 475
    assert (terminal.folder / "cartpole.gif").stat().st_size > 0


def test_a_clone_is_told_to_install_what_the_package_needs():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert DEPENDENCIES.split()[2:] == [re.match(r"[\w-]+", requirement)[0] for requirement in needed]


def test_each_command_that_is_not_run_is_in_a_page_and_has_its_test():
    pages = (ROOT / "README.md").read_text() + (ROOT / "docs/tutorial.md").read_text()
    for command, (test, _) in COVERED_ELSEWHERE.items():
        file, name = test.split("::")
        assert command in pages
        assert f"def {name}(" in (ROOT / file).read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "false"),
        ("```sh\ntrue    # exits with 3\n```", "true"),
        ("```sh\n./run bench\n```", "name the test that covers"),
        ("```python\nraise SystemExit('broken')\n```", "broken"),
        ("```yaml\nseed: 1\n```", "neither run"),
        ("    indented", "neither run"),
        ("```sh\necho took 2 s\n```\n```text\ntook 1 s\n...\nDone\n```", r"page.md:\d+: Done"),
    ],
)
def test_a_faulty_page_fails(text, complaint):
    Path("page.md").write_text(f"An example:\n\n{text}\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(Page(Path("page.md")))
