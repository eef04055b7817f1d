"""A task, a target, a dataset kind, a cache stage and an export format are each one module and one registration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.work import PHOTOS, ROOT, SPLAT, computed, trained

pytestmark = pytest.mark.slow
TOYS = ROOT / "tests/support/toys"


def add(package, module, registry, name, listed_after, entry):
    """Copy a module into the package, and give it an entry in a registry, and `name` an import."""
    shutil.copy(
        TOYS / f"{module.rpartition('.')[2]}.py", package / f"{module.replace('.', '/')}.py"
    )
    text = (package / registry).read_text()
    assert text.count(listed_after) == 1
    text = text.replace(listed_after, f"{listed_after} {entry}")
    imports = f"from trainmake.{module} import {name}\n" if name else ""
    (package / registry).write_text(imports + text)


@pytest.fixture
def workflow(work, tmp_path):
    """A copy of the workflow and its package, which the work folder's commands then run."""
    copy = shutil.copytree(ROOT / "workflow", tmp_path / "extended/workflow")
    work.env["PYTHONPATH"] = str(copy)
    return copy


def test_a_toy_task_is_trained_exported_run_evaluated_and_reported(work, workflow):
    entry = '"first": Registered("trainmake.tasks.firstclass:FirstClass", on_photos=True),'
    add(workflow / "trainmake", "tasks.firstclass", "tasks/registry.py", None, "] = {", entry)
    work.photos(40).own_file("spotter.py")
    model = {"recipe": "spotter.py:Spotter", "task": "first", "data": "photos", "image_size": 8}
    model |= {"steps": 100, "lr": 0.1, "export": {"input": "photo"}}
    work.configure(datasets=PHOTOS, models={"m": model}).snakemake()

    summary = work.meta("models/m")["summary"]
    assert summary["val_brier"] < 0.2 * summary["baseline"]["val_brier"]
    shapes = work.meta("m.onnx")["summary"]["metadata"]["output_shapes"]
    assert shapes == {"chance": [1], "brightness": [1]}
    said = work.trainmake(
        "predict", "results/m.onnx", "photos/day/0000.jpg", "photos/night/0001.jpg"
    )
    assert [line.split("\t")[1] for line in said.splitlines()[:2]] == ["is day", "is not day"]
    table = work.trainmake("evaluate", "results/m.onnx", "--data", "photos")
    assert all(words in table for words in ("brier", f"{summary['val_brier']:.2f}", "(its share)"))
    assert "The photos that the spotter got most wrong" in work.read("report.html").decode()


def test_a_toy_target_reaches_check_status_and_the_report(work, workflow):
    package = workflow / "trainmake"
    add(package, "targets.spots", "targets/registry.py", "SpotTarget", "...] = (", "SpotTarget,")
    # Some reader has to find the spots.
    add(
        package,
        "datasets.spotted",
        "datasets/registry.py",
        "Spotted",
        ": Frames,",
        '"spotted": Spotted,',
    )
    spots = work.photos(8).folder / "photos/spots.json"
    spots.write_text(json.dumps({"day/0000.jpg": [0.25, 0.5], "day/0002.jpg": [0.5, 0.5]}))
    work.configure(datasets={"photos": PHOTOS["photos"] | {"kind": "spotted"}}, models={"m": SPLAT})

    assert "photos with a spot\n2" in work.trainmake("check")
    sheet = np.array(Image.open("results/check/photos-spots.png"))
    assert (sheet == (255, 0, 255)).all(2).sum() == 2 * 16
    work.snakemake()
    assert "spot at 0.25 0.5, day" in work.read("report.html").decode()
    spots.write_text(json.dumps({"day/0000.jpg": [0.75, 0.5], "day/0002.jpg": [0.5, 0.5]}))
    assert "1 relabelled" in work.trainmake("status")


def test_toys_of_each_other_kind_run_through_snakemake(work, workflow):
    package = workflow / "trainmake"
    add(
        package,
        "datasets.points",
        "datasets/registry.py",
        "Points",
        ": Frames,",
        '"points": Points,',
    )
    add(
        package,
        "stages.lengths",
        "jobs.py",
        "Lengths, LengthsArray",
        "    Samples,",
        "Lengths, LengthsArray,",
    )
    add(
        package,
        "export.formats.affine",
        "export/formats/registry.py",
        "Affine",
        "(Onnx,",
        "Affine,",
    )
    with (workflow / "rules/caches.smk").open("a") as rules:
        rules.write("\n\n" + (TOYS / "lengths.smk").read_text())

    Path("points.csv").write_text("".join(f"{3 * n},{4 * n}\n" for n in range(20)))
    work.own_file("line.py")
    work.configure(
        datasets={"mine": {"kind": "points", "path": "."}, "drawn": {"kind": "points"}},
        models={"m": {"recipe": "line.py:Line", "data": "mine", "steps": 3, "export": ["affine"]}},
    )
    lengths = "results/lengths/mine/2/lengths.npy"
    work.snakemake("all", lengths, "results/lengths/drawn/1/lengths.npy")
    assert np.load(lengths)[:, 0].tolist() == list(range(0, 100, 5))
    assert np.load("results/lengths/drawn/1/lengths.npy")[:, 0].tolist() == list(range(0, 120, 3))
    assert [name.split()[0] for name in work.meta("m.affine")["summary"]["parity"]] == ["numpy"]
    assert "m.affine" in work.read("report.html").decode()
    assert "every hash holds" in work.trainmake("verify", "results/m.affine")
    np.save("zero.npy", np.zeros(2))
    work.trainmake("predict", "results/m.affine", "zero.npy")
    offset = json.loads(work.read("m.affine"))["offset"]
    assert np.load("results/predictions/m-zero.npy").tolist() == [offset]

    Path("points.csv").write_text("6,8\n5,12\n")
    assert "results/lengths/mine/2 " in work.trainmake("status")
    output = work.snakemake(lengths)
    assert (np.load(lengths).tolist(), computed(output), trained(output)) == (
        [[10], [13]],
        4,
        False,
    )
