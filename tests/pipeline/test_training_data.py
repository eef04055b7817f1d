"""A model is trained again if what it learns from changes, and never otherwise."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import recipes
from support.networks import save_timm
from support.tasks import COLOURS, scene, write_masks
from support.work import CLASSIFIER, DETECTOR, POOLED, SEGMENTER, SPLAT, Work, photo
from trainmake.datasets.photos.things_demo import write_voc

pytestmark = pytest.mark.slow
SPLITS = {"train": range(10), "val": range(10, 14), "test": range(14, 18)}
SHORT = {"steps": 2, "batch": 2}


class Models:
    """Builds a config's models, and says which of them have had a new run since the last time."""

    def __init__(self, work):
        self.work, self.runs = work, {}
        self.retrained()

    def retrained(self):
        before, models = self.runs, self.work.graph().config.models
        self.runs = {
            n: self.work.build(f"models/{n}", only_stale=True).get("after") for n in models
        }
        return {name for name in before if self.runs[name] != before[name]}

    def weights(self):
        return {name: self.work.read(f"models/{name}/model.safetensors") for name in self.runs}


def shuffle_names(pattern):
    """Give the files other stems, in another order. A mask or an annotation follows its photo."""
    stems = dict(zip(range(18), random.Random(0).sample(range(100, 200), 18), strict=True))
    for path in list(Path("data").glob(pattern)):
        number, _, rest = path.stem.partition("_")
        path.rename(path.with_stem(f"{stems[int(number)]}{'_' * bool(rest)}{rest}"))


def afresh(work, tmp_path):
    ignored = shutil.ignore_patterns("results")
    return Models(Work(shutil.copytree(work.folder, tmp_path / "fresh", ignore=ignored)))


def test_photos_in_class_folders(work, tmp_path):
    for split, numbers in SPLITS.items():
        for number in numbers:
            time = ("day", "night")[number % 2]
            photo(Path("data", split, time, f"{number}.jpg"), number, time)
    shutil.copy("data/train/day/0.jpg", "data/train/night/0_copy.jpg")
    work.own_file("backbone.py")
    student = {"recipe": "distill", "teacher": "probe", "image_size": 16, "width": 2}
    work.configure(
        datasets={"photos": {"kind": "images", "path": "data"}},
        features={"pooled": POOLED},
        models={
            "splat": SPLAT | SHORT,
            "classifier": CLASSIFIER | SHORT,
            "probe": {"recipe": "probe", "features": "pooled"},
            "student": student | SHORT,
            "pupil": CLASSIFIER | SHORT | {"teacher": "classifier"},
        },
    )
    models = Models(work)
    weights = models.weights()

    shuffle_names("*/*/*.jpg")
    photo(Path("data/test/day/new.jpg"), 50)
    assert (models.retrained(), models.weights()) == (set(), weights)
    assert work.meta("models/classifier")["summary"]["n_test"] == 5
    ids = [row["id"] for row in work.lines("teachers/probe/train/rows.jsonl")]
    assert ids == sorted(ids)
    assert afresh(work, tmp_path).weights() == weights

    # val chooses a student's checkpoint, and calibrates a teacher's outputs.
    photo(Path("data/val/day/new.jpg"), 51, "night")
    assert models.retrained() == {"student", "pupil"}
    photo(Path("data/train/unlabelled/new.jpg"), 52)
    assert models.retrained() == {"splat", "student", "pupil"}
    moved = min(Path("data/train/day").iterdir())
    moved.rename("data/train/night/moved.jpg")
    assert models.retrained() == {"classifier", "student", "pupil"}


def test_boxes(work):
    def write(**moved):
        shutil.rmtree("data", ignore_errors=True)
        for split, numbers in SPLITS.items():
            scenes = list(map(scene, numbers))
            (name, left, *rest), other = scenes[0].boxes
            boxes = [(name, left + moved.get(split, 0), *rest), other]
            scenes[0] = scenes[0]._replace(boxes=boxes[::-1] if moved else boxes)
            Path("data", split).mkdir(parents=True)
            write_voc(Path("data", split), scenes)

    write()
    save_timm("test_resnet", "tiny")
    work.configure(
        datasets={"things": {"kind": "voc", "path": "data"}},
        models={
            "detector": DETECTOR | SHORT,
            "classifier": CLASSIFIER | SHORT | {"data": "things"},
        },
    )
    models = Models(work)
    write(test=3, val=3)
    assert models.retrained() == set()
    write(train=3)
    assert models.retrained() == {"detector"}


def test_masks(work, tmp_path):
    for split, numbers in SPLITS.items():
        write_masks(Path("data", split), numbers)
    save_timm("test_resnet", "tiny")
    things = {"kind": "images", "path": "data", "mask_classes": ["background", *COLOURS]}
    models = Models(work.configure(datasets={"things": things}, models={"m": SEGMENTER | SHORT}))
    weights = models.weights()

    for path in Path("data/train").glob("*_mask.png"):
        before = path.read_bytes()
        Image.fromarray(np.array(Image.open(path))).save(path, compress_level=0)
        assert path.read_bytes() != before
    shuffle_names("*/*")
    assert models.retrained() == set()
    assert afresh(work, tmp_path).weights() == weights

    first, second = sorted(
        p for p in Path("data/train").glob("*_mask.png") if Image.open(p).width == 120
    )[:2]
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert models.retrained() == {"m"}


def test_val_is_training_data_for_exactly_the_recipes_that_keep_their_best_checkpoint(work):
    recipes.configure(work)
    for name in recipes.TRAINED:
        stage, worker = next(recipes.phases(work, name))
        recipe = stage.spec.open(worker, stage, worker.hardware(stage))
        assert ("val" in stage.model.training_data().splits) == (recipe.keeps == "best"), name


def test_an_index_has_one_fingerprint_whatever_its_messages_and_the_stores_history(
    work, monkeypatch
):
    first = work.photos().splat().build("index/photos")
    Path("photos/notes.doc").write_text("not a photo")
    reworded = lambda contents: contents.warnings.append("other words")  # noqa: E731
    monkeypatch.setattr("trainmake.datasets.indexing.evidence.of_groups", reworded)
    second = work.build("index/photos")
    assert second["fingerprint"] == first["fingerprint"]
    assert (second["summary"]["warnings"], second["summary"]["n_ignored"]) == (["other words"], 1)

    # Another reading of the same files has one fingerprint too, with or without the first in the store.
    monkeypatch.setattr(
        "trainmake.datasets.indexing.evidence.of_groups", lambda contents: contents.items.pop()
    )
    third = work.build("index/photos")
    shutil.rmtree(work.results)
    assert work.build("index/photos")["fingerprint"] == third["fingerprint"] != first["fingerprint"]
