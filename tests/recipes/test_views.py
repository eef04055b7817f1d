"""The views that a model trains on are chosen from its data."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from support.networks import save_timm
from support.work import CLASSIFIER, DETECTOR, PHOTOS, SEGMENTER
from trainmake.recipes.base import mirroring
from trainmake.recipes.classifier import cropping

ARROW = np.array([(-14, 0), (2, -14), (2, -4), (14, -4), (14, 4), (2, 4), (2, 14)])


def chosen(work, name="m"):
    return work.build(f"models/{name}")["summary"]["phases"][0].get("chosen", {})


def test_arrows_are_not_mirrored_and_score_as_without_flips(work, case, capfd):
    case("mirror_arrows")
    Path("data").rename("photos")
    model = CLASSIFIER | {"image_size": 24, "width": 8, "steps": 150, "batch": 16}
    work.configure(datasets=PHOTOS, models={"m": model, "mirrored": model | {"flips": True}})
    assert chosen(work) == {"flips": False}
    assert "not mirrored, because the targets depend on left and right" in capfd.readouterr().err
    assert work.meta("models/m")["summary"]["test_accuracy"] == 1
    assert work.build("models/mirrored")["summary"]["test_accuracy"] < 0.9


def test_day_and_night_are_mirrored(work):
    work.photos(60).configure(datasets=PHOTOS, models={"m": CLASSIFIER | {"steps": 1}})
    assert chosen(work) == {"flips": True}


def gauge(seed, value_of):
    random = np.random.default_rng(seed)
    angle, (x, y) = random.uniform(-2, 2), 32 + random.uniform(-5, 5, 2)
    picture = Image.fromarray(random.integers(150, 256, (64, 64, 3), np.uint8))
    ImageDraw.Draw(picture).line([x, y, x + 24 * np.sin(angle), y - 24 * np.cos(angle)], "black", 2)
    return mirroring.Example(np.asarray(picture), np.array([value_of(angle, random)]))


@pytest.mark.parametrize(
    ("value_of", "reason"),
    [
        (lambda angle, random: angle, "the targets depend on"),
        (lambda angle, random: abs(angle), "the targets do not depend on"),
        (lambda angle, random: random.random(), "the photos do not show"),
    ],
)
def test_values_are_mirrored_only_where_that_is_shown_to_be_harmless(value_of, reason):
    verdict = mirroring.judge([gauge(seed, value_of) for seed in range(150)])
    assert (verdict.reason.startswith(reason), verdict.is_harmless) == (
        True,
        "not depend" in reason,
    )


@pytest.mark.parametrize("model", [DETECTOR, SEGMENTER])
@pytest.mark.parametrize("second", ["mirrored", "turned"])
def test_boxes_and_masks_are_mirrored_unless_one_class_is_anothers_mirror_image(
    work, model, second
):
    Path("data/labels").mkdir(parents=True)
    Path("data/images").mkdir()
    Path("data/classes.txt").write_text("first\nsecond\n")
    for seed in range(100):
        random, kind = np.random.default_rng(seed), seed % 2
        shape = (ARROW * (-1, 1) if second == "mirrored" else ARROW[:, ::-1]) if kind else ARROW
        corners = shape + random.integers(16, 80, 2)
        picture = Image.fromarray(random.integers(0, 120, (96, 96, 3), np.uint8))
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), "white")
        picture.save(f"data/images/{seed}.png")
        Path(f"data/labels/{seed}.txt").write_text(
            " ".join(map(str, [kind, *corners.ravel() / 96]))
        )
    save_timm("test_resnet", "tiny")
    work.configure(
        datasets={"things": {"kind": "yolo", "path": "data"}}, models={"m": model | {"steps": 1}}
    )
    assert chosen(work) == {"flips": second == "turned"}


@pytest.mark.parametrize(("kept", "is_tight"), [(1, True), (0.5, False)])
def test_crops_are_tight_only_if_most_of_them_show_the_class(kept, is_tight):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    whole, cropped = random.normal(size=(2, 200, 8))
    whole[:, 0] += 6 * labels
    cropped[:, 0] += 6 * labels * (random.random(200) < kept)
    assert cropping.parts_show_the_class(whole, cropped, labels) == is_tight


def test_a_pretrained_classifier_chooses_its_crops_once_and_leaves_your_own(work, capfd):
    save_timm("test_resnet", "tiny")
    model = CLASSIFIER | {"network": "./tiny", "image_size": 32, "steps": 2, "chunk_steps": 1}
    work.photos(60).configure(
        datasets=PHOTOS, models={"m": model, "own": model | {"min_crop": 0.5}}
    )
    assert chosen(work) == {"flips": True, **cropping.TIGHT}
    assert capfd.readouterr().err.count("views are tight crops") == 1
    assert chosen(work, "own") == {"flips": True}
