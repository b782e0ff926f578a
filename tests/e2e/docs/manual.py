"""Reads the manual's pages as a code host does."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cache

from harness import ROOT, need
from markdown_it import MarkdownIt


@dataclass(frozen=True)
class Block:
    """A code block, with the paragraph that comes just before it."""

    language: str
    text: str
    introduction: str
    place: str


class Page:
    def __init__(self, path):
        self.path = path
        self.tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text())

    def inline(self, *types):
        return [child for token in self.tokens for child in token.children or [] if child.type in types]

    def blocks(self):
        return [
            Block(token.info, token.content, self.tokens[index - 2].content, f"{self.path.name}:{token.map[0] + 1}")
            for index, token in enumerate(self.tokens)
            if token.type in ("fence", "code_block")
        ]

    def targets(self):
        """Of its links and pictures."""
        html = [token for token in self.tokens if token.type == "html_block"] + self.inline("html_inline")
        in_html = re.findall(r'(?:href|src)="([^"]*)"', " ".join(token.content for token in html))
        return [link.attrGet("href") or link.attrGet("src") for link in self.inline("link_open", "image")] + in_html

    def code_spans(self):
        return [span.content for span in self.inline("code_inline")]

    def anchors(self):
        """By GitHub's rule. MkDocs has another, and checks its own."""
        names = Counter()
        for opening, heading in zip(self.tokens, self.tokens[1:], strict=False):
            if opening.type == "heading_open":
                text = "".join(child.content for child in heading.children)
                names[re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")] += 1
        return {f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)}


read_page = cache(Page)


@cache
def repository_paths():
    """Every file that git does not ignore, and the folders above them, relative to the root."""
    need((ROOT / ".git").exists(), "this is not a git checkout")
    words = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    files = [(ROOT / name).relative_to(ROOT) for name in names if (ROOT / name).is_file()]
    return {path for file in files for path in (file, *file.parents)}


def every_page():
    return [read_page(ROOT / path) for path in sorted(repository_paths()) if path.suffix == ".md"]
