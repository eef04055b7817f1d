"""A small model of each task, named `m`, that has learnt its drawn data."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from support.networks import save_timm
from support.work import CLASSIFIER, DETECTOR, PHOTOS, SEGMENTER, SPLAT
from trainmake.datasets.photos.things_demo import Scene, write_voc
from trainmake.tasks.base import Scored

COLOURS = {"=red": (230, 30, 30), "blue": (30, 60, 240)}
EXPORT = {"formats": ["onnx", "int8.onnx"], "input": "photo", "int8_max_loss": 0.05}
PART = 96, 80
VALUES = {
    "kind": "images",
    "manifest": "labels.csv",
    "columns": {"file": "file", "value": "red"},
    "val_fraction": 0.25,
}


def scene(number, size=None):
    """A square of each colour, on a grainy grey."""
    random = np.random.default_rng(number)
    width, height = size or [(120, 90), (90, 120)][number % 2]
    pixels, boxes = random.integers(110, 140, (height, width, 3), np.uint8), []
    for half, name in zip(random.permutation(2), COLOURS, strict=True):
        side = int(random.uniform(0.17, 0.3) * max(width, height))
        left, top = (
            int(half * width // 2 + random.integers(width // 2 - side)),
            int(random.integers(height - side)),
        )
        pixels[top : top + side, left : left + side] = COLOURS[name]
        boxes.append((name, left, top, left + side, top + side))
    return Scene(f"{number}.jpg", Image.fromarray(pixels), boxes)


def write_bare(folder, numbers):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        scene(number).image.save(Path(folder, f"{number}.jpg"), quality=90)


def configure_detector(work, dataset=(), **models):
    things = {"kind": "voc", "path": "data", "val_fraction": 0.25, **dict(dataset)}
    models = {
        name: DETECTOR | {"steps": 200, "export": EXPORT} | more
        for name, more in ({"m": {}} | models).items()
    }
    return work.configure(datasets={"things": things}, models=models)


def outlined(number, size=None):
    """That scene's picture and its mask."""
    _, image, boxes = scene(number, size)
    mask = np.zeros(image.size[::-1], np.uint8)
    for name, left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = 1 + list(COLOURS).index(name)
    return image, mask


def write_masks(folder, numbers):
    folder.mkdir(parents=True)
    for number in numbers:
        image, mask = outlined(number)
        image.save(folder / f"{number}.jpg", quality=90)
        Image.fromarray(mask).save(folder / f"{number}_mask.png")


def configure_segmenter(work, dataset=(), **settings):
    things = {"kind": "images", "path": "data", "mask_classes": ["background", *COLOURS]}
    model = SEGMENTER | {"steps": 60, "export": EXPORT} | settings
    return work.configure(datasets={"things": things | dict(dataset)}, models={"m": model})


def configure_classifier(work, **settings):
    model = CLASSIFIER | {"export": {"formats": ["onnx", "int8.onnx"], "input": "photo"}} | settings
    return work.configure(
        datasets={"photos": PHOTOS["photos"] | {"test_fraction": 0.2}}, models={"m": model}
    )


def _detection(work):
    (work.folder / "data").mkdir()
    scenes = list(map(scene, range(48)))
    scenes[:4] = [each._replace(boxes=each.boxes[:1]) for each in scenes[:4]]
    write_voc(work.folder / "data", scenes)
    save_timm("test_resnet", work.folder / "tiny")
    configure_detector(work)


def _segmentation(work):
    write_masks(work.folder / "data/train", range(20))
    write_masks(work.folder / "data/val", range(20, 28))
    scene(50).image.save(work.folder / "data/train/bare.jpg")
    save_timm("test_resnet", work.folder / "tiny")
    configure_segmenter(work)


def write_values(folder):
    folder.mkdir()
    for level in range(0, 240, 6):
        Image.new("RGB", (24, 20), (level, 90, 90)).save(folder / f"{level}.png")
    rows = "".join(f"{level}.png,{level}\n" for level in range(0, 240, 6))
    (folder / "labels.csv").write_text(f"file,red\n{rows}")


def _regression(work):
    write_values(work.folder / "data")
    export = {"formats": ["onnx", "int8.onnx"], "input": "pixels", "int8_max_loss": 0.1}
    model = CLASSIFIER | {"recipe": "regressor", "data": "data", "export": export}
    work.configure(
        datasets={"data": VALUES | {"path": "data"}},
        models={"m": model},
    )


def configure_anomaly(work, dataset=(), **settings):
    parts = {"kind": "images", "path": "data", "val_fraction": 0.2, "test_fraction": 0.2}
    model = {"recipe": "anomaly", "data": "parts", "network": "./tiny", "image_size": [96, 80]}
    model |= {
        "stages": 2,
        "memory": 512,
        "export": {"formats": ["onnx", "int8.onnx"], "input": "photo"},
    }
    return work.configure(datasets={"parts": parts | dict(dataset)}, models={"m": model | settings})


def part(path, seed, defect=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    strip(2 * seed + bool(defect), PART)[0].image.save(path, quality=90)
    return path


def _anomaly(work):
    for seed in range(100):
        defect = None if seed % 5 else ("stain", "chip")[seed % 2]
        path = part(work.folder / f"data/{defect or 'good'}/{seed}.jpg", seed, defect)
        if defect:
            Image.fromarray(strip(2 * seed + 1, PART)[1]).save(path.with_name(f"{seed}_mask.png"))
    save_timm("test_resnet", work.folder / "tiny")
    configure_anomaly(work)


def strip(number, size=None):
    """A tall grey part, the mask of its red flaw, and that flaw's boxes. Every second one has none."""
    random = np.random.default_rng(number)
    width, height = size or [(60, 150), (60, 150), (75, 120)][number % 3]
    pixels, boxes = random.integers(110, 140, (height, width, 3), np.uint8), []
    mask = np.zeros((height, width), np.uint8)
    if number % 2:
        side = width // 3
        left, top = (int(random.integers(each - side)) for each in (width, height))
        pixels[top : top + side, left : left + side], mask[top : top + side, left : left + side] = (
            COLOURS["=red"],
            255,
        )
        boxes.append(("flaw", left, top, left + side, top + side))
    return Scene(f"{number}.jpg", Image.fromarray(pixels), boxes), mask


def configure_deciding(work, recipe, **settings):
    things = {
        "kind": "images",
        "path": "data",
        "val_fraction": 0.2,
        "test_fraction": 0.2,
        "unannotated": "empty",
    }
    model = {"detector": DETECTOR | {"steps": 150}, "segmenter": SEGMENTER | {"steps": 60}}[recipe]
    model |= {"image_size": [64, 160], "decide": {"recall": 0.8}, "export": EXPORT}
    return work.configure(datasets={"things": things}, models={"m": model | settings})


def _deciding(recipe, work):
    (work.folder / "data").mkdir()
    drawn = list(map(strip, range(60)))
    write_voc(work.folder / "data", [scene for scene, _ in drawn])
    for number, (_, mask) in enumerate(drawn):
        Image.fromarray(mask).save(work.folder / f"data/{number}_mask.png")
    save_timm("test_resnet", work.folder / "tiny")
    configure_deciding(work, recipe)


CONFIGURED = {
    "anomaly": _anomaly,
    **{f"deciding {recipe}": partial(_deciding, recipe) for recipe in ("segmenter", "detector")},
    "classification": lambda work: configure_classifier(work.photos(60)),
    "regression": _regression,
    "detection": _detection,
    "segmentation": _segmentation,
    "generation": lambda work: work.photos(300).configure(
        datasets=PHOTOS, models={"m": SPLAT | {"packets": 64}}
    ),
}


def scored(truth, outputs):
    """Outputs beside their truth, for photos that are each a scene of their own."""
    return Scored([{"id": n, "split": "val"} for n in range(len(truth))], truth, outputs)
