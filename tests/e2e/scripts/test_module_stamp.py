"""The stamp by which the program tells a CUDA module of another build."""

import shutil
import subprocess

from harness import ROOT


def test_the_stamp_follows_each_header_that_the_module_shares(tmp_path):
    sources = shutil.copytree(ROOT / "src", tmp_path / "src")

    def stamp():
        header = tmp_path / "stamp.hpp"
        script = sources / "device/cuda/write_stamp.cmake"
        subprocess.run(["cmake", f"-DSOURCES={sources}", f"-DOUTPUT={header}", "-P", script], check=True)
        return header.read_text()

    before = stamp()
    with (sources / "core/units.cpp").open("a") as file:
        file.write("// not shared\n")
    assert stamp() == before
    # Two fields change places, which keeps the number of kernels and their sizes.
    kernel = sources / "kernels/optimizer.hpp"
    lines = kernel.read_text().splitlines(keepends=True)
    first = next(n for n in range(len(lines)) if all(line.startswith("  DeviceSpan<") for line in lines[n : n + 2]))
    lines[first : first + 2] = lines[first + 1], lines[first]
    kernel.write_text("".join(lines))
    assert stamp() != before
