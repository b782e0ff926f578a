import json
import re
import signal
from pathlib import Path

import h5py
import pytest
import yaml
from exports import job, refused, trained
from harness import arrays, run, start, wait_until


def inspected(path):
    return json.loads(run("inspect", path, "--json").stdout)


def test_it_shows_what_h5py_finds():
    model = trained("d4pg")
    found = inspected("run")
    assert (found["format_version"], found["step"]) == (1, 80)
    assert found["config"] == yaml.safe_load(Path("run/config.yaml").read_text())
    shown = {tensor["name"]: (tensor["type"], tuple(tensor["shape"])) for tensor in found["tensors"]}
    assert shown == {name: (array.dtype.name, array.shape) for name, array in arrays(model).items()}
    files = sorted(model.resolve().parent.iterdir())
    assert found["files"] == list(map(str, files))
    texts = 2
    assert found["checksums"] == {"verified": texts + sum(len(arrays(file)) for file in files), "absent": 0}
    assert inspected(model)["files"] == [str(files[0])]

    text = run("inspect", "run").stdout
    assert "step 80" in text and "name: d4pg" in text and "Checksums verified" in text
    assert ["parameters/policy.0.weight", "float32", "[12,", "3]"] in map(str.split, text.splitlines())


def test_it_reads_every_format_and_claims_only_checksums_that_there_are():
    trained("mlp")
    for suffix in ("h5", "npz", "safetensors"):
        run("convert", "run", f"policy.{suffix}")
        found = inspected(f"policy.{suffix}")
        assert (found["step"], found["config"]["network"]["hidden"]) == (64, [12, 10])
        assert (found["checksums"]["verified"] == 0) == (suffix == "safetensors")
    assert "verified" not in run("inspect", "policy.safetensors").stdout
    with h5py.File("policy.h5", "r+") as file:
        file["note"] = 1.5
    assert inspected("policy.h5")["checksums"]["absent"] == 1


@pytest.mark.parametrize(
    ("name", "array"), [("model.h5", "optimizer/second_moment/value.0.weight"), ("shard-0.h5", "environment/state")]
)
def test_one_flipped_bit_is_found(name, array):
    path = trained("mlp").with_name(name)
    with h5py.File(path) as file:
        offset = file[array].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    message = refused("inspect", "run")
    assert array in message and name in message


def test_damage_to_the_files_own_structures_is_found():
    trained("lstm")
    run("convert", "run", "policy.h5")
    whole = Path("policy.h5").read_bytes()
    # The heap and the tree that hold the names of a large group.
    places = [found.end() + 8 for found in re.finditer(b"FRHP|FHIB|FHDB|BTHD|BTLF", whole)]
    assert places
    for place in places:
        content = bytearray(whole)
        content[place] ^= 1
        Path("damaged.h5").write_bytes(content)
        assert "damaged" in refused("inspect", "damaged.h5")


def test_a_missing_shard_is_told():
    trained("mlp").with_name("shard-0.h5").unlink()
    assert inspected("run")["missing_shards"] == 1
    assert "cannot be resumed" in run("inspect", "run").stdout


def test_a_live_run_that_keeps_one_checkpoint():
    endless = ["total_steps=1e9", "checkpoint={every_steps: 64, keep: 1}", "stop.after_time=60s"]
    process = start("train", *job("mlp"), *endless, "--out", "run")
    try:
        wait_until(Path("run/checkpoints/latest").is_symlink)
        steps = []
        while len(set(steps)) < 8:
            assert process.poll() is None
            steps.append(inspected("run")["step"])
            run("convert", "run/checkpoints/latest", "policy.onnx", "--force")
        assert steps == sorted(steps)
    finally:
        process.send_signal(signal.SIGTERM)
        output = process.communicate()[0]
    assert process.returncode == 75, output
