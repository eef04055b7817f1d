"""A classifier's `decide` and `export.outputs`, from the config to the files."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.networks import save_transformers
from support.work import CLASSIFIER, PHOTOS
from trainmake.errors import UserError
from trainmake.export.loading import load
from trainmake.pipeline.validation import validate

EVERY_OUTPUT = ["logits", "decision", "novelty", "heatmap", "embedding"]
SIDE = 64


def tile(seed, blot=None):
    """A grey tile. A blot in its top left corner, of a strength from 0 to 1, is a defect."""
    pixels = np.random.default_rng(seed).normal(150, 8, (SIDE, SIDE, 3))
    pixels[4:20, 4:20] *= 1 - (blot or 0)
    return pixels.astype(np.uint8)


def tiles(work, **settings):
    """Configure a classifier on tiles. A third of the defects cannot be seen, so a threshold matters."""
    for seed in range(0 if Path("photos").exists() else 240):
        split, is_defect = ("train", "train", "val", "test")[seed // 60], seed % 4 == 0
        (folder := Path("photos", split, "defect" if is_defect else "good")).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(tile(seed, 0.8 * (is_defect and seed % 12 > 0))).save(
            folder / f"{seed}.png"
        )
    model = CLASSIFIER | {"image_size": SIDE, "steps": 60, "min_crop": 1, "flips": False} | settings
    return work.configure(datasets=PHOTOS, models={"c": model})


def predictions():
    with Path("results/models/c/predictions.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_threshold_meets_its_goal_on_val_and_changing_it_trains_nothing(work):
    plain = tiles(work).build("models/c")["summary"]
    summary = tiles(work, decide={"positive": "defect", "recall": 0.9}).build("models/c")["summary"]
    assert summary["phases"] == plain["phases"]
    assert summary["val_accuracy"] == plain["val_accuracy"]
    defects = [row for row in predictions() if (row["split"], row["label"]) == ("val", "defect")]
    likeliest, decided = (
        np.mean([row[key] == "defect" for row in defects]) for key in ("predicted", "decision")
    )
    assert likeliest < 0.9 <= decided == summary["val_recall"]
    (least,) = summary["decision"]["thresholds"]
    clear = [row for row in predictions() if abs(float(row["chance_defect"]) - least) > 1e-4]
    assert all(
        (float(row["chance_defect"]) > least) == (row["decision"] == "defect") for row in clear
    )
    assert Path("results/models/c/decision.png").exists()
    costly = tiles(work, decide={"positive": "defect", "costs": {"missed": 20}}).build("models/c")[
        "summary"
    ]
    assert costly["test_cost"] < costly["test_likeliest_cost"]


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=pytest.mark.long if "pte" in kind else pytest.mark.slow)
        for kind in ("onnx", "int8.onnx", "int8.pte")
    ],
)
def test_the_file_decides_as_the_workflow_did_and_shows_where_and_how_novel(work, command, kind):
    decide = {"positive": "defect", "costs": {"missed": 1}, "unknown": 0.05}
    tiles(work, decide=decide, export={"input": "photo", "outputs": EVERY_OUTPUT[1:]}).build(
        f"c.{kind}"
    )
    file = load(Path(f"results/c.{kind}"), 1)
    rows = predictions()
    found = [
        file.run({"photo": np.asarray(Image.open(f"photos/{row['id']}"))[None]}) for row in rows
    ]
    shapes = {name: each.shape for name, each in found[0].items()}
    assert list(shapes) == EVERY_OUTPUT
    assert list(shapes.values()) == [(1, 2), (1,), (1,), (1, 4, 4), (1, 8 * CLASSIFIER["width"])]
    names = [*file.about["classes"], "(unknown)"]
    same = [
        names[each["decision"][0]] == row["decision"] for each, row in zip(found, rows, strict=True)
    ]
    assert np.mean(same) >= (0.95 if "int8" in kind else 1)
    assert sum(row["decision"] == "(unknown)" for row in rows if row["split"] == "val") == 3
    heat = file.run({"photo": tile(999, 0.8)[None]})["heatmap"][0]
    assert max(np.unravel_index(heat.argmax(), heat.shape)) <= 1
    Image.new("RGB", (80, 50), "red").save("red.png")
    assert command("predict", file.path, "red.png").split("\t")[1] == "decision: (unknown)"
    assert "likeliest cost" in command("evaluate", file.path, "--data", "photos")


@pytest.mark.slow
def test_asking_for_novelty_later_fits_it_and_its_model_can_be_trained_on(work):
    before = tiles(work, steps=2).build("c.onnx")["summary"]["metadata"]
    assert "output_shapes" not in before
    after = tiles(work, steps=2, export={"outputs": ["novelty", "heatmap"]}).build("c.onnx")
    assert after["summary"]["metadata"]["output_shapes"] == {
        "logits": [2],
        "novelty": [],
        "heatmap": [4, 4],
    }
    shutil.copy("results/models/c/model.safetensors", "old.safetensors")
    assert (
        tiles(work, steps=2, init_from="old.safetensors").build("models/c")["summary"]["steps"] == 2
    )


@pytest.mark.slow
def test_with_several_labels_a_transformers_file_decides_each_class(work):
    save_transformers("dinov2")
    model = CLASSIFIER | {
        "network": "model",
        "image_size": 32,
        "steps": 2,
        "decide": {"recall": 0.8},
    }
    datasets = {"photos": {"kind": "coco", "demo_items": 80}}
    work.configure(datasets=datasets, models={"c": model | {"export": {"outputs": ["heatmap"]}}})
    about = work.build("c.onnx")["summary"]["metadata"]
    count = len(about["classes"])
    assert about["output_shapes"] == {"logits": [count], "heatmap": [4, 4], "decision": [count]}
    classes = work.meta("models/c")["summary"]["per_class"]
    assert [each is None for each in about["decision"]["thresholds"]] == [
        c["n_val"] < 5 for c in classes
    ]
    assert min(each["recall"] for each in classes if each["n_val"] >= 5) >= 0.8


def test_a_wrong_class_stops_the_run_before_any_training(work):
    with pytest.raises(UserError, match=r"models.c.decide.positive: there is no class 'bad'"):
        tiles(work, decide={"positive": "bad"}).build("models/c/chunks/1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"decide": {"recall": 0.9, "costs": {"missed": 2}}},
            "`false_alarms` or `costs`, so keep one",
        ),
        ({"decide": {"recall": 90}}, "less than or equal to 1"),
        (
            {"network": "net.py:make", "decide": {"unknown": 0.1}},
            "`novelty` needs the built-in network",
        ),
    ],
)
def test_a_config_that_cannot_decide_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        validate({"datasets": PHOTOS, "models": {"c": CLASSIFIER | settings}})
