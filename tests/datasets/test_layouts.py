"""Folders as people download and arrange them."""

import os
import shutil
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from support.datasets import Indexed, afresh, noise
from trainmake.decoders import imagefile
from trainmake.errors import UserError


def classes_in(*folders):
    return [f"{folder.replace('*', name)}/1.png" for folder in folders for name in ("cat", "dog")]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("Training/*", "Testing/*"),
        ("training_set/*", "test_set/*"),
        ("train2017/*", "val2017/*"),
        ("Train Data/*", "dev/*"),
        ("asl_alphabet_train/*", "asl_alphabet_test/*"),
        ("train_cropped/*", "test_cropped/*"),
        ("Brain_Training/*", "Testing/*"),
        ("seg_train/seg_train/*", "seg_test/seg_test/*"),
        ("train/images/*", "valid/images/*"),
        ("archive/pets/train/*", "archive/pets/validation/*"),
        ("*/train", "*/val"),
        ("*", "test/*"),
        ("train/*/images", "val/*"),
    ],
)
def test_each_usual_layout_gives_the_same_splits_and_classes(work, train, val):
    afresh(*classes_in(train, val))
    found, held_out = Indexed(work, val_fraction=0), "test" if "test" in val.lower() else "val"
    assert [(found.splits[name], found.labels[name]) for name in classes_in(train, val)] == [
        (split, name) for split in ("train", held_out) for name in ("cat", "dog")
    ]
    assert found.warnings == ""


def test_a_wrapper_is_no_class_but_a_lone_folder_of_photos_is_one(work):
    afresh(*classes_in("archive/pets/*"), "cover.png")
    assert list(Indexed(work).labels.values()) == ["cat", "dog", None]
    afresh("faces/1.png", "faces/2.png")
    assert Indexed(work).classes == ["faces"]


def test_names_that_only_hold_a_splits_word_are_classes(work):
    afresh("test tube/1.png", "toy train/1.png", "train station/1.png")
    assert Indexed(work).classes == ["test tube", "toy train", "train station"]


def test_a_test_folder_beside_val_is_the_test_split(work):
    afresh(*classes_in("train/*", "val/*", "test/*"))
    assert Indexed(work).counts == (2, 2, 2)


@pytest.mark.parametrize("extra", ["test", "seg_pred/seg_pred", "to_predict", "test/unknown"])
def test_an_unlabelled_folder_beside_the_splits_is_ignored_by_name(work, extra):
    afresh(*classes_in("train/*", "val/*"), f"{extra}/1.png")
    found = Indexed(work)
    assert (found.counts, found.classes) == ((2, 2, 0), ["cat", "dog"])
    assert found.warnings.startswith(extra.partition("/")[0])


def test_a_folder_called_unlabelled_gives_rows_without_labels(work):
    afresh(*classes_in("train/*", "val/*"), "unlabeled/a/1.png")
    assert Indexed(work).labels["unlabeled/a/1.png"] is None


def test_a_stray_folder_of_classes_stops_and_each_piece_of_advice_works(work):
    afresh(*classes_in("train/*", "val/*", "more/*"))
    with pytest.raises(
        UserError, match=r"more/ is beside the splits \(train/, val/\).*ignore: \[more\]"
    ):
        Indexed(work)
    assert Indexed(work, ignore="more").counts == (2, 2, 0)
    assert Indexed(work, splits={"train": ["train", "more"], "val": "val"}).counts == (4, 2, 0)
    assert Indexed(work, splits={}).classes == ["more", "train", "val"]
    with pytest.raises(UserError, match=r"splits\.val: .*Did you mean 'val'"):
        Indexed(work, splits={"train": "train", "val": "vall"})


def test_a_second_copy_of_the_classes_inside_them_is_ignored(work):
    afresh(*classes_in("*"))
    for name in ("cat", "dog"):
        shutil.copytree(f"data/{name}", f"data/pets/{name}")
    assert list(Indexed(work).labels) == classes_in("*")


def test_nested_classes_are_in_doubt_until_the_config_chooses(work):
    afresh("fruit/apple/1.png", "fruit/pear/1.png", "veg/leek/1.png", "veg/kale/1.png")
    assert "`label_folder: last` for the 4 inner" in Indexed(work).summary["no_classifier"]
    assert Indexed(work, label_folder="last").classes == ["apple", "kale", "leek", "pear"]
    assert Indexed(work, label_folder="first").classes == Indexed(work).classes == ["fruit", "veg"]
    afresh(*classes_in("train/*/2024", "train/*/2025", "val/*"))
    assert Indexed(work).summary["no_classifier"] is None


def test_spellings_are_merged_across_splits_and_kept_apart_inside_one(work):
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    afresh(
        *(f"{f}/1.png" for f in (f"train/{composed}", f"val/{decomposed}", "train/Tea", "val/tea"))
    )
    assert Indexed(work).classes == ["Tea", composed]
    assert Indexed(work, keep_case=True).classes == ["Tea", composed, "tea"]
    afresh("AA/1.png", "Aa/1.png")
    assert (found := Indexed(work)).classes == ["AA", "Aa"]
    assert "AA and Aa" in found.warnings


def test_classes_that_train_lacks_are_named_and_none_in_common_stops_a_classifier(work):
    afresh(*classes_in("train/*"), "val/cat/1.png", "val/fox/1.png")
    assert "no model can learn them: fox" in Indexed(work).warnings
    afresh(*classes_in("train/*"), "val/owl/1.png", "val/fox/1.png")
    assert "no held-out class (fox, owl)" in Indexed(work).summary["no_classifier"]


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("a/7.png", "a/7_mask.png"),
        ("a/7.jpg", "a/7_mask_1.png"),
        ("images/7.jpg", "masks/7.png"),
        ("a/images/7.jpg", "a/labels/7-seg.png"),
        ("train_images/7.jpg", "train_masks/7.png"),
    ],
)
def test_a_mask_is_known_by_its_name_and_its_look_together(work, photo, mask):
    afresh(photo, mask)
    assert len(Indexed(work, splits={}).items) == 2
    Image.new("L", (12, 12)).save(f"data/{mask}")
    assert list(Indexed(work).labels) == [photo]
    assert mask in Indexed(work, masks=None).warnings


def test_raw_files_a_locked_side_file_and_lost_and_found_stop_nothing(work, monkeypatch):
    afresh("1.jpg", "1.NEF", "lost+found/2.jpg", "secret.key")
    sniff = imagefile.looks_like_image

    def locked(path):  # root can read anything, so a mode would not do
        if path.suffix == ".key":
            raise PermissionError(13, os.strerror(13), str(path))
        return sniff(path)

    monkeypatch.setattr(imagefile, "looks_like_image", locked)
    assert (list((found := Indexed(work)).labels), found.summary["n_ignored"]) == (["1.jpg"], 3)
    Path("data/1.jpg").unlink()
    with pytest.raises(UserError, match=r"1\.NEF: camera RAW is not supported"):
        Indexed(work)


def test_labels_in_a_table_that_the_config_does_not_name_are_read_for_a_classifier(work):
    noise("1.png").with_name("a_submission.csv").touch()
    noise("1.png").with_name("labels.csv").write_text("1.png,cat")
    assert Indexed(work, recipe="classifier").labels == {"1.png": "cat"}
    assert "`manifest: labels.csv`" in Indexed(work).warnings


@pytest.mark.slow
def test_the_groceries_are_read_alike_by_their_folders_and_by_their_lists(work, shared):
    path = str(shared / "data/grocery")
    folders = Indexed(work, path=path)  # the lists show that the last folder is the class
    lists = {split: f"{split}.txt" for split in ("train", "val", "test")}
    listed = Indexed(work, path=path, manifest=lists)
    assert folders.counts == listed.counts == (2640, 296, 1243)
    assert folders.splits == listed.splits
    assert listed.classes == [str(number) for number in range(81)]
    assert (
        len(folders.classes)
        == len({(folders.labels[n], listed.labels[n]) for n in folders.labels})
        == 81
    )


@pytest.mark.parametrize(
    ("folders", "advice"),
    [
        (["cat", "dog", "test"], "ignore: [test]"),
        ([f"{top}/{name}" for top in ("colour", "grey") for name in "abc"], "label_folder: last"),
    ],
)
def test_folders_that_may_be_no_classes_stop_a_classifier(work, folders, advice):
    afresh(*(f"{folder}/1.png" for folder in folders))
    assert advice in Indexed(work).summary["no_classifier"]
