"""Inputs from public bug reports and common downloads, which the test data draws.

Each is read twice: by the config entry that comes with it, and by `trainmake use` alone. Where the
right result is a stop, the line of config that the stop offers must then give the right reading.
"""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from support.reading import Reading, Stop, add_lines, start
from trainmake.errors import UserError


class Right(NamedTuple):
    photos: int | tuple[int, ...] | None
    """How many there are in all, or in each split that the data gives. None if nothing can be read."""
    classes: object = ()
    """The names of the classes that the model learns, or how many there are."""
    holds: object = None
    """A further check of the `Reading`."""
    stop: str | None = None
    """A pattern in the stop. Its group, if it has one, is the line of config that settles it."""
    stops: str = "by its entry, by use"
    """The ways of reading it that stop."""
    warning: str = ""


def has_boxes(count, box=None):
    def holds(found):
        boxes = [each[1:5] for item in found.items for each in item.get("boxes", ())]
        return len(boxes) == count and (box is None or np.allclose(boxes, box, atol=0.01))

    return holds


def has_masks(count, source=""):
    return lambda found: (
        [source in str(i["mask"]) for i in found.items if "mask" in i] == [True] * count
    )


def keeps_together(key):
    def holds(found):
        placed = {(key(item), item["split"]) for item in found.items}
        return len(placed) == len({name for name, _ in placed}) < len(found.items)

    return holds


def n_unlabelled(count):
    return lambda found: sum(not item.get("label") for item in found.items) == count


def number(item):
    return int(re.findall(r"\d+", item["id"])[-1])


def holds_out_runs(found):
    frames = {
        split: [number(i) for i in found.items if i["split"] == split]
        for split in ("train", "test")
    }
    return min(frames["test"]) > max(frames["train"]) + 2


def shows_the_upright_rectangle(found):
    wanted = np.zeros((400, 300), int)
    wanted[40:160, 30:150] = 1
    return all(np.array_equal(mask, wanted) for mask in found.masks())


AB, ABC, ONE_TO_THREE, TWO_TONES = (
    ["a", "b"],
    ["a", "b", "c"],
    ["1", "2", "3"],
    ["background", "object"],
)
UNFINISHED = r"`(unannotated: unlabelled)`"
RIGHT = {
    "boxes_in_unread_form": Right((20, 10), ["plate"], has_boxes(30, (24, 20, 72, 60))),
    "class_above_years": Right(80, ["healthy", "sick"]),
    "class_case_differs": Right((24, 8), ["Cat", "Dog"], warning="Cat = cat"),
    "class_download_parts": Right(60, ["bkl", "mel", "nv"]),
    "class_in_file_name": Right(50, ["cat", "dog"], stop=r"`(label_pattern: [^`]+)`"),
    "class_no_label_folder": Right(60, ["crack", "rust"], n_unlabelled(10), warning="no_label/"),
    "class_only_in_val": Right(
        (24, 12), AB, n_unlabelled(4), r"no training example: c.*`(placeholders.*?)`"
    ),
    "class_same_photo_in_two": Right(
        60,
        ["crack", "rust"],
        lambda found: Counter(len(item["label"]) for item in found.items) == {1: 40, 2: 20},
        r"10 photos are there twice.*`(multilabel: true)`",
    ),
    "coco_box_off_its_outline": Right(
        30,
        ["brick"],
        lambda found: (
            [i["boxes"][0][1:5] for i in found.items] == [[n, 6, n + 30, 26] for n in range(10, 40)]
        ),
        warning="taken from their outlines",
    ),
    "coco_corners_as_sides": Right(
        30,
        ["brick"],
        lambda found: found.items[3]["boxes"][0][1:5] == [14, 9, 34, 29],
        r"seem to be two corners.*?`(box_format: xyxy)`",
    ),
    "coco_cvat_default": Right(30, AB),
    "coco_cvat_rotation": Right(30, ["brick"], has_boxes(30, (43, 10, 53, 70))),
    "coco_fiftyone": Right((12, 6), AB),
    "coco_half_labelled": Right(
        200, ["cup"], lambda found: sum("boxes" in i for i in found.items) == 25, UNFINISHED
    ),
    "coco_label_studio": Right(30, AB),
    "coco_label_studio_turned": Right(30, ["background", "cup"], shows_the_upright_rectangle),
    "coco_one_images_folder": Right((12, 6), AB),
    "coco_other_file_name": Right((20, 10), ["brick"], has_boxes(30, (10, 10, 40, 60))),
    "coco_roboflow_dummy": Right((12, 6), ["helmet", "head"]),
    "coco_url_escapes": Right((12, 6), AB),
    "coco_val_lacks_category": Right((12, 6), ABC),
    "ignore_matches_nothing": Right((40, 20), TWO_TONES, has_masks(60)),
    "leak_bursts": Right(360, 2, keeps_together(lambda item: item["scene"])),
    "leak_live_photos": Right(400, AB, keeps_together(lambda item: item["id"].partition(".")[0])),
    "leak_neighbouring_frames": Right(270, ["walker"], holds_out_runs),
    "leak_person_column": Right(400, AB, keeps_together(lambda item: number(item) // 10)),
    "leak_roboflow_copies": Right(
        120, 2, keeps_together(lambda item: item["id"].partition(".rf.")[0])
    ),
    "leak_short_clips": Right(80, 2, keeps_together(lambda item: item["file"])),
    "leak_val_copies_train": Right((24, 8), AB, warning="8 images are in both splits"),
    "manifest_advice_names_test": Right(
        (45, 0, 15), ONE_TO_THREE, stop=r"of anno_train.csv.*?`(columns: \{label: 6\})`"
    ),
    "manifest_box_before_class": Right(45, ONE_TO_THREE, stop=r"`(columns: \{label: 6\})`"),
    "manifest_decimal_commas": Right(45, ["Delle", "Riss", "Rost"]),
    "manifest_decimal_grades": Right(48, ["1", "1,5", "2", "2,5"], warning="label: column Note"),
    "manifest_ids_in_other_lists": Right(54, 3, stop=r"train_test_split.txt also.*`(ignore: .*?)`"),
    "manifest_label_studio_json": Right(
        50,
        ["cat", "dog"],
        lambda found: found.items[0]["label"] == "cat",
        "under `annotations`, or export it as CSV",
        "by its entry",
    ),
    "manifest_masks_share_names": Right(45, ONE_TO_THREE, has_masks(45), warning="label: column 2"),
    "manifest_missing_words": Right(
        120,
        ["cat", "dog"],
        lambda found: n_unlabelled(40)(found) and sum("group" in i for i in found.items) == 80,
        warning="NA is read as no value",
    ),
    "manifest_partition_numbers": Right(
        (30, 9, 9), ["Bangs", "Hat", "Smiling"], stop=r"`(split_values: .*?)`"
    ),
    "manifest_same_names_in_splits": Right(
        (45, 0, 15), ONE_TO_THREE, stop=r"`(columns: \{label: 6\})`", stops="by use"
    ),
    "manifest_semicolon_in_name": Right(120, ["flour", "salt &amp; pepper", "sugar"]),
    "manifest_tags_never_alone": Right(72, 6, warning="several labels"),
    "manifest_train_and_test_advice": Right((30, 0, 9), ABC),
    "manifest_uncertain_labels": Right(
        (36, 12),
        ["Edema", "Fracture", "No Finding", "Support Devices"],
        stop=r"`(columns: \{label: \[.*?)`|-1 beside.*?`(uncertain: absent)`",
    ),
    "manifest_unlabeled_column": Right(
        (30, 9), ["ripe", "rotten"], n_unlabelled(13), warning="Unlabeled"
    ),
    "manifest_value_after_group": Right(
        120, (), lambda found: found.layout["values"] == ["age"] and found.summary["n_groups"] == 40
    ),
    "manifest_verified_absent": Right(None, stop="column Confidence"),
    "masks_beside_images": Right(24, ["benign", "malignant"], has_masks(24)),
    "masks_beside_voc_boxes": Right(
        (20, 10), 2, lambda found: has_masks(30)(found) and has_boxes(30)(found)
    ),
    "masks_class_dict": Right((20, 10), ["Car", "Sky"], has_masks(30)),
    "masks_defects_only": Right(
        48,
        TWO_TONES,
        lambda found: sum(mask.any() for mask in found.masks()) == 24 < len(found.masks()),
        r"no training photo has a mask, and 24.*`(splits: \{\})` and `(unannotated: empty)`",
    ),
    "masks_field_of_view": Right((12, 0, 12), TWO_TONES, has_masks(24, "1st_manual")),
    "masks_file_per_object": Right(
        24, TWO_TONES, lambda found: has_boxes(72)(found) and found.masks()[0].sum() == 3 * 18 * 50
    ),
    "masks_folder_in_each_split": Right((12, 0, 12), TWO_TONES, has_masks(24)),
    "masks_folder_joined_words": Right(
        30, TWO_TONES, lambda found: has_masks(30)(found) and not found.layout["classes"]
    ),
    "masks_number_objects": Right(40, TWO_TONES, has_boxes(100)),
    "masks_slices_by_patient": Right(
        96, TWO_TONES, keeps_together(lambda item: item["id"].split("/")[-2])
    ),
    "masks_split_lists": Right(
        (30, 10, 10), ["Brick", "background"], has_masks(50, "SegmentationClass")
    ),
    "masks_stray_value": Right(
        40, TWO_TONES, lambda found: {m.sum() for m in found.masks()} == {350}
    ),
    "mirror_arrows": Right(400, 4),  # tests/recipes/test_views.py has its views
    "tiff_temperatures": Right(
        40, ["cold", "warm"], lambda found: found.layout["levels"][0] <= -18
    ),
    "raw_beside_jpeg": Right(20),
    "split_copy_inside": Right((24, 8, 8), ["normal", "pneumonia"], warning="chest_xray/"),
    "split_extra_folder": Right((24, 8), ["cats", "dogs"], warning="test1/"),
    "split_training_testing": Right((36, 0, 12), ABC),
    "val_tiny_imagenet": Right((36, 12), ["n01", "n02", "n03"], n_unlabelled(0)),
    "val_unlabelled_test": Right(60, ABC, warning="test/"),
    "video_long_audio_gap": Right(58),  # two more part the held-out run from the rest
    "yolo_all_empty": Right(None, stop="every label file is empty"),
    "yolo_half_labelled": Right(
        100, ["fish"], has_boxes(30), UNFINISHED, warning="30 boxes are there twice"
    ),
    "yolo_label_studio_ids": Right(
        30,
        ["nut", "bolt"],
        lambda found: Counter(item["boxes"][0][0] for item in found.items) == {0: 20, 1: 10},
        r"list different classes.*`(box_classes: notes.json)`",
    ),
    "yolo_mixed_with_voc": Right(70, ["bolt"], has_boxes(70, (24, 20, 72, 60))),
}
RAMPS = {
    "jpeg_no_end_marker": 3,
    "png_large_profile": 1,
    "tiff_bands": 1,
    "tiff_nodata": 3,
    "tiff_palette_8bit": 1,
}
MAT_FILES = {"mat73_complex": "holds complex numbers", "mat_struct": "`data` is a struct"}
CHECKPOINTS = ["weights_lightning", "weights_model_state_dict", "weights_numpy_score"]
both_ways = pytest.mark.parametrize("way", ["by its entry", "by use"])


def test_every_case_has_a_test(shared):
    tested = {*RIGHT, *RAMPS, *MAT_FILES, *CHECKPOINTS, "video_anamorphic", "video_mirrored"}
    assert {path.stem for path in shared.glob("cases/*.py")} == tested


def settled(work, right, way):
    """Return the reading, after following each stop's advice. Return None if a stop offers no line."""
    for attempt in range(3):
        try:
            found = Reading(work, by_use=way == "by use")
        except Stop as stop:
            if not (right.stop and way in right.stops and re.search(right.stop, str(stop))):
                raise
            if not stop.lines(right.stop):
                return None
            add_lines(*stop.lines(right.stop))
        else:
            assert bool(attempt) == bool(right.stop and way in right.stops)
            return found
    pytest.fail("the advice does not settle it")


@both_ways
@pytest.mark.parametrize("name", RIGHT)
def test_a_case_has_its_right_result(work, case, name, way):
    module, right = case(name), RIGHT[name]
    example = module.get("EXAMPLE", "classifier" if right.classes or right.stop else "splat")
    start(example, module["DATASET"] if way == "by its entry" else None)
    if "frame_stride" in module["DATASET"]:
        add_lines({"frame_stride": 1})
    found = settled(work, right, way)
    if found is None:
        assert right.photos is None or right.stops == way
        return
    train, val, test = found.counts
    # A split that the data does not give comes out of train.
    readings = (train + val + test, (train, val, test), (train + test, val), (train + val, 0, test))
    assert right.photos in readings
    assert right.classes in (found.classes, len(found.classes), tuple(found.classes))
    assert right.holds is None or right.holds(found)
    assert all(item["sha256"] for item in found.items)
    if way == "by its entry" and right.warning:
        assert right.warning in found.warnings


def test_an_entry_under_ignore_that_matches_nothing_is_pointed_out(work, case):
    start("segmenter", case("ignore_matches_nothing")["DATASET"])
    (line,) = Stop(Reading(work).warnings).lines(
        r"`drafts` under `ignore` matches no file.*`(.*?)`"
    )
    add_lines(line)
    assert not any("drafts" in item["id"] for item in Reading(work).items)


def pictures(work, module, way):
    """Those whose names start with x."""
    start("splat", module["DATASET"] if way == "by its entry" else None)
    add_lines({key: value for key, value in module["DATASET"].items() if key == "max_skipped"})
    Reading(work, by_use=way == "by use")
    work.build("images/photos/crop32")
    rows = work.lines("images/photos/crop32/rows.jsonl")
    pairs = zip(rows, work.array("images/photos/crop32/images.npy"), strict=True)
    return [pixels.mean(2) for row, pixels in pairs if row["id"].startswith("x")]


@both_ways
@pytest.mark.parametrize("name", RAMPS)
def test_a_ramp_is_read_as_a_ramp(work, case, name, way):
    found = pictures(work, case(name), way)
    assert len(found) == RAMPS[name]
    assert np.abs(np.array(found) - np.linspace(2, 253, 32)).max() < 4
    skipped = work.lines("images/photos/crop32/skipped.jsonl")
    assert all("unsupported TIFF" in line["reason"] for line in skipped)


@both_ways
def test_a_circle_in_wide_pixels_is_round(work, case, way):
    bright = pictures(work, case("video_anamorphic"), way)[0] > 128
    assert bright[16].sum() == pytest.approx(bright[:, 16].sum(), abs=1)


@both_ways
def test_a_mirrored_video_is_bright_at_the_top_right(work, case, way):
    corners = pictures(work, case("video_mirrored"), way)[0][8::16, 8::16]
    assert (corners > 128).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("name", MAT_FILES)
def test_a_mat_file_that_cannot_be_used_says_why(work, case, name):
    work.configure(datasets={"d": case(name)["DATASET"] | {"path": "data"}})
    with pytest.raises(UserError, match=MAT_FILES[name]):
        work.build("samples/d")


@pytest.mark.parametrize("name", CHECKPOINTS)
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
