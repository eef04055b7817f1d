import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import trainmake
from support.tasks import configure_detector
from support.work import ROOT, unavailable
from trainmake.bundle import telling


@pytest.mark.parametrize(
    "task", ["classification", "regression", "detection", "segmentation", "generation"]
)
def test_a_bundles_test_can_be_repeated_from_its_files_alone(exported, command, task):
    work = exported(task)
    command("bundle", "results/m.int8.onnx", "out")
    expected = json.loads(Path("out/test/expected.json").read_text())
    inputs, outputs = (
        {
            e["name"]: np.fromfile(f"out/test/{e['file']}", e["type"]).reshape(e["shape"])
            for e in expected[key]
        }
        for key in ("inputs", "outputs")
    )
    found = onnxruntime.InferenceSession("out/m.int8.onnx").run(list(outputs), inputs)
    for got, wanted in zip(found, outputs.values(), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    card = Path("out/README.md").read_text()
    assert all(f"| {name} |" in card for name in (*inputs, *outputs))
    assert "that it never trained on" in card
    assert str(work.folder) not in card + Path("out/model.json").read_text()
    labels = {"classification": "day\nnight\n", "regression": "red\n", "detection": "=red\nblue\n"}
    labels["segmentation"] = "background\n=red\nblue\n"
    assert [each.read_text() for each in Path("out").glob("labels.txt")] == [labels.get(task)] * (
        task in labels
    )


@pytest.mark.parametrize(
    "task", ["classification", "regression", "detection", "segmentation", "anomaly"]
)
def test_each_usual_mistake_with_the_test_photo_changes_the_outputs(exported, command, task):
    exported(task)
    command("bundle", "results/m.onnx", "out")
    assert "The outputs do not change" not in Path("out/README.md").read_text()
    model, pixels = trainmake.load("out/m.onnx"), np.asarray(Image.open("out/test/photo.png"))
    right = model(pixels).outputs
    for wrong in (pixels[..., ::-1], pixels[::-1], 0 * pixels):
        found = model(wrong.copy()).outputs
        assert not all(np.allclose(found[name], right[name], rtol=1e-4) for name in right)


def test_a_mistake_that_no_photo_shows_is_named():
    _, unseen = telling.photo(lambda pixels: {"mean": pixels.mean((0, 1))}, 1e-3)
    assert unseen == ["upside down"]


def test_opencv_4_runs_a_detector_and_fp16_holds_its_constants(exported):
    if not (python := ROOT / ".venv-opencv4/bin/python").exists():
        unavailable("no environment with OpenCV 4; `make test` makes one")
    export = {"input": "image", "opencv_python": str(python)}
    work = configure_detector(exported("detection"), m={"export": export})
    assert any(name.startswith("opencv 4") for name in work.build("m.onnx")["summary"]["parity"])
    tensors = [
        a.t for n in onnx.load("results/m.onnx").graph.node for a in n.attribute if a.HasField("t")
    ]
    numbers = [each for each in map(onnx.numpy_helper.to_array, tensors) if each.size == 1]
    assert min(abs(each.item()) for each in numbers if each.any()) > np.finfo(np.float16).tiny


def test_a_bundle_replaces_an_earlier_one_and_nothing_else(exported, command):
    exported("classification")
    Path("mine").mkdir()
    Path("mine/README.md").write_text("my notes")
    assert "has its own README.md" in command("bundle", "results/m.onnx", "mine", ok=False)
    assert [each.name for each in Path("mine").iterdir()] == ["README.md"]
    command("bundle", "results/m.onnx", "out")
    Path("out/notes.txt").touch()
    command("bundle", "results/m.int8.onnx", "out")
    assert [Path("out", name).exists() for name in ("m.onnx", "m.int8.onnx", "notes.txt")] == [
        False,
        True,
        True,
    ]
    Path("out/page.css").write_text("my style")
    assert "has its own page.css" in command("bundle", "results/m.onnx", "out", ok=False)


def test_a_file_without_its_record_has_no_scores_and_its_name_stays_text(exported, command):
    exported("classification")
    shutil.copy("results/m.onnx", "<b>[x](y).onnx")
    shutil.copy("results/m.int8.onnx.meta.json", "<b>[x](y).onnx.meta.json")
    assert "the card has no scores" in command("bundle", "<b>[x](y).onnx", "out")
    assert Path("out/README.md").read_text().startswith("# \\<b\\>\\[x\\](y).onnx\n")
