"""The detector, from drawn boxes to its exports and the commands that run them."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from PIL import Image

from support.boxes import Boxed, picture, text
from support.datasets import clip
from support.tasks import configure_detector as configure
from support.tasks import scene
from trainmake.datasets.photos.things_demo import write_voc
from trainmake.decoders import video
from trainmake.export.loading import load


@pytest.fixture
def trained(exported):
    return exported("detection")


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def near(corners, wanted, longest):
    return np.abs(np.subtract(corners, wanted)).max() < 0.06 * longest


def test_it_beats_the_commonest_boxes_and_lists_the_boxes_that_were_left_out(trained):
    summary = trained.meta("models/m")["summary"]
    assert summary["val_box_map50"] > 0.8
    assert summary["val_box_map"] > 3 * summary["baseline"]["val_box_map"]
    splits = {item["id"]: item["split"] for item in trained.lines("index/things/items.jsonl")}
    left_out = {f"{n}.jpg" for n in range(4) if splits[f"{n}.jpg"] == "train"}
    suspects = table("results/models/m/suspects.csv")[: len(left_out) + 2]
    assert (
        {row["id"] for row in suspects if row["problem"] == "blue has no box"} >= left_out != set()
    )
    verdicts = [row["verdict"] for row in table("results/models/m/predictions.csv")]
    assert (
        verdicts.count("right") / (len(verdicts) - verdicts.count("false")) == summary["val_recall"]
    )
    assert [row["class"] for row in table("results/models/m/classes.csv")] == ["'=red", "blue"]


def test_the_model_is_an_average_of_its_last_weights(trained):
    model, last = (
        safetensors.torch.load(trained.read(f"models/m/{n}.safetensors")) for n in ("model", "last")
    )
    gap = (model["head.reach.weight"] - last["head.reach.weight"]).norm()
    assert 0 < gap < 0.1 * last["head.reach.weight"].norm()


@pytest.mark.parametrize(
    "kind",
    ["onnx", "int8.onnx", *(pytest.param(k, marks=pytest.mark.long) for k in ("pte", "int8.pte"))],
)
def test_a_file_gives_final_boxes_in_the_pixels_of_a_photo_of_any_shape(trained, kind):
    about = trained.build(f"m.{kind}")["summary"]["metadata"]
    exported = load(Path(f"results/m.{kind}"), 1)
    for number, size in enumerate([(120, 90), (700, 1000), (600, 240), (64, 64)], 100):
        _, image, wanted = scene(number, size)
        boxes, scores, labels = (
            each[0] for each in exported.run({"photo": np.array(image)[None]}).values()
        )
        assert (boxes.shape, list(scores)) == ((100, 4), sorted(scores, reverse=True))
        assert (boxes >= 0).all()
        assert (boxes <= size * 2).all()
        for name, *corners in wanted:
            best = list(labels).index(about["classes"].index(name))
            assert near(boxes[best], corners, max(size))
        assert scores[0] >= about["score_threshold"] > 0


def test_a_file_for_padded_images_has_its_own_number_of_boxes_and_scores_alike(trained, command):
    configure(trained, m={"export": {"max_detections": 7}})
    summary = trained.build("m.onnx")["summary"]
    assert summary["metadata"]["output_shapes"] == {"boxes": [7, 4], "scores": [7], "labels": [7]}
    assert (summary["metadata"]["preprocessing"]["fit"], summary["batches_checked"]) == (
        "pad",
        [1, 3],
    )
    said = command("evaluate", "results/m.onnx", "results/m.int8.onnx", "--data", "things")
    found = [float(row.split()[4]) for row in said.splitlines() if row.startswith("results/")]
    assert found == pytest.approx(
        [trained.meta("models/m")["summary"]["test_box_map"]] * 2, abs=0.06
    )


def test_predict_counts_draws_and_writes_boxes_that_a_dataset_reads_back(trained, command):
    shutil.rmtree("data")
    Path("data").mkdir()
    _, image, wanted = scene(200, (400, 300))
    (exif := Image.Exif())[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("data/new.jpg", exif=exif)
    words = ("predict", "results/m.onnx", "data", "--coco", "data/annotations.json")
    said = command(*words)
    assert ("data/new.jpg\t=red 1\tblue 1\n" in said, "has no effect" in said) == (True, False)
    assert Image.open("results/predictions/m-new.jpg").size == (400, 300)
    assert len(table("results/predictions/m.boxes.csv")) == 2
    assert "may hold corrected boxes" in command(*words, ok=False)
    assert "nothing" in command(*words[:3], "--threshold", 1)
    found = sorted(Boxed(trained, "coco").boxes["new.jpg"])
    assert all(near(box[1:5], true[1:], 400) for box, true in zip(found, wanted, strict=True))


def test_predict_on_a_video_counts_each_frame_and_draws_a_video(trained, command):
    clip("in.mp4", [np.asarray(scene(number, (160, 120)).image) for number in range(3)])
    assert command("predict", "results/m.onnx", "in.mp4").count("blue 1") == 3
    assert video.survey(Path("results/predictions/m-in.mp4"))["frames"] == 3
    assert {row["frame"] for row in table("results/predictions/m.boxes.csv")} == {"0", "1", "2"}


def test_evaluate_takes_a_folder_and_diff_and_the_report_speak_of_boxes(trained, command):
    Path("other").mkdir()
    write_voc(Path("other"), map(scene, range(300, 306)))
    assert "(the commonest boxes)" in command("evaluate", "results/m.onnx", "--data", "other")
    command("tag", "first")
    write_voc(Path("data"), [scene(0)])
    configure(trained, m={"steps": 20, "export": {"input": "photo"}}).build("m.onnx")
    said = command("diff", "first")
    assert "1 relabelled" in said
    assert said.count("(the commonest boxes)") == 2
    command("report")
    assert "The val photos with the most missed boxes" in trained.read("report.html").decode()


def test_evaluate_says_that_a_yolo_split_lacks_the_names_in_the_folder_above(trained, command):
    picture("valid/images/a.jpg")
    text("valid/labels/a.txt", "0 0.5 0.5 0.2 0.2")
    said = command("evaluate", "results/m.onnx", "--data", "data/valid", ok=False)
    assert "only lack their names" in said


def test_init_from_keeps_the_known_classes_when_one_is_added_before_them(trained):
    shutil.copy("results/models/m/model.safetensors", "first.safetensors")
    write_voc(Path("data"), [scene(0)._replace(boxes=[("0 new", 1, 1, 9, 9), *scene(0).boxes])])
    configure(trained, m={"steps": 1, "lr": 1e-6, "init_from": "first.safetensors"})
    known = trained.build("models/m")["summary"]["per_class"][1:]
    assert min(each["ap50"] for each in known) > 0.7


@pytest.mark.long
def test_a_student_learns_a_class_from_its_teachers_boxes_on_unlabelled_photos(trained):
    shutil.copy("results/models/m/model.safetensors", "first.safetensors")
    shutil.rmtree("data")
    for folder, numbers in (("train", [400]), ("val", range(401, 409)), ("more", range(410, 440))):
        Path("data", folder).mkdir(parents=True)
        write_voc(Path("data", folder), map(scene, numbers))
    for path in Path("data/more").glob("*.xml"):
        path.unlink()
    shutil.copy("data/train/400.xml", "data/train/copy.xml")
    shutil.copy("data/train/400.jpg", "data/train/copy.jpg")
    for path in Path("data/train").glob("*.xml"):
        path.write_text(
            "".join(line for line in path.read_text().splitlines() if "blue" not in line)
        )
    teacher = {"steps": 1, "lr": 1e-6, "frozen_norm": True, "init_from": "first.safetensors"}
    configure(trained, {"unlabelled": "more"}, m=teacher, student={"teacher": "m", "seed": 1})
    summary = trained.build("models/student")["summary"]
    assert summary["per_class"][1]["ap50"] > 0.6
    assert [row["name"] for row in summary["comparison"]] == [
        "student",
        "teacher",
        "the commonest boxes",
    ]


@pytest.mark.long
def test_check_rehearses_it_and_two_processes_train_a_grid_of_them(trained):
    configure(trained, m={"steps": 6, "processes": 2, "grid": {"zoom": [1, 2]}, "export": []})
    assert "boxes of" in trained.trainmake("check")
    trained.snakemake("-j2")
    assert (
        len({path.read_bytes() for path in trained.results.glob("models/m?*/model.safetensors")})
        == 2
    )
