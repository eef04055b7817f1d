from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.boxes import Boxed, picture, text
from trainmake.datasets.forms import yolo
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.errors import UserError

ROW, BOX = "1 0.25 0.5 0.3 0.4", (10, 15, 40, 35, 0)


def one(rows, description="names: [cat, dog]"):
    picture("images/a.jpg")
    text("labels/a.txt", rows)
    if description:
        text("data.yaml", description)


@pytest.mark.parametrize(
    "row",
    [
        "1.0e+00 2.5e-01 .5 .3 .4",
        "1,0.25,0.5,0.3,0.4",
        "1, 0.25, 0.5, 0.3, 0.4",
        "1 0,25 0,5 0,3 0,4",
        "1;0,25;0,5;0,3;0,4",
        "\ufeff\t1\t0.25  0.5 0.3 0.4 \r\n\r\n",
        "1 0.1 0.3 0.4 0.5 0.2 0.7",
    ],
)
def test_every_spelling_of_a_row_gives_the_same_box(work, row):
    one(row)
    found = Boxed(work, "yolo")
    assert found.boxes == {"images/a.jpg": [("dog", *BOX)]}
    assert not found.warnings


@given(st.text("01.,e- \n;x", max_size=40))
def test_any_row_is_a_box_or_is_listed(rows):
    (sheet,) = yolo.parse(rows.encode(), "a.txt", BoxSettings()).sheets
    assert len(sheet.boxes) + len(sheet.unusable) == sum(
        bool(row.strip()) for row in rows.splitlines()
    )


def test_rows_are_boxes_polygons_or_keypoints_one_by_one(work):
    rows = f"{ROW}\n0 0.1 0.3 0.4 0.3 0.4 0.7 0.1 0.7\n2{ROW[1:]} 0.9 0.9 2 0 0 0"
    one(rows, "names: [cat, dog, fox]\nkpt_shape: [2, 3]")
    assert Boxed(work, "yolo").boxes["images/a.jpg"] == [(n, *BOX) for n in ("dog", "cat", "fox")]
    one(rows)
    assert Boxed(work, "yolo").unusable == [
        "labels/a.txt, line 3: its 10 numbers are neither a box nor a polygon"
    ]
    one(rows.splitlines()[2])
    with pytest.raises(UserError, match=r"labels/a.txt, line 1.*give `kpt_shape`"):
        Boxed(work, "yolo")


@pytest.mark.parametrize("more", ["0.87", "0.87 12"])
def test_a_sixth_column_is_read_with_a_warning(work, more):
    one(f"{ROW} {more}")
    found = Boxed(work, "yolo")
    assert found.boxes["images/a.jpg"] == [("dog", *BOX)]
    assert "seem to be a model's predictions" in found.warnings


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0 25 25 30 20", "line 1, so they seem to be pixels"),
        (
            f"{ROW}\n2 .5 .5 .1 .1",
            "labels/a.txt, line 2 has class 2, and data.yaml has only 2 classes",
        ),
        ("cat .5 .5 .1 .1", "these are not YOLO's labels"),
    ],
)
def test_rows_that_cannot_be_what_they_seem_stop(work, rows, message):
    one(rows)
    with pytest.raises(UserError, match=message):
        Boxed(work, "yolo")


def test_names_come_from_the_description_or_classes_txt_or_are_numbers(work):
    one(ROW, None)
    assert Boxed(work, "yolo").classes == ["0", "1"]
    text("labels/classes.txt", "red car\r\ncafé\r\n\r\n", "windows-1252")
    assert Boxed(work, "yolo").classes == ["red car", "café"]
    text("data.yaml", "names:\n  1: 007\n  0: no\n")
    found = Boxed(work, "yolo")
    assert (found.classes, found.warnings) == (["no", "007"], "")


def test_an_empty_or_missing_file_is_background_but_a_held_out_split_without_labels_is_left_out(
    work,
):
    for name in "abc":
        picture(f"images/train/{name}.jpg")
    text("labels/train/a.txt", ROW)
    text("labels/train/b.txt", "")
    found = Boxed(work, "yolo")
    assert list(map(len, found.boxes.values())) == [1, 0, 0]
    assert (
        "1 photos are in no annotation file, and are taken to show nothing: images/train/c.jpg"
        in found.warnings
    )
    picture("images/test/a.jpg")
    found = Boxed(work, "yolo")
    assert (found.counts, "images/test/a.jpg" in found.warnings) == ((3, 0, 0), True)
    picture("images/val/a.jpg")
    assert Boxed(work, "yolo").counts == (3, 0, 0)


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../one/images\nval: ../two/images",
        "train: /home/x/sets/one/images\nvalid: /home/x/sets/two/images/\ntest:",
        "path: ../datasets/x\ntrain: [one/images]\nval: two",
        "train: C:\\sets\\one\\images\nval: held.txt",
    ],
)
def test_the_descriptions_paths_are_found_beside_it_and_its_download_is_never_run(
    work, paths, capfd
):
    for folder in ("one", "two"):
        picture(f"{folder}/images/a.jpg")
        text(f"{folder}/labels/a.txt", ROW)
    text("held.txt", "./two/images/a.jpg\n")
    text("data.yaml", f"{paths}\nnames: [cat, dog]\ndownload: touch ran")
    found = Boxed(work, "yolo")
    assert found.splits == {"one/images/a.jpg": "train", "two/images/a.jpg": "val"}
    assert "train is one/images" in "".join(capfd.readouterr())
    assert not found.warnings
    assert not list(Path().rglob("ran"))


def test_a_val_split_that_is_the_training_split_is_not_held_out(work):
    for number in range(20):
        picture(f"images/all/{number}.jpg")
        text(f"labels/all/{number}.txt", ROW)
    text("data.yaml", "train: images/all\nval: images/all\nnames: [cat, dog]")
    found = Boxed(work, "yolo", val_fraction=0.3)
    assert sum(found.counts) == 20
    assert 0 < found.counts[1] < found.counts[0]
    assert "20 photos of images/all are in an earlier split too" in found.warnings


def test_darknets_lists_and_names_are_read(work):
    for name in "abc":
        picture(f"obj/{name}.jpg")
        text(f"obj/{name}.txt", ROW)
    text("obj/_darknet.labels", "cat\ndog")
    text("train.txt", "data/obj/a.jpg\ndata/obj/b.jpg\ndata/obj/gone.jpg")
    text("test.txt", "data/obj/c.jpg")
    found = Boxed(work, "yolo")
    assert (found.counts, found.classes) == ((2, 0, 1), ["cat", "dog"])
    assert "1 of the 3 lines in train.txt name no photo: data/obj/gone.jpg" in found.warnings


@pytest.mark.parametrize(
    "paths", ["train: ../train_data/cars/images/train", "path: ../cars\ntrain: images/train"]
)
def test_a_description_without_names_still_gives_the_splits(work, paths):
    for name in ("cars/images/train/a.jpg", "cars/masks/train/a.png", "preview.png"):
        picture(name)
    text("cars/labels/train/a.txt", ROW)
    text("data.yaml", paths)
    assert Boxed(work, "yolo").splits == {"cars/images/train/a.jpg": "train"}


def test_a_label_file_that_lost_its_photo_goes_to_no_namesake_in_another_folder(work):
    for name in ("A/2", "B/1", "B/2"):
        picture(f"images/{name}.jpg")
    for name in ("A/1", "A/2", "B/2"):
        text(f"labels/{name}.txt", ROW)
    found = Boxed(work, "yolo")
    assert found.boxes["images/B/1.jpg"] == []
    assert "1 annotation files have no photo: labels/A/1.txt" in found.warnings
