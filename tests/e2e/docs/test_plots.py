import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT


def labels_and_points(picture):
    svg = picture.read_text()
    outlines = " ".join(re.findall(r' d="([^"]*)"', svg))
    return re.findall(r">([^<]*)</text>", svg), [float(number) for number in re.findall(r"-?[\d.]+", outlines)]


def test_the_committed_plots_are_those_of_the_committed_data():
    subprocess.run([sys.executable, ROOT / "bench/plots.py", "."], check=True)
    names = sorted(path.name for path in Path().glob("results-*.svg"))
    assert names == sorted(path.name for path in (ROOT / "docs/images").glob("results-*.svg"))
    assert len(names) > 5
    for name in names:
        labels, points = labels_and_points(Path(name))
        assert labels_and_points(ROOT / "docs/images" / name) == (labels, pytest.approx(points, abs=0.01)), name
