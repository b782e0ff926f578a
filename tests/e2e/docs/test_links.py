import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from harness import ROOT
from manual import Page, every_page, read_page, repository_paths

# Paths that look like this repository's, by the page that names them.
NOT_OURS = {
    # The reader writes these.
    "CONTRIBUTING.md": r"reinforce|scale\.hpp|scale_test\.cpp|walk\.hpp",
    # RLtools' benchmark.
    "docs/results.md": r"^src/rl/environments/",
}


def in_repository(page, target):
    return Path(os.path.relpath(page.path.parent / unquote(target.path) if target.path else page.path, ROOT))


def relative_targets(page):
    return [target for target in map(urlsplit, page.targets()) if not target.scheme and not target.netloc]


def leads_somewhere(page, target):
    path = in_repository(page, target)
    if path not in repository_paths():
        return False
    return not target.fragment or (
        path.suffix == ".md" and unquote(target.fragment) in read_page(ROOT / path).anchors()
    )


def alternatives(pattern):
    """Expands braces, as a shell does."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    return [name for part in braces[1].split(",") for name in alternatives(pattern.replace(braces[0], part, 1))]


@cache
def top_folders():
    return {path.parts[0] for path in repository_paths() if len(path.parts) > 1}


def exists(pattern):
    paths = repository_paths()
    return Path(pattern) in paths or any(fnmatchcase(str(path), pattern) for path in paths)


def missing_paths(code):
    """The words that begin with one of the repository's folders and name nothing. NAME stands for any name."""
    words = [word.split(":")[0] for word in code.split() if "/" in word and word.split("/")[0] in top_folders()]
    patterns = [re.sub(r"\b[A-Z_]{2,}\b", "*", name.rstrip("/")) for word in words for name in alternatives(word)]
    return [pattern for pattern in patterns if not exists(pattern)]


def is_excused(page, path):
    pattern = NOT_OURS.get(str(page.path.relative_to(ROOT)))
    return bool(pattern and re.search(pattern, path))


def test_every_link_picture_and_anchor_leads_somewhere():
    broken = [
        f"{page.path.relative_to(ROOT)}: {target.geturl()}"
        for page in every_page()
        for target in relative_targets(page)
        if not leads_somewhere(page, target)
    ]
    assert not broken, "\n".join(broken)


def test_every_path_in_backticks_exists():
    missing = [
        f"{page.path.relative_to(ROOT)}: {path}"
        for page in every_page()
        for code in page.code_spans()
        for path in missing_paths(code)
        if not is_excused(page, path)
    ]
    assert not missing, "\n".join(missing)


@pytest.mark.parametrize("contents", ["README.md", "docs/index.md"])
def test_the_contents_list_every_page(contents):
    page = read_page(ROOT / contents)
    listed = {in_repository(page, target) for target in relative_targets(page)}
    manual = {path for path in repository_paths() if path.suffix == ".md" and path.parts[0] == "docs"}
    assert manual - listed <= {Path("docs/index.md")}


def test_the_site_builds_without_a_warning():
    words = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", Path("site").resolve()]
    result = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert Path("site/tutorial.html").exists()


def test_faults_in_a_page_are_found():
    readme = os.path.relpath(ROOT / "README.md")
    Path("page.md").write_text(f'[a]({readme}#figures) [b]({readme}#no-such) ![c](no.png) <img src="no.svg"> `[d](x)`')
    page = Page(Path("page.md").resolve())
    assert [leads_somewhere(page, target) for target in relative_targets(page)] == [True, False, False, False]
    assert missing_paths("ls configs/{ppo,nothing}/NAME.yaml src/ runs/cartpole") == ["configs/nothing/*.yaml"]
