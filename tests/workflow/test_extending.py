"""A dataset kind, a cache stage and an export format are each one module and one registration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.work import ROOT, computed, trained

pytestmark = pytest.mark.slow
TOYS = ROOT / "tests/support/toys"


def add(package, module, registry, name, listed_after, entry):
    """Copy a module into the package, and give it its import and its entry in a registry."""
    shutil.copy(
        TOYS / f"{module.rpartition('.')[2]}.py", package / f"{module.replace('.', '/')}.py"
    )
    text = (package / registry).read_text()
    assert text.count(listed_after) == 1
    text = text.replace(listed_after, f"{listed_after} {entry}")
    (package / registry).write_text(f"from trainmake.{module} import {name}\n{text}")


def test_toys_of_each_kind_run_through_snakemake(work, tmp_path):
    workflow = shutil.copytree(ROOT / "workflow", tmp_path / "extended/workflow")
    package = workflow / "trainmake"
    add(
        package,
        "datasets.points",
        "datasets/registry.py",
        "Points",
        ": Frames,",
        '"points": Points,',
    )
    add(package, "stages.lengths", "stages/registry.py", "Lengths", "    Samples,", "Lengths,")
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
    work.env["PYTHONPATH"] = str(workflow)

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
