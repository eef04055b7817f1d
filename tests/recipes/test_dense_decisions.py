"""Segmenters and detectors that pass or fail a photo, on a canvas that is no square."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import trainmake
from support.reading import LOCAL, start
from support.tasks import configure_deciding, strip
from support.work import trained
from trainmake.datasets.photos.things_demo import write_voc
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture
from trainmake.errors import UserError
from trainmake.export.front import Pad
from trainmake.recipes.dense.decision import Decision
from trainmake.recipes.dense.sizing import suitable_sides
from trainmake.recipes.segmenter.network import shown_cells
from trainmake.tables import canvas, masks

SIDES = st.tuples(st.integers(8, 150), st.integers(8, 150))
CANVASES = st.sampled_from([(32, 96), (96, 64), (64, 64)])


@given(CANVASES, SIDES)
def test_the_cache_the_file_and_the_mask_put_a_photo_in_the_same_place(size, photo):
    pixels = np.random.default_rng(0).integers(128, 256, (*photo[::-1], 3), np.uint8)
    cached = imagefile.square(
        Picture(pixels, *photo), imagefile.Preprocessing(fit="pad", size=size)
    )[0]
    in_file = Pad(size)(torch.from_numpy(pixels)[None])[0][0].permute(1, 2, 0).numpy()
    assert np.abs(255 * in_file - cached).max() < 0.6
    is_shown = masks.on_canvas(np.ones(photo[::-1], np.uint8), size) == 1
    assert cached[is_shown].min() > 25
    assert cached[~is_shown].max(initial=0) <= 128
    assert canvas.scale_of(size, photo) == pytest.approx(min(np.divide(size, photo)), rel=0.16)


def test_the_padding_cannot_fail_a_photo_and_a_black_flaw_can():
    image, logits = torch.zeros(1, 3, 32, 64), torch.zeros(1, 2, 4, 8)
    image[..., :40], logits[:, 0], logits[:, 1, :, 5:] = 0.5, 5, 20
    image[..., 8:24, 8:24] = 0
    decision = Decision([1], 2, 0.5)
    assert decision.of_cells(logits, shown_cells(image, logits))[1] == 0
    logits[:, 1, 1:3, 1:3] = 20
    assert decision.of_cells(logits, shown_cells(image, logits))[1] == 1


@pytest.mark.parametrize(
    ("sizes", "box", "wanted"),
    [
        ([(500, 1260)] * 10, 60, (224, 576)),
        ([(640, 480)] * 10, 60, (416, 320)),
        ([(640, 480), (480, 640)] * 5, 60, (416, 416)),
        ([(4000, 3000)] * 10, 40, (800, 608)),
        ([(100, 400)] * 10, 2, (96, 416)),
    ],
)
def test_the_size_suits_the_photos_and_their_objects(sizes, box, wanted):
    items = [{"size": size, "boxes": [[0, 0, 0, box, box, 0]]} for size in sizes]
    assert suitable_sides(items, 416, 224) == wanted


def test_use_writes_a_size_unless_a_person_has_set_one(work, command):
    Path("data").mkdir()
    write_voc(Path("data"), [strip(2 * number + 1, (240, 600))[0] for number in range(8)])
    start("detector")
    command("use", "data")
    assert yaml.safe_load(LOCAL.read_text())["models"] == {"detector": {"image_size": [224, 576]}}
    LOCAL.write_text("models: {detector: {image_size: 320}}")
    command("use", "data")
    assert yaml.safe_load(LOCAL.read_text())["models"] == {"detector": {"image_size": 320}}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["segmenter", "detector"])
def test_one_file_finds_the_flaw_in_a_photo_of_any_shape_and_fails_it(exported, as_json, recipe):
    work = exported(f"deciding {recipe}")
    summary, file = work.meta("models/m")["summary"], work.meta("m.int8.onnx")["summary"]
    assert list(file["metadata"]["output_shapes"])[-2:] == ["score", "decision"]
    for scores in (summary, file["scores"]):
        assert (scores["test_auroc"], scores["test_false_alarms"]) == (1, 0)
    metric = summary["metric"].replace("val_", "test_")
    (evaluated,) = as_json("evaluate", "results/m.onnx", "--data", "things")[1]["files"]
    assert evaluated["scores"][metric[5:]] == pytest.approx(summary[metric], abs=0.03)
    assert work.meta("m.onnx")["summary"]["scores"][metric] == pytest.approx(
        summary[metric], abs=0.03
    )

    configure_deciding(work, recipe, export={"input": "pixels"}, decide={"false_alarms": 0.1})
    said = work.snakemake("results/m.onnx")
    assert (trained(said), "good photos rejected" in said) == (False, True)
    for model in map(trainmake.load, ("results/m.int8.onnx", "results/m.onnx")):
        (flawed, mask), (good, _) = (strip(number, (150, 210)) for number in (101, 102))
        answer = model(flawed.image)
        assert answer.score > model(good.image).score
        assert answer.rejected == (answer.score >= model.metadata["reject_threshold"])
        if recipe == "segmenter":
            assert np.sum((answer.mask > 0) & (mask > 0)) > 0.6 * np.sum(
                (answer.mask > 0) | (mask > 0)
            )
        else:
            best = np.argmax(answer.outputs["scores"])
            fractions = answer.outputs["boxes"][best] * (
                150 / 64 if "pixels" in model.metadata["input_shapes"] else 1
            )
            assert fractions == pytest.approx(flawed.boxes[0][1:], abs=15)
            assert [answer.boxes[0].left, answer.boxes[0].bottom] == pytest.approx(
                fractions[[0, 3]], abs=0.2
            )


@pytest.mark.slow
def test_a_decided_model_can_start_another_and_a_wrong_class_stops_before_training(exported):
    work = exported("deciding segmenter")
    Path("old.safetensors").write_bytes(work.read("models/m/model.safetensors"))
    summary = configure_deciding(
        work, "segmenter", init_from="old.safetensors", steps=2, lr=1e-6, decide=None
    ).build("models/m")["summary"]
    assert ("reject_threshold" in summary, summary["val_miou"] > 0.7) == (False, True)
    with pytest.raises(UserError, match="there is no class 'crack'"):
        configure_deciding(work, "segmenter", steps=3, decide={"positive": "crack"}).build(
            "models/m/chunks/3"
        )


@pytest.mark.parametrize(("flawed", "wanted"), [(3, {"steps": 1400}), (9, {})])
def test_use_shortens_a_segmenters_training_only_for_a_few_defects(work, command, flawed, wanted):
    Path("data").mkdir()
    for number in range(12):
        scene, mask = strip(2 * number + (number < flawed), (90, 90))
        scene.image.save(f"data/{number}.jpg")
        Image.fromarray(mask).save(f"data/{number}_mask.png")
    start("segmenter")
    command("use", "data")
    assert yaml.safe_load(LOCAL.read_text()).get("models", {}).get("segmenter", {}) == wanted
