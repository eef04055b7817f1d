"""Near copies, a camera's frames and one person's photos stay on one side of a split."""

import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from support.boxes import Boxed
from support.datasets import Indexed, afresh
from trainmake.datasets import scenes
from trainmake.tables.index import file_of


def splits_by(items, key):
    found = defaultdict(set)
    for item in items:
        found[key(file_of(item))].add(item["split"])
    return found


def number(name):
    return int("".join(filter(str.isdecimal, Path(name).stem)))


@pytest.mark.parametrize(
    ("name", "scene", "count"),
    [
        ("leak_bursts", lambda name: number(name) // 6, 60),
        ("leak_live_photos", number, 80),
        ("leak_person_column", lambda name: number(name) // 10, 40),
        ("leak_roboflow_copies", lambda name: name.partition(".rf.")[0], 40),
        ("leak_short_clips", number, 16),
        ("masks_slices_by_patient", lambda name: name.partition("/")[0], 12),
    ],
)
def test_a_scene_stays_in_one_split_and_no_split_is_empty(work, case, name, scene, count):
    found = Indexed(work, **case(name)["DATASET"])
    assert list(map(len, splits_by(found.items, scene).values())) == [1] * count
    assert min(found.counts) > 0


def test_a_table_beside_class_folders_gives_the_groups(work, case):
    case("leak_person_column")
    rows = ["file,person_id"]
    for n in range(400):
        Path("data", "ab"[n // 10 % 2]).mkdir(exist_ok=True)
        Path(f"data/{n}.jpg").rename(Path("data", "ab"[n // 10 % 2], f"{n}.jpg"))
        rows.append(f"{n}.jpg,p{n // 10}")
    Path("data/labels.csv").write_text("\n".join(rows))
    found = Indexed(work)
    assert (found.classes, found.summary["n_groups"], found.warnings) == (["a", "b"], 40, "")


def test_a_folder_for_each_patient_is_a_group_unless_it_is_the_class(work):
    afresh(*(f"{kind}/patient_{p}/{n}.png" for p, kind in enumerate("ab" * 6) for n in range(3)))
    assert Indexed(work, label_folder="first").summary["n_groups"] == 12
    assert Indexed(work, label_folder="last").summary["n_groups"] == 0


def test_a_cameras_frames_are_held_out_in_runs_apart_from_the_training_frames(work, case):
    frames = defaultdict(list)
    for item in Indexed(work, **case("leak_neighbouring_frames")["DATASET"]).items:
        frames[item["split"]].append(number(item["id"]))
    assert (min(frames["test"]), len(frames["test"]) > 25) == (270, True)
    assert np.count_nonzero(np.diff(frames["val"]) > 1) == 2
    assert np.abs(np.subtract.outer(frames["train"], frames["val"] + frames["test"])).min() > 4


def test_a_pattern_groups_photos_with_boxes(work, case):
    case("leak_neighbouring_frames")
    found = Boxed(work, "yolo", group_pattern=r"(\d+)\d\.jpg", val_fraction=0.2)
    assert list(map(len, splits_by(found.items, lambda n: number(n) // 10).values())) == [1] * 30


def test_a_given_split_stays_and_its_near_copies_are_marked(work, case):
    scene = case("leak_bursts")["scene"]
    shutil.rmtree("data")
    for split, numbers in (("train", range(40)), ("test", range(30, 60))):
        for n in numbers:
            (path := Path("data", split, "ab"[n % 2], f"{split}{n}.jpg")).parent.mkdir(
                parents=True, exist_ok=True
            )
            scene(n, shot=split == "test").resize((64 + n, 64 + n)).save(path, quality=60)
    found = Indexed(work)
    tested = [item for item in found.items if item["split"] == "test"]
    assert (len(tested), found.counts[1] > 0) == (30, True)
    twins = {number(item["id"]): number(item["twin"]) for item in tested if "twin" in item}
    assert twins == {n: n for n in range(30, 40)}


def test_only_a_labelled_dataset_gets_a_test_split(work):
    afresh(*(f"{n}.png" for n in range(60)))
    assert Indexed(work).counts[2] == 0
    afresh(*(f"{'ab'[n % 2]}/{n}.png" for n in range(60)))
    assert min(Indexed(work).counts) > 0
    assert Indexed(work, test_fraction=0).counts[2] == 0


def test_twins_are_found_among_more_photos_than_are_all_compared(monkeypatch):
    monkeypatch.setattr(scenes, "_ALL_COMPARED", 512)
    monkeypatch.setattr(scenes, "_LEAF", 128)
    random = np.random.default_rng(0)
    thumbnails = np.tile(random.integers(20, 230, (1000, 256)), (2, 1))
    thumbnails += random.integers(-8, 9, thumbnails.shape)
    items = [{"id": f"{n}x{n}", "sha256": f"{n:04}"} for n in range(2000)]
    pairs = {tuple(sorted(each)) for each in scenes.near_pairs(items, thumbnails.astype(np.uint8))}
    assert pairs <= {(n, n + 1000) for n in range(1000)}
    assert len(pairs) > 990


@pytest.mark.parametrize("harm", ["cut", "flipped"])
def test_damaged_previews_are_made_again(work, case, harm):
    case("leak_bursts")
    right = Indexed(work).items
    (path,) = work.results.glob(".store/previews/*/*")
    data = path.read_bytes()
    path.write_bytes(data[:999] if harm == "cut" else data[:999] + bytes(9999) + data[10998:])
    Path("data/a/IMG_0000.jpg").touch()
    assert Indexed(work).items == right


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "photos", "dataset"),
    [
        ("panels", "images/*", {"label_pattern": r"(\d)\.\w+$"}),
        ("bottles", "train/good/*", {"ignore": "ground_truth"}),
        ("cells", "JPEGImages/*", {"kind": "voc"}),
        ("cracks", "*/*.jpg", {}),
    ],
)
def test_real_data_fills_each_split_and_new_photos_move_only_the_scenes_that_they_join(
    work, shared, name, photos, dataset
):
    shutil.copytree(shared / "data" / name, "data", ignore=shutil.ignore_patterns("ImageSets"))
    paths = sorted(Path("data").glob(photos))
    new = {path: path.read_bytes() for path in paths[7 :: len(paths) // 10][:10]}
    for path in new:
        path.unlink()
    before = Indexed(work, **dataset)
    for path, data in new.items():
        path.write_bytes(data)
    after = Indexed(work, **dataset)
    assert min(*before.counts, *after.counts) > 0
    joined = {item.get("scene") for item in after.items if Path("data", item["id"]) in new}
    moved = [i for i in after.items if before.splits.get(i["id"], i["split"]) != i["split"]]
    assert {item.get("scene", item["id"]) for item in moved} <= joined


@pytest.mark.parametrize(("mode", "top"), [("grey", 1023), ("colour", 4095)])
def test_pictures_that_use_few_of_their_16_bits_keep_their_greys(work, mode, top):
    Path("data").mkdir()
    ramp = np.tile(np.linspace(0, top, 64), (64, 1)).astype(np.uint16)
    for share in (1, 2):
        pixels = ramp // share
        cv2.imwrite(f"data/{share}.png", pixels if mode == "grey" else np.dstack([pixels] * 3))
    assert Indexed(work).layout["levels"] == [0, top + 1]
    bright, dim = work.array("images/d/squash64/images.npy")[:, 0, :, 0].astype(int)
    assert (len(set(bright)), bright.max(), dim.max()) == (64, 255, 127)


def test_pictures_that_fill_their_16_bits_need_no_levels(work):
    Path("data").mkdir()
    Image.fromarray(np.tile(np.arange(0, 64000, 1000, np.uint16), (64, 1))).save("data/a.png")
    assert "levels" not in Indexed(work).layout
