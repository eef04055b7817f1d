"""LiteRT files, and every int8 file on an emulated Arm processor."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import trainmake
from support.tasks import outlined, scene
from support.work import ROOT, photo, unavailable
from trainmake.config.models import ExportSettings
from trainmake.errors import UserError
from trainmake.export import pictures, runner
from trainmake.export.deployable import Deployable
from trainmake.export.formats.base import output_shapes
from trainmake.export.formats.registry import FORMATS, format_of
from trainmake.export.gate import Gate
from trainmake.export.loading import load

# One process runs them all, since importing the converter is slow.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("tflite")]


def on_arm(path, cases):
    """Each case's outputs from the file's runtime, built for arm64."""
    if not (python := ROOT / ".venv-arm/python").exists():
        unavailable("there is no emulated Arm Python; see scripts/arm-python")
    (folder := Path(f"{path.name}-cases")).mkdir()
    for number, inputs in enumerate(cases):
        np.savez(folder / f"in-{number}.npz", **inputs)
    names = list(output_shapes(load(path, 1).about))
    subprocess.run(
        runner.command(str(python), format_of(path).runtime().load, path, folder, 1, *names),
        check=True,
    )
    saved = (np.load(folder / f"out-{number}.npz").values() for number in range(len(cases)))
    return [dict(zip(names, arrays, strict=True)) for arrays in saved]


def inputs_for(path, images):
    how = load(path, 1).about["preprocessing"]
    return [{how["kind"]: pictures.as_bytes(np.asarray(each), how, None)[None]} for each in images]


def test_a_classifier_takes_pixels_and_gives_the_same_labels_on_arm(exported):
    work = exported("classification")
    for kind in ("tflite", "int8.tflite"):
        summary = work.build(f"m.{kind}")["summary"]
        assert summary["metadata"]["input_shapes"] == {"pixels": [16, 16, 3]}
        assert summary["scores"]["test_accuracy"] == 1
    assert summary["int8_method"] == "calibrated"
    said = work.graph().find("results/m.tflite.meta.json").announcement()
    assert "the app must resize each photo itself" in said[1]
    times = ["day", "night"] * 25
    paths = [photo(Path(f"new/{n}.jpg"), 100 + n, time) for n, time in enumerate(times)]
    for file in (
        Path(f"results/m.{kind}") for kind in ("onnx", "int8.onnx", "tflite", "int8.tflite")
    ):
        here = trainmake.load(file)(paths)
        assert np.mean([each.label == time for each, time in zip(here, times, strict=True)]) > 0.9
        there = on_arm(file, inputs_for(file, map(Image.open, paths)))
        ours, theirs = (
            np.array([each["logits"].ravel() for each in run])
            for run in ([a.outputs for a in here], there)
        )
        assert np.mean(ours.argmax(1) == theirs.argmax(1)) >= 0.98
        assert (
            np.abs(ours - theirs).max()
            < (0.1 if "int8" in file.name else 1e-4) * np.abs(ours).max()
        )


def test_a_detector_gives_final_boxes_here_and_on_arm(exported):
    work = exported("detection")
    work.build("m.tflite", "m.int8.tflite")
    _, image, wanted = scene(100, (600, 450))
    for file in map(Path, ("results/m.tflite", "results/m.int8.tflite", "results/m.int8.onnx")):
        answer = trainmake.load(file, threshold=0.05)(image)
        for name, *corners in wanted:
            box = next(each for each in answer.boxes if each.label == name)
            assert [box.left, box.top, box.right, box.bottom] == pytest.approx(corners, abs=36)
        if "int8" in file.name:
            (there,) = on_arm(file, inputs_for(file, [image]))
            assert there["scores"][0, :2] == pytest.approx(answer.outputs["scores"][:2], abs=0.05)


def test_a_segmenter_gives_its_mask_here_and_on_arm(exported):
    exported("segmentation").build("m.int8.tflite")
    (image, wanted), file = outlined(100, (600, 450)), Path("results/m.int8.tflite")
    answer = trainmake.load(file)(image)
    assert np.mean(answer.mask == wanted) > 0.96
    (there,) = on_arm(file, inputs_for(file, [image]))
    assert np.mean(there["mask"] == answer.outputs["mask"]) > 0.99


def test_a_regressor_keeps_its_units(exported):
    work = exported("regression")
    scores = work.build("m.int8.tflite")["summary"]["scores"]
    assert scores["val_mae"] < 0.5 * scores["baseline"]["val_mae"]


def test_a_splat_draws_the_picture_that_its_onnx_does(exported):
    exported("generation").build("m.tflite", "m.int8.tflite")
    code = np.random.default_rng(0).standard_normal(128)
    wanted, *found = (
        trainmake.load(f"results/m.{k}")(code).picture for k in ("onnx", "tflite", "int8.tflite")
    )
    assert [
        np.abs(each.astype(int) - wanted).max() <= most
        for each, most in zip(found, (1, 12), strict=True)
    ] == [True, True]


def test_an_operator_that_cannot_be_converted_is_named(tmp_path):
    class Special(torch.nn.Module):
        def forward(self, x):
            return torch.special.bessel_j0(x)

    model = Deployable(module=Special(), inputs={"x": np.ones((2, 3), np.float32)}, outputs=["y"])
    gate = Gate(
        name="m",
        model=model,
        format=FORMATS["tflite"],
        settings=ExportSettings(),
        work=tmp_path / "work",
        threads=1,
    )
    with pytest.raises(UserError, match=r"lacks the operator \S*bessel_j0.* let the app do it"):
        gate.export(tmp_path / "m.tflite", {})


@pytest.mark.parametrize("task", ["anomaly", "deciding segmenter", "deciding detector"])
def test_every_format_passes_and_fails_photos_alike(exported, task):
    work = exported(task)
    wanted = work.meta("m.onnx")["summary"]["scores"]["test_auroc"]
    for kind in ("int8.pte", "int8.tflite"):
        summary = work.build(f"m.{kind}")["summary"]
        assert {"score", "decision"} <= summary["metadata"]["output_shapes"].keys()
        assert summary["scores"]["test_auroc"] == pytest.approx(wanted, abs=0.06)
