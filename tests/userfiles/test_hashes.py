"""Each file is hashed once, and a hash always stands for the bytes that were parsed."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from support.work import PHOTOS, STORE, Work, photo
from trainmake.datasets.dloc import demo as wifi
from trainmake.datasets.dloc import reader as dloc
from trainmake.datasets.frames import demo as screens
from trainmake.datasets.frames import reader as frames
from trainmake.datasets.photos import coco_demo as objects
from trainmake.decoders import video
from trainmake.errors import UserError
from trainmake.recipes.splat.network import Autoencoder
from trainmake.train import weights
from trainmake.userfiles import hashes
from trainmake.userfiles.hashes import Hashes
from trainmake.userfiles.listing import scan

CHANGED = "changed after it was indexed"


@pytest.fixture
def hashed(monkeypatch):
    paths, hash_ = [], Hashes._hash

    def noted(self, missing, read):
        paths.extend(self._root / name for name, *_ in missing)
        hash_(self, missing, read)

    monkeypatch.setattr(Hashes, "_hash", noted)
    return paths


def test_datasets_in_one_folder_or_inside_each_other_hash_each_file_once(work, hashed):
    work.photos(6)
    wifi.draw(Path("photos"), 24, ["a.mat", "b.mat"], ["c.mat", "d.mat"])
    datasets = {
        "day": {"kind": "images", "path": "photos/day"},
        "all": {"kind": "images", "path": "photos"},
        "night": {"kind": "images", "path": str(Path("photos/night").absolute())},
        "one": {"kind": "dloc", "path": "photos", "train": "a.mat", "val": "c.mat"},
        "two": {"kind": "dloc", "path": "photos", "train": "b.mat", "val": "d.mat"},
    }
    for _ in range(2):
        work.configure(datasets=datasets).build(*(f"index/{name}" for name in datasets))
    assert len(hashed) == len({path.resolve() for path in hashed}) == 10
    photo(Path("photos/day/0000.jpg"), 50)
    work.build("index/all", "index/day")
    assert hashed[10:] == [Path("photos/day/0000.jpg")]
    assert work.lines("index/day/items.jsonl")[0]["sha256"] == hashes.file_hash(hashed[10])


def replacing_after(monkeypatch, owner, name, replace):
    """Have `replace` happen once, just after a call of that function."""
    function = getattr(owner, name)

    def wrapped(*args, **options):
        monkeypatch.setattr(owner, name, function)
        found = function(*args, **options)
        replace()
        return found

    monkeypatch.setattr(owner, name, wrapped)


def test_annotations_that_are_replaced_during_indexing_never_leave_old_labels(work, monkeypatch):
    Path("coco").mkdir()
    objects.draw(Path("coco"), 12, "train2017", "val2017")
    path = Path("coco/annotations/instances_train2017.json")
    unlabelled = json.dumps(json.loads(path.read_bytes()) | {"annotations": []})
    work.configure(datasets={"coco": {"kind": "coco", "path": "coco"}})
    read_bytes = Path.read_bytes

    def read_and_replace(file):
        data = read_bytes(file)
        if file == path and data != unlabelled.encode():
            path.write_text(unlabelled)
        return data

    monkeypatch.setattr(Path, "read_bytes", read_and_replace)
    with pytest.raises(UserError, match=CHANGED):
        work.build("index/coco")
    work.build("index/coco")
    items = work.lines("index/coco/items.jsonl")
    assert [item["label"] for item in items if item["split"] != "val"] == [[]] * 9


def emptied():
    shutil.rmtree("data")
    Path("data").mkdir()
    return Path("data")


def draw_clip(length):
    import cv2

    writer = cv2.VideoWriter("data/clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (32, 32))
    for _ in range(length):
        writer.write(np.full((32, 32, 3), length, np.uint8))
    writer.release()


DRAW = {
    "images": draw_clip,
    "dloc": lambda count: wifi.draw(emptied(), count, ["a.mat", "b.mat"], ["c.mat"]),
    "frames": lambda count: screens.draw(emptied(), count),
}


@pytest.mark.parametrize(
    ("kind", "target", "owner", "name"),
    [
        ("images", "index/d", video, "survey"),
        ("images", "images/d/crop8", video.Video, "frame"),
        ("dloc", "index/d", dloc, "_layout"),
        ("dloc", "samples/d", dloc.mat.Variable, "row"),
        ("frames", "index/d", frames, "read_states"),
        ("frames", "samples/d", frames, "RowFile"),
    ],
)
def test_a_file_that_changes_while_it_is_read_stops_the_job(
    work, monkeypatch, kind, target, owner, name
):
    Path("data").mkdir()
    DRAW[kind](12)
    work.configure(datasets={"d": {"kind": kind, "path": "data"}})
    replacing_after(monkeypatch, owner, name, lambda: DRAW[kind](24))
    with pytest.raises(UserError, match=CHANGED):
        work.build(target)
    assert not list(work.results.glob(".store/*/work/packs/*/*.pack"))
    found = work.build(target)["files"]
    shutil.rmtree(work.results)
    assert work.build(target)["files"] == found


@pytest.mark.parametrize("key", ["weights", "init_from"])
def test_weights_that_change_while_they_are_read_stop_the_job(work, monkeypatch, key):
    def save():
        torch.save(Autoencoder(16, 9).state_dict(), "given.pt")

    save()
    replacing_after(monkeypatch, weights, "checked_head", save)
    with pytest.raises(UserError, match=CHANGED):
        work.photos().splat(**{key: "given.pt"}).build("models/splat")
    assert not list(work.results.glob(".store/*/work/step-*"))


def test_work_folders_that_share_a_store_keep_their_own_listings_and_hashes(work, hashed, tmp_path):
    (tmp_path / "store").mkdir()
    for each, count in ((work, 4), (Work(tmp_path / "other"), 6)):
        each.results.mkdir()
        (each.results / ".store").symlink_to(tmp_path / "store")
        each.photos(count).configure(datasets={"photos": PHOTOS["photos"] | {"freeze": True}})
        assert each.build("index/photos")["summary"]["n_items"] == count
    photo(Path("photos/new.jpg"))
    work.configure(datasets=PHOTOS).build("index/photos")
    assert len(hashed) == 4 + 6 + 1


def test_forks_hash_many_files_and_remember_them(work, monkeypatch):
    monkeypatch.setattr("trainmake.compute.pool._MANY", 10)
    stats = scan(root := work.photos().folder / "photos").files
    wanted = {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name, *_ in stats}
    assert Hashes(STORE, root, 2).of(stats) == wanted
    monkeypatch.setattr("trainmake.userfiles.hashes.file_hash", None)
    assert Hashes(STORE, root, 2).of(stats) == wanted
