"""The segmenter, from drawn masks to its exports and the commands that run them."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score

import trainmake
from support.tasks import configure_segmenter as configure
from support.tasks import outlined, write_masks
from trainmake.export.loading import load
from trainmake.recipes.base.views import draw
from trainmake.recipes.dense import views
from trainmake.recipes.dense.settings import DensePhase
from trainmake.recipes.segmenter import loss
from trainmake.tables import masks
from trainmake.tasks.segmentation.task import Segmentation


@pytest.fixture
def trained(exported):
    return exported("segmentation")


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_miou_is_over_all_pixels_at_each_photos_own_size_without_the_ignored():
    random = np.random.default_rng(0)
    truth = [random.choice([0, 1, 3, 255], sides) for sides in ((6, 8), (40, 20))]
    square, small = random.integers(4, size=(8, 8)), random.integers(4, size=(4, 2))
    task = Segmentation({"classes": list("abcd")})
    wanted = np.concatenate([each.ravel() for each in truth])
    found = np.concatenate([square[:6].ravel(), small.repeat(10, 0).repeat(10, 1).ravel()])
    ious = jaccard_score(wanted[wanted < 255], found[wanted < 255], labels=[0, 1, 3], average=None)
    scored = masks.column(truth), {"mask": masks.column([square, small])}
    assert task.by_class(*scored) == pytest.approx(dict(zip("abd", ious, strict=True)))
    assert task.score(*scored) == pytest.approx(ious.mean())


def test_the_gate_refuses_a_mask_that_is_shifted_or_of_another_size():
    mask, comparison = outlined(0)[1], Segmentation.comparison
    wanted, *others = (
        comparison.comparable({}, {"mask": each[None]})
        for each in (mask, mask.copy(), np.roll(mask, 1, 1), mask[1:])
    )
    same, shifted, cut = (comparison.mismatch(wanted, each, 0, wanted) for each in others)
    assert (same, "pixels" in shifted, "a mask of 120x89" in cut) == (None, True, True)


@pytest.mark.parametrize("sides", [(20, 20), (20, 12), (300, 500)])
def test_a_squares_mask_agrees_with_the_same_mask_at_any_photos_size(sides):
    square = np.random.default_rng(0).integers(3, size=(96, 96))
    runs = ({"mask": masks.column([each])} for each in (square, masks.fitted(square, *sides)))
    assert Segmentation({"classes": list("abc")}).agree(*runs).all()


def test_a_mask_follows_its_photo_through_every_view_and_views_seek_rare_classes():
    torch.manual_seed(0)
    (mask := torch.zeros(200, 64, 64, dtype=torch.uint8))[:, 48:] = 255
    mask[:, 8:16, 48:56] = 1
    targets = loss.targets(mask, torch.tensor([1.0, 200.0]))
    uniform, extent = torch.rand(200, views.NUMBERS), torch.tensor([[1, 0.75]])
    chosen = views.choose(uniform, *targets, extent, 0.3, DensePhase(colour_jitter=0))
    image = draw((mask == 1)[:, None].float().expand(-1, 3, -1, -1), chosen, 32, "zeros")[:, 0]
    moved = loss.moved(mask, chosen, 32)
    assert set(moved.unique().tolist()) == {0, 1, 255}
    assert image[moved == 1].min() >= 0.24
    assert image[moved != 1].max() <= 0.76
    assert (moved == 1).any((1, 2)).float().mean() > 0.55


def test_ignored_pixels_teach_nothing_even_in_a_view_that_has_no_other():
    logits, true = torch.randn(2, 3, 4, 4, requires_grad=True), torch.full((2, 4, 4), 255)
    assert loss.terms(logits, true, torch.ones(3))["loss"] == 0
    true[0, :2] = 1
    loss.terms(logits, true, torch.ones(3))["loss"].backward()
    assert torch.equal(logits.grad.abs().sum(1) > 0, true < 255)


def test_an_option_for_another_task_is_not_passed_over_in_silence(exported, command):
    exported("segmentation")
    Image.new("RGB", (40, 30)).save("new.png")
    said = command("predict", "results/m.onnx", "new.png", "--coco", "found.json")
    assert ("--coco has no effect" in said, "--threshold" in said) == (True, False)


def test_it_beats_the_commonest_class_and_its_report_has_the_worst_photos(trained, command):
    summary = trained.meta("models/m")["summary"]
    assert summary["val_miou"] > 0.8 > 0.4 > summary["baseline"]["val_miou"]
    rows = table("results/models/m/classes.csv")
    assert [row["class"] for row in rows] == ["background", "'=red", "blue"]
    assert np.mean([float(row["iou"]) for row in rows]) == pytest.approx(
        summary["val_miou"], abs=1e-3
    )
    assert {row["id"] for row in table("results/models/m/to_label.csv")} == {"train/bare.jpg"}
    worst = min(table("results/models/m/predictions.csv"), key=lambda row: float(row["miou"]))
    shown = json.loads(trained.read("models/m/gallery/worst.json"))["photos"]
    assert shown[0]["name"] == worst["photo"] == worst["id"]
    command("report")
    assert "The val photos with the lowest mIoU" in trained.read("report.html").decode()


@pytest.mark.parametrize(
    "kind", ["onnx", "int8.onnx", pytest.param("int8.pte", marks=pytest.mark.long)]
)
def test_a_file_gives_the_mask_of_a_photo_of_any_shape_at_its_size(trained, kind):
    summary = trained.build(f"m.{kind}")["summary"]
    assert summary["metadata"]["output_shape"] == [None, None]
    assert summary["scores"]["val_miou"] == pytest.approx(
        trained.meta("models/m")["summary"]["val_miou"], abs=0.03
    )
    exported = load(Path(f"results/m.{kind}"), 1)
    for number, size in enumerate([(120, 90), (700, 1000), (601, 240), (40, 40)], 100):
        image, wanted = outlined(number, size)
        found = exported.run({"photo": np.array(image)[None]})["mask"]
        assert (found.dtype, found.shape) == (np.uint8, (1, *wanted.shape))
        assert jaccard_score(wanted.ravel(), found.ravel(), average="macro") > 0.7


def test_predict_writes_upright_masks_overlays_and_areas_also_from_a_padded_square(
    trained, command
):
    configure(trained, export={"input": "pixels"}).build("m.onnx")
    image, wanted = outlined(200, (400, 300))
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("new.jpg", exif=exif)
    assert "new.jpg\tbackground " in command("predict", "results/m.onnx", "new.jpg")
    found = np.asarray(Image.open("results/predictions/m-new.mask.png"))
    assert np.mean(found == wanted) > 0.96
    assert Image.open("results/predictions/m-new.jpg").size == (400, 300)
    areas = [int(row["pixels"]) for row in table("results/predictions/m.areas.csv")]
    assert areas == np.bincount(found.ravel()).tolist()
    assert np.array_equal(trainmake.load("results/m.onnx")("new.jpg").mask, found)


def test_evaluate_matches_classes_by_name_and_diff_sees_an_edited_mask(trained, command, as_json):
    write_masks(Path("other"), range(300, 304))
    assert "knows none of the data's classes" in command(
        "evaluate", "results/m.onnx", "--data", "other", ok=False
    )
    Path("other/class_names.txt").write_text("background\n=RED\nblue\n")
    (found,) = as_json("evaluate", "results/m.onnx", "--data", "other")[1]["files"]
    assert found["scores"]["miou"] > 0.8
    command("tag", "first")
    shutil.copy("data/train/2_mask.png", "data/train/0_mask.png")
    configure(trained, steps=1, export={"input": "photo"}).build("m.onnx")
    said = command("diff", "first")
    assert ("1 relabelled" in said, "m.onnx: worse. Its mIoU" in said) == (True, True)


def test_a_model_of_tiles_is_given_a_large_photo_in_tiles(trained, command, as_json):
    shutil.copy("results/models/m/model.safetensors", "first.safetensors")
    settings = {"steps": 1, "lr": 1e-6, "frozen_norm": True, "init_from": "first.safetensors"}
    configure(trained, {"tile": 110}, export={"input": "photo"}, **settings).build("m.onnx")
    image, wanted = (np.tile(each, (3, 5, 1)[: np.ndim(each)]) for each in outlined(200))
    found = trainmake.load("results/m.onnx")(image).mask
    predicted = jaccard_score(wanted.ravel(), found.ravel(), average="macro")
    assert predicted > 0.75
    Path("large").mkdir()
    Image.fromarray(image).save("large/a.png")
    Image.fromarray(wanted.astype(np.uint8)).save("large/a_mask.png")
    large = {"kind": "images", "path": "large", "mask_classes": ["background", "=red", "blue"]}
    Path("config.local.yaml").write_text(
        json.dumps({"datasets": {"large": large | {"val_fraction": 0}}})
    )
    (scored,) = as_json("evaluate", "results/m.onnx", "--data", "large")[1]["files"]
    assert scored["scores"]["miou"] == pytest.approx(predicted, abs=0.01)
    command("bundle", "results/m.onnx", "out")
    assert "Cut it into squares of 110 pixels" in Path("out/README.md").read_text()
