import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from harness import BRIEF, CARTPOLE, SimulatedNode, metrics, need, run
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

JOB = ["train", CARTPOLE, *BRIEF, "total_steps=2048", "eval={every_steps: 512, max_steps: 500}"]
NASTY = "<img src=x onerror=alert(1)>&amp;\"'"
# Reads the page from outside, since the page itself allows no script.
INSPECTOR = """<iframe src="report.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const all = (selector) => [...frames[0].document.querySelectorAll(selector)];
  const box = (shape) => { const { x, y, width, height } = shape.getBBox(); return [x, y, x + width, y + height]; };
  const chart = (figure) => [figure.querySelector("figcaption").textContent, {
    lines: [...figure.querySelectorAll("polyline")].map((line) => [...line.points].map(({ x, y }) => [x, y])),
    bands: [...figure.querySelectorAll("polygon")].map(box),
    grid: [...figure.querySelectorAll(".grid")].map((line) => [box(line)[1], line.nextSibling.textContent]),
  }];
  document.querySelector("pre").textContent = JSON.stringify({
    names: all("#runs td:first-child").map((cell) => cell.textContent),
    configs: all("pre").map((text) => text.textContent),
    foreign: all("img, script, link, [src], [href]").length,
    bars: all(".bar").map((bar) => [...bar.children].reduce((sum, i) => sum + i.offsetWidth, 0) / bar.clientWidth),
    charts: Object.fromEntries(all("figure").map(chart)),
    overflows: frames[0].document.documentElement.scrollWidth > frames[0].innerWidth,
  });
};
</script>"""


def in_browser(page, *flags):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "there is no Chromium")
    words = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    words += ["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=browser", *flags, Path(page).resolve().as_uri()]
    return subprocess.run(words, capture_output=True, text=True, timeout=180, check=True).stdout


def test_tensorboard_reads_a_run_that_went_back_to_a_checkpoint():
    run(*JOB, "checkpoint.keep=9", "--out", "run")
    for step in (1536, 2048):
        shutil.rmtree(f"run/checkpoints/{step}", ignore_errors=True)
    run(*JOB, "algorithm.learning_rate=0.01", "--resume", "--out", "run")
    assert len(list(Path("run").glob("events.out.tfevents.*"))) == 2
    events = EventAccumulator("run").Reload()
    lines = metrics("run")
    assert set(events.Tags()["scalars"]) == lines[-1].keys() - {"step"}
    for name in ("episode_return", "eval_return", "learning_rate", "host_bytes"):
        wanted = [(line["step"], line[name]) for line in lines if name in line]
        np.testing.assert_allclose([(event.step, event.value) for event in events.Scalars(name)], wanted, rtol=1e-6)


def test_the_phases_add_up():
    run(*JOB, "--out", "run")
    lines = metrics("run")
    phases = [sum(line[f"{phase}_s"] for line in lines) for phase in ("collect", "learn", "evaluate", "save")]
    assert min(phases) > 0
    assert sum(phases) == pytest.approx(lines[-1]["elapsed_s"], rel=0.25)


def test_the_page_in_a_browser():
    runs = ["seed 1", "seed 2", NASTY]
    run(*JOB, "--out", runs[0])
    run(*JOB, "seed=2", "--out", runs[1])
    run(*JOB, "total_steps=512", "--out", runs[2], env=SimulatedNode(8).env)
    with Path(NASTY, "config.yaml").open("a") as config:
        config.write("# </pre><script>document.body.remove()</script> é\n")
    assert run("report", *runs).stdout == "report.html\n"
    Path("inspector.html").write_text(INSPECTOR)
    dom = in_browser("inspector.html", "--allow-file-access-from-files", "--dump-dom")
    page = json.loads(unescape(re.search("<pre>(.*?)</pre>", dom)[1]))

    assert page["names"] == runs
    assert page["configs"] == [Path(name, "config.yaml").read_text() for name in runs]
    assert (page["foreign"], page["overflows"]) == (0, False)
    assert all(0.9 < share <= 1 for share in page["bars"])
    assert {"Training return", "Value loss", "Steps a second", "Host memory, MiB"} < page["charts"].keys()
    assert len(page["charts"]["GPU memory, MiB"]["lines"]) >= 3

    # The scores, read off the picture by its own grid.
    chart = page["charts"]["Evaluation return"]
    heights, labels = zip(*reversed(chart["grid"]), strict=True)
    scores = np.array([[line["eval_return"] for line in metrics(name) if "eval_return" in line] for name in runs[:2]])
    (band,), (mean, _) = chart["bands"], chart["lines"]
    read = np.interp([*(y for _, y in mean), band[3], band[1]], heights, list(map(float, labels)))
    np.testing.assert_allclose(read, [*scores.mean(0), scores.min(), scores.max()], atol=0.002 * scores.max())

    in_browser("report.html", "--screenshot=page.png", "--window-size=1200,900")
    pixels = np.asarray(Image.open("page.png").convert("RGB")).astype(int)
    for colour in ([0x00, 0x72, 0xB2], [0xD5, 0x5E, 0x00]):
        assert (np.abs(pixels - colour).max(-1) < 8).sum() > 100


def test_a_live_run_and_what_is_no_run():
    run(*JOB, "--out", "run")
    with Path("run/metrics.jsonl").open("a") as lines:
        lines.write('{"step": 99')
    for _ in range(2):
        assert run("report", "run/").stdout == "run/report.html\n"

    Path("mine.html").write_text("precious")
    assert "not a Lockstep report" in run("report", "run", "--out", "mine.html", status=2).stderr
    assert Path("mine.html").read_text() == "precious"
    assert "give a run folder" in run("report", "run", "nowhere", status=2).stderr
    with Path("run/metrics.jsonl").open("a") as lines:
        lines.write("\n")
    assert "metrics.jsonl:9" in run("report", "run", status=2).stderr

    os.truncate("run/metrics.jsonl", 0)
    run("report", "run")
    assert "<svg" not in Path("run/report.html").read_text()
