import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.work import PHOTOS, computed, photo
from trainmake.decoders import imagefile
from trainmake.errors import UserError

CACHE = "images/photos/crop16"


def cache(work, **dataset):
    work.configure(datasets={"photos": PHOTOS["photos"] | dataset}).build(CACHE)
    rows = work.lines(f"{CACHE}/rows.jsonl")
    return {
        row["id"]: row | {"pixels": pixels}
        for row, pixels in zip(rows, work.array(f"{CACHE}/images.npy"), strict=True)
    }


def test_odd_names_links_and_wrong_extensions_are_read_and_clutter_is_counted(work):
    root = Path("faces [2024] $x {y}")
    names = [
        "A.JPG",
        "b.jfif",
        "deep/er/c 'é\".png",
        "no_extension",
        "picture.txt",
        os.fsdecode(b"caf\xe9.jpg"),
    ]
    for seed, name in enumerate(names):
        photo(root / name, seed)
    shutil.copy(root / names[2], root / "really_png.jpg")
    (root / "link.jpg").symlink_to(photo(Path("outside/d.jpg"), 9).absolute())
    (root / "linked").symlink_to(Path("outside").absolute())
    (root / "deep/loop").symlink_to("..")
    for name in ("._A.JPG", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", ".hidden/a.jpg"):
        photo(root / name)
    (root / "A.caption").write_text("a hill")
    rows = cache(work, path=f"{root}/")
    assert set(rows) == {*names, "really_png.jpg", "link.jpg", "linked/d.jpg"}
    for name, row in rows.items():
        assert (
            row["pixels"]
            == imagefile.prepare(
                (root / name).read_bytes(), imagefile.Preprocessing(fit="crop", size=16)
            )[0]
        ).all()
    summary = work.meta("index/photos")["summary"]
    assert (summary["n_ignored"], summary["n_duplicates"]) == (6, 2)
    assert rows["link.jpg"]["split"] == rows["linked/d.jpg"]["split"]


def test_unusable_files_are_listed_and_have_no_row(work):
    work.photos(20)
    photo(Path("photos/tiny.png"), size=(8, 8))
    Path("photos/empty.jpg").touch()
    Path("photos/text.jpg").write_text("not a picture")
    Path("photos/cut.jpg").write_bytes(Path("photos/day/0000.jpg").read_bytes()[:-150])
    Path("photos/dangling.jpg").symlink_to("nowhere")
    assert len(cache(work)) == 21
    reasons = {
        line["id"]: line["reason"].split(":")[0] for line in work.lines(f"{CACHE}/skipped.jsonl")
    }
    assert reasons == {
        "cut.jpg": "damaged image",
        "dangling.jpg": "missing file or dangling link",
        "empty.jpg": "empty file",
        "text.jpg": "not an image",
    }
    assert work.meta(CACHE)["summary"]["n_small"] == 1


def test_too_many_unusable_files_no_images_and_no_folder_each_stop(work):
    with pytest.raises(UserError, match=r"datasets\.photos\.path: no such file or folder"):
        cache(work)
    Path("photos").mkdir()
    Path("photos/notes.txt").write_text("none")
    with pytest.raises(
        UserError, match=r"no images in photos\. It has 1 other files, such as notes\.txt"
    ):
        cache(work)
    work.photos(3)
    Path("photos/empty.jpg").touch()
    with pytest.raises(UserError, match=r"1 of 4 images are unusable: empty\.jpg \(empty file\)"):
        cache(work)
    assert len(cache(work, max_skipped=0.5)) == 3


def test_folders_give_labels_and_splits(work):
    wanted = {
        "Train/cat/a.jpg": ("train", "cat"),
        "Train/b.jpg": ("train", None),
        "val/dog/old/c.jpg": ("val", "dog"),
        "test/cat/d.jpg": ("test", "cat"),
    }
    for seed, name in enumerate(wanted):
        photo(Path("photos") / name, seed)
    assert {name: (row["split"], row.get("label")) for name, row in cache(work).items()} == wanted


def test_only_new_content_is_decoded_and_no_photo_changes_side(work, capfd):
    before = cache(work.photos(12))
    Path("photos/day/0000.jpg").rename("photos/day/renamed.jpg")
    Path("photos/day/0002.jpg").unlink()
    photo(Path("photos/day/0004.jpg"), 50)
    photo(Path("photos/added.jpg"), 51)
    capfd.readouterr()
    after = cache(work)
    assert computed(capfd.readouterr().err) == 2
    assert after["day/renamed.jpg"]["split"] == before["day/0000.jpg"]["split"]
    assert "day/0002.jpg" not in after
    reused = work.read(f"{CACHE}/images.npy")
    shutil.rmtree(work.results)
    cache(work)
    assert work.read(f"{CACHE}/images.npy") == reused


def test_a_frozen_dataset_keeps_its_index_and_stops_on_a_changed_file(work):
    cache(work.photos(6))
    photo(Path("photos/added.jpg"), 51)
    assert len(cache(work, freeze=True)) == 6
    photo(Path("photos/day/0000.jpg"), 52)
    with pytest.raises(UserError, match=r"0000\.jpg changed after it was indexed"):
        work.build("images/photos/crop8")


def test_a_passing_fault_is_not_cached(work, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(imagefile, "orientation", lambda *_: bytearray(1 << 60))
        with pytest.raises(MemoryError):
            cache(work.photos(3))
    assert len(cache(work)) == 3


@pytest.mark.parametrize("alone", [False, True])
def test_a_video_gives_every_nth_frame_and_holds_out_a_run(work, alone):
    Path("photos").mkdir()
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (32, 32))
    for number in range(100):
        writer.write(np.full((32, 32, 3), (0, 0, 2 * number), np.uint8))
    writer.release()
    Path("clip.avi").rename("photos/100%d.avi")
    rows = cache(work, path="photos/100%d.avi" if alone else "photos", frame_stride=5)
    assert list(rows) == [f"100%d.avi:{number}" for number in range(0, 100, 5)]
    assert (
        np.abs(
            [row["pixels"][..., 0].mean() for row in rows.values()] - np.arange(0, 200, 10)
        ).max()
        < 3
    )
    assert "".join(row["split"][0] for row in rows.values()) == "t" * 7 + "v" * 6 + "t" * 7


def test_a_class_may_be_called_train(work):
    for seed, name in enumerate(("bus", "car", "train")):
        photo(Path("photos", name, "a.jpg"), seed)
    assert [row["label"] for row in cache(work).values()] == ["bus", "car", "train"]
