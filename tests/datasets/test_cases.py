"""Inputs from public bug reports and common downloads, which the test data draws."""

from pathlib import Path

import numpy as np
import pytest
import torch

from support.datasets import Indexed
from trainmake.errors import UserError

LAYOUTS = {
    # The classes, the rows in train and val or in all, and a warning.
    "class_case_differs": (["Cat", "Dog"], (24, 8), "Cat = cat"),
    "class_only_in_val": (["a", "b", "c"], (24, 12), "learn them: c"),
    "coco_cvat_default": (["a", "b"], 30, ""),
    "coco_fiftyone": (["a", "b"], (12, 6), ""),
    "coco_label_studio": (["a", "b"], 30, ""),
    "coco_one_images_folder": (["a", "b"], (12, 6), ""),
    "coco_roboflow_dummy": (["helmet", "head"], (12, 6), ""),
    "coco_url_escapes": (["a", "b"], (12, 6), ""),
    "coco_val_lacks_category": (["a", "b", "c"], (12, 6), ""),
    "leak_val_copies_train": (["a", "b"], (24, 8), "8 images are in both splits"),
    "masks_beside_images": (["benign", "malignant"], 24, ""),
    "raw_beside_jpeg": ([], 20, ""),
    "split_copy_inside": (["normal", "pneumonia"], (24, 8), "chest_xray/"),
    "split_extra_folder": (["cats", "dogs"], (24, 8), "test1/"),
    "split_training_testing": (["a", "b", "c"], (36, 12), ""),
    "val_tiny_imagenet": (["n01", "n02", "n03"], (36, 12), ""),
    "val_unlabelled_test": (["a", "b", "c"], 60, "test/"),
    "video_long_audio_gap": ([], 58, ""),  # two more part the held-out run from the rest
}


def pictures(work, module):
    """Those whose names start with x."""
    Indexed(work, **module["DATASET"])
    work.build("images/d/crop32")
    rows = zip(
        work.lines("images/d/crop32/rows.jsonl"),
        work.array("images/d/crop32/images.npy"),
        strict=True,
    )
    return [pixels.mean(2) for row, pixels in rows if row["id"].startswith("x")]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_classes_and_rows(work, case, name):
    dataset, (classes, rows, warning) = case(name)["DATASET"], LAYOUTS[name]
    found = Indexed(work, **dataset)
    train, val, test = found.counts
    # One held-out split is given, and the other comes out of train.
    readings = train + val + test, (train, val), (train + test, val), (train + val, test)
    assert (found.classes, val > 0, rows in readings) == (
        classes,
        True,
        True,
    )
    assert warning in found.warnings if warning else not found.warnings
    assert all("label" in item for item in found.items) or not classes
    assert work.build("images/d/crop8")["summary"]["n_skipped"] == 0


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("jpeg_no_end_marker", 3),
        ("png_large_profile", 1),
        ("tiff_bands", 1),
        ("tiff_nodata", 3),
        ("tiff_palette_8bit", 1),
    ],
)
def test_a_ramp_is_read_as_a_ramp(work, case, name, count):
    assert len(found := pictures(work, case(name))) == count
    assert np.abs(np.array(found) - np.linspace(2, 253, 32)).max() < 4
    assert all(
        "unsupported TIFF" in line["reason"] for line in work.lines("images/d/crop32/skipped.jsonl")
    )


def test_a_circle_in_wide_pixels_is_round(work, case):
    bright = pictures(work, case("video_anamorphic"))[0] > 128
    assert bright[16].sum() == pytest.approx(bright[:, 16].sum(), abs=1)


def test_a_mirrored_video_is_bright_at_the_top_right(work, case):
    assert (pictures(work, case("video_mirrored"))[0][8::16, 8::16] > 128).tolist() == [
        [0, 1],
        [0, 0],
    ]


def test_short_clips_are_held_out_whole(work, case):
    items = Indexed(work, **case("leak_short_clips")["DATASET"]).items
    assert len({(item["file"], item["split"]) for item in items}) == 16


@pytest.mark.parametrize(
    ("name", "message"),
    [("mat73_complex", "holds complex numbers"), ("mat_struct", "`data` is a struct")],
)
def test_a_mat_file_that_cannot_be_used_says_why(work, case, name, message):
    work.configure(datasets={"d": case(name)["DATASET"] | {"path": "data"}})
    with pytest.raises(UserError, match=message):
        work.build("samples/d")


@pytest.mark.parametrize(
    "name", ["weights_lightning", "weights_model_state_dict", "weights_numpy_score"]
)
def test_a_checkpoint_gives_the_features_of_its_bare_state_dict(work, case, name):
    module = case(name)
    features = {
        "data": "d",
        "backbone": "data/backbone.py:Patches",
        "weights": "data/weights.pt",
        "resolution": 16,
    }
    work.configure(datasets={"d": module["DATASET"] | {"path": "data"}}, features={"f": features})
    found = work.build("features/f/train")["files"]["arrays.json"]
    torch.save(module["state"](Path("data")), "data/weights.pt")
    assert work.build("features/f/train")["files"]["arrays.json"] == found
