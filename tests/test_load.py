import json
import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import trainmake
from support.tasks import scene
from support.work import photo
from trainmake.answers import Classified, Detected, Drawn, Measured


def test_a_path_an_image_an_array_and_a_list_of_them_give_one_answer(exported):
    exported("classification")
    model, path = trainmake.load("results/m.onnx"), photo(Path("new.png"), 99, "night", (90, 50))
    image, exif = Image.open(path), Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    first = model(path)
    assert isinstance(first, Classified)
    assert (first.label, first.decision, first.unknown) == ("night", ["night"], False)
    assert first.confidence == first.chances["night"] == pytest.approx(1 - first.chances["day"])
    others = [str(path), image, np.asarray(image), image.convert("RGBA"), Image.open("turned.png")]
    assert [each.chances for each in model(others)] == [first.chances] * len(others)
    assert model([]) == []


def test_what_cannot_be_an_input_is_named(exported):
    exported("classification")
    model = trainmake.load("results/m.onnx")
    Path("notes.jpg").write_text("no picture")
    for given, message in [
        ("notes.jpg", "notes.jpg cannot be read: not an image"),
        ("absent.jpg", "absent.jpg"),
        ("photos", "is a folder"),
        (np.full((9, 9, 3), 0.5), "needs whole numbers from 0 to 255"),
        (np.zeros((2, 9, 9, 3), np.uint8), "has 2 rows. Give them as a list"),
        (np.zeros((3, 9, 9), np.uint8), "has shape (None, None, 3)"),
        (np.zeros((0, 9, 3), np.uint8), "is empty"),
        (7, "and not int"),
    ]:
        with pytest.raises(trainmake.UserError, match=re.escape(message)):
            model(given)


def test_a_threshold_is_refused_for_a_model_that_has_none(exported):
    exported("classification")
    with pytest.raises(trainmake.UserError, match="threshold"):
        trainmake.load("results/m.onnx", threshold=0.5)


def test_a_photo_that_fails_in_the_runtime_is_named_and_the_others_are_answered(
    exported, as_json, monkeypatch
):
    run = onnxruntime.InferenceSession.run

    def failing(session, names, inputs, *rest):
        if any(77 in values.shape for values in inputs.values()):
            raise MemoryError
        return run(session, names, inputs, *rest)

    exported("classification")
    bad, good = photo(Path("bad.png"), size=(77, 20)), photo(Path("good.png"))
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", failing)
    cause = "the runtime failed on it (MemoryError)"
    status, facts = as_json("predict", "results/m.onnx", bad, good)
    assert (status, facts["skipped"]) == (0, [{"file": "bad.png", "reason": cause}])
    assert "good.png" in json.dumps(facts)
    status, facts = as_json("predict", "results/m.onnx", bad)
    assert (status, cause in facts["error"]) == (1, True)
    with pytest.raises(trainmake.UserError, match=re.escape(f"bad.png: {cause}")):
        trainmake.load("results/m.onnx")(bad)


def test_a_regressor_gives_its_values_by_name(exported):
    exported("regression")
    model = trainmake.load("results/m.onnx")
    dark, bright = model([Image.new("RGB", (300, 200), (red, 90, 90)) for red in (40, 200)])
    assert isinstance(dark, Measured)
    assert dark.values["red"] + 80 < bright.values["red"]


def test_a_detector_gives_boxes_in_the_photos_pixels(exported):
    exported("detection")
    _, image, wanted = scene(100, (600, 450))
    answer = trainmake.load("results/m.onnx", threshold=0.05)(image)
    assert isinstance(answer, Detected)
    for name, *corners in wanted:
        box = next(each for each in answer.boxes if each.label == name)
        assert [box.left, box.top, box.right, box.bottom] == pytest.approx(corners, abs=36)
    floats = trainmake.load("results/m.onnx", threshold=0.05)(np.asarray(image, np.float32))
    assert floats.boxes == answer.boxes
    assert sum(answer.counts.values()) == len(answer.boxes)
    assert trainmake.load("results/m.onnx", threshold=1)(image).boxes == []


def test_a_decoder_gives_a_picture(splats):
    answer = trainmake.load("results/splat.onnx")(np.zeros(128))
    assert isinstance(answer, Drawn)
    assert answer.picture.transpose(2, 0, 1) == pytest.approx(
        255 * answer.outputs["rendered_image"], abs=0.51
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "detection"])
def test_an_onnx_needs_no_torch(exported, task):
    program = "import sys, trainmake; trainmake.load('results/m.onnx')('a.jpg'); print('torch' in sys.modules)"
    photo(Path("a.jpg"))
    assert exported(task).run([sys.executable, "-c", program]).strip() == "False"
