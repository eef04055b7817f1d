"""Published models as teachers, from photos without labels to a student's scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import published
from support.boxes import text, write_coco
from support.datasets import clip
from support.networks import save_timm
from support.soak import published_data, soak
from support.tasks import COLOURS, EXPORT, outlined, scene, write_bare
from support.work import DETECTOR, SEGMENTER
from trainmake.compute.hardware import CPU
from trainmake.datasets.photos.things_demo import write_voc
from trainmake.errors import UserError
from trainmake.recipes.published.detector import PublishedDetector
from trainmake.recipes.published.outliner import Outliner
from trainmake.userfiles import hub, recorded

TEACHER = {"recipe": "detector", "data": "things", "weights": "./detr", "classes": list(COLOURS)}
SAM = {"recipe": "segmenter", "data": "things", "weights": "./sam", "image_size": 120}
STUDENT = DETECTOR | {"teacher": "big", "steps": 150, "export": EXPORT}


def configure(work, dataset=(), **models):
    things = {"kind": "images", "path": "data", **dict(dataset)}
    return work.configure(
        datasets={"things": things}, models={"big": TEACHER, "m": STUDENT} | models
    )


@pytest.fixture
def asked(monkeypatch):
    return published.know_the_scenes(monkeypatch)


@pytest.fixture
def taught(work, built, asked):
    def prepare(first):
        write_bare(first.folder / "data", range(220))
        published.save_detector("detr", first.folder / "detr")
        published.save_sam(first.folder / "sam")
        save_timm("test_resnet", first.folder / "tiny")
        configure(first).build("m.onnx")

    built("taught", prepare).copy(work.folder).build("m.onnx")
    asked.clear()
    return work


def test_without_labels_the_score_is_called_agreement_wherever_it_appears(taught, command, as_json):
    summary = taught.meta("models/m")["summary"]
    assert summary["test_agreement_box_map50"] > 0.8
    own = taught.meta("m.onnx")["summary"]["scores"]
    scores = as_json("status")[1]["models"]["m"]["scores"]
    assert not [key for key in (*summary, *own, *scores) if key.startswith(("val_box", "test_box"))]
    command("report")
    command("bundle", "results/m.onnx", "out")
    for page in (
        command("status"),
        taught.read("report.html").decode(),
        Path("out/README.md").read_text(),
    ):
        assert "agreement with the teacher (box mAP)" in page
    assert "val_agreement_box_map" in taught.read("models/m/metrics.csv").decode()
    configure(taught, m=STUDENT | {"export": EXPORT | {"require": {"box_map": 0.1}}})
    with pytest.raises(UserError, match="needs true labels"):
        taught.build("m.onnx")


def test_the_first_batch_gives_a_true_score_and_trains_nothing_again(taught, command, asked):
    weights = taught.meta("models/m")["after"]
    assert "The first 20 are test photos" in command("label", "m", "batch", "--top", 20)
    text("corrections/1.json", published.submitted("batch"))
    meta = taught.build("models/m")
    assert (meta["after"], meta["summary"]["n_test"], asked) == (weights, 20, [])
    assert meta["summary"]["test_box_map50"] > 0.8
    assert meta["summary"]["metric"] == "val_agreement_box_map"
    assert [row["name"] for row in meta["summary"]["comparison"]][:2] == ["student", "teacher"]


@pytest.mark.parametrize("form", ["voc", "coco"])
def test_any_twenty_labelled_photos_are_tested_on_and_more_are_learnt(taught, form):
    scenes = list(map(scene, range(26)))
    write_voc(Path("data"), scenes) if form == "voc" else write_coco(
        Path("data"), scenes, list(COLOURS)
    )
    taught.build("index/things")
    items = taught.lines("index/things/items.jsonl")
    labelled = [item["split"] for item in items if "boxes" in item]
    assert (len(items), labelled.count("test"), "train" in labelled) == (220, 20, True)


def test_a_new_photo_costs_the_teacher_one_row(taught, asked):
    write_bare("data", [500])
    taught.build(*(f"teachers/big/{split}" for split in ("train", "val", "test")))
    assert len(asked) == 1


def test_a_class_that_the_teacher_lacks_stops_the_student_and_can_be_renamed(taught):
    write_voc(
        Path("data"),
        [scene(n)._replace(boxes=[("cobalt", *scene(n).boxes[1][1:])]) for n in range(8)],
    )
    with pytest.raises(UserError, match="would teach that there is no cobalt"):
        taught.build("models/m")
    configure(taught, big=TEACHER | {"classes": {"cobalt": "blue"}}, m=STUDENT | {"steps": 2})
    assert taught.build("models/m")["summary"]["classes"] == ["cobalt"]


def test_an_unknown_class_lists_the_near_ones_and_a_teacher_is_not_exported(taught):
    with pytest.raises(UserError, match=r"no class 'persons'. The nearest are: person\."):
        configure(taught, big=TEACHER | {"classes": "persons"}).build("models/big")
    with pytest.raises(UserError, match="only teach"):
        configure(taught, big=TEACHER | {"export": "onnx"}).graph()


def test_a_teacher_that_finds_nothing_stops_its_student(taught):
    with pytest.raises(UserError, match="finds nothing"):
        configure(taught, big=TEACHER | {"classes": "person"}).build("models/m")


@pytest.mark.parametrize("name", ["big", "results/models/big", "./detr"])
def test_predict_takes_a_teacher_by_its_name_or_its_folder(taught, command, name):
    assert "=red 1\tblue 1" in command("predict", name, "data/0.jpg")


def test_a_short_clip_gives_all_its_frames_and_they_come_back_labelled(taught, command):
    shutil.rmtree("data")
    Path("data").mkdir()
    clip("data/street.mp4", [np.asarray(scene(n, (160, 120)).image) for n in range(40)])
    command("label", "big", "batch", "--top", 3)
    assert len(list(Path("batch/photos").glob("street.mp4.0000??.jpg"))) == 3
    text("corrections/1.json", published.submitted("batch"))
    taught.build("index/things")
    items = taught.lines("index/things/items.jsonl")
    assert len(items) > 30
    assert [len(item["boxes"]) for item in items if "boxes" in item] == [2, 2, 2]


@pytest.mark.parametrize("boxes", ["true", "taught"])
def test_a_segmenter_learns_from_boxes_through_sam(taught, command, boxes):
    sam = SAM | {"teacher": "big"} if boxes == "taught" else SAM
    if boxes == "true":
        write_voc(Path("data"), map(scene, range(220)))
    student = SEGMENTER | {"teacher": "sam", "steps": 60, "export": EXPORT}
    summary = configure(taught, sam=sam, m=student).build("m.onnx")["summary"]
    assert summary["scores"]["test_agreement_miou"] > 0.7
    assert summary["metadata"]["classes"] == ["background", *COLOURS]
    for name in ("sam", "m"):
        command("predict", name, "data/0.jpg")
        found = np.asarray(Image.open(f"results/predictions/{name}-0.mask.png"))
        assert (found == outlined(0)[1]).mean() > 0.9


def test_sam_without_boxes_says_where_to_get_them(taught):
    with pytest.raises(UserError, match="give the model a detector as its `teacher`"):
        configure(taught, sam=SAM).build("teachers/sam/val")


@pytest.mark.parametrize("kind", ["detr", "d_fine", "owl"])
def test_each_family_gives_boxes_inside_the_photo_best_first(tmp_path, kind):
    published.save_owl(tmp_path) if kind == "owl" else published.save_detector(kind, tmp_path)
    rows = PublishedDetector(tmp_path, CPU, [("a", "blue"), ("b", "person")])(
        np.asarray(scene(0).image)
    )
    assert rows[0, 5] > 0
    assert list(rows[:, 5]) == sorted(rows[:, 5], reverse=True)
    assert ((rows[:, :5] >= 0) & (rows[:, :5] <= [1, 1, 0.75, 1, 0.75])).all()


def test_sam_ignores_a_crowd_and_numbers_its_classes_from_one(tmp_path):
    published.save_sam(tmp_path)
    rows = np.array([[1, 0.1, 0.1, 0.5, 0.5, 0], [0, 0.6, 0, 1, 0.75, 2]], np.float32)
    mask = Outliner(tmp_path, CPU, 40)(np.asarray(scene(0).image), rows)
    assert (mask.shape, set(mask.ravel()) - {0}) == ((30, 40), {2, 255})


@pytest.mark.long
def test_published_detr_finds_the_people_that_coco_has(work, shared, as_json):
    folder = hub.download("facebook/detr-resnet-50", None, recorded.HUB_SUFFIXES, (), "test")
    coco = json.loads((shared / "data/coco/annotations/instances_val2017.json").read_text())
    coco["annotations"] = [each for each in coco["annotations"] if each["category_id"] == 1][:20]
    ids = {each["image_id"] for each in coco["annotations"][:-5]} - {
        coco["annotations"][-1]["image_id"]
    }
    coco["images"] = [each for each in coco["images"] if each["id"] in ids]
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in ids]
    text("annotations.json", coco)
    for each in coco["images"]:
        shutil.copy(shared / "data/coco/val2017" / each["file_name"], "data")
    assert as_json("evaluate", folder, "--data", "data")[1]["files"][0]["scores"]["box_map50"] > 0.6


@pytest.mark.long
def test_killed_at_random_each_teachers_outputs_end_with_the_same_bytes(tmp_path):
    models = {"big": TEACHER | {"classes": None}, "sam": SAM | {"teacher": "big"}}
    config = {"datasets": {"things": {"kind": "images", "path": "bare"}}, "models": models}
    config["teachers"] = {"big": {"shards": 2}, "sam": {}}
    both = ("teachers/big/", "teachers/sam/")
    dealt = soak(tmp_path, config, 8, 0, mean=4, cold=0, prepare=published_data, hitting=both)
    assert len(dealt) >= 8
