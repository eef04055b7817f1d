"""What a released trainmake stored must open, verify and continue. Never remake an archive."""

import json
import re
import tarfile
from pathlib import Path

import pytest
import torch

from support.release import fingerprinted
from support.work import STORE, Work, computed, flip_byte
from trainmake.artifact.meta import FORMAT
from trainmake.train import checkpoint, run, weights

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "work")
    return Work(tmp_path / "work")


def flat(state):
    return torch.cat([state[name].flatten() for name in sorted(state)])


def test_the_present_format_has_an_archive():
    assert (HERE / f"format-{FORMAT}.tar.xz").is_file()


def test_no_stage_of_a_shipped_config_has_another_fingerprint(old):
    expected = old.folder.parent / "expected"
    for folder in (expected, *filter(Path.is_dir, expected.iterdir())):
        stages = json.loads((folder / "stages.json").read_bytes())
        assert fingerprinted((folder / "config.yaml").read_bytes()) == stages


@pytest.mark.slow
def test_it_opens_and_verifies(old):
    assert re.search(r"frames.*\b8/12", old.trainmake("status"))
    assert "backbone.py" in old.trainmake("why", "results/student.onnx")
    old.trainmake("verify", "results/student.onnx")
    assert "night" in old.trainmake("predict", "results/student.onnx", "photos/day/0000.jpg")
    old.trainmake("snapshot", "frames")
    packs = [
        STORE.packs.root / name
        for name in STORE.entry(old.meta("features/pooled/train")["fingerprint"]).packs()
    ]
    flip_byte(rows := next(iter(packs), old.results / "features/pooled/train/pooled.npy"))
    assert rows.name in old.trainmake("verify", "results/student.onnx", ok=False)


@pytest.mark.slow
def test_it_continues_and_repeats_nothing(old):
    exported = old.read("student.onnx")
    (stopped,) = (found for found in run.runs(STORE) if not found.entry.meta())
    before = flat(checkpoint.newest(stopped, repair=False).network)
    output = old.snakemake()
    assert computed(output) == 0
    assert set(re.findall(r"^training (\w+)", output, re.M)) == {"frames"}
    assert any("continuing from step 8" in log.read_text() for log in old.results.rglob("*.log"))
    assert old.read("student.onnx") == exported
    old.trainmake("verify", "results/frames.onnx")
    # Another CPU rounds differently. A lost optimiser or another batch moves the weights far more.
    found, expected = (
        flat(weights.read(folder / "last.safetensors")[0])
        for folder in (old.results / "models/frames", old.folder.parent / "expected")
    )
    assert (found - expected).norm() < 0.01 * (expected - before).norm()


@pytest.mark.slow
@pytest.mark.parametrize("old", [HERE / "edition-2.tar.xz"], indirect=True, ids=["edition-2"])
def test_its_tag_and_its_stored_views_are_whole(old, command):
    command("gc", "--yes")
    command("verify", "results/classifier.onnx")
    assert "shipped" in command("tag")
    assert old.read("tags/shipped/classifier.onnx") == old.read("classifier.onnx")
    assert "view_outputs.npy" in old.meta("teachers/probe/train")["files"]
