"""A new photo is read once, and gives the same index and the same row as it would in separate passes."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import PHOTOS, SPLAT, flip_byte, photo
from trainmake.datasets import first_pass, previews

CACHE = "images/photos/crop16"


@pytest.fixture
def mixed(work):
    work.photos(12)
    photo(Path("photos/day/large.jpg"), 20, size=(1100, 700))
    photo(Path("photos/day/other.png"), 21, size=(300, 260))
    Path("photos/day/broken.jpg").write_bytes(b"\xff\xd8 no picture")
    return work.configure(
        datasets={"photos": PHOTOS["photos"] | {"max_skipped": 0.5}}, models={"m": SPLAT}
    )


def built(work):
    work.build(CACHE)
    names = ("index/photos/items.jsonl", f"{CACHE}/arrays.json", f"{CACHE}/skipped.jsonl")
    return [(work.results / name).read_text() for name in names]


@pytest.mark.parametrize("forks", [False, True])
def test_rows_from_the_first_pass_are_those_of_the_caches_own_job(mixed, monkeypatch, forks):
    wanted, entries = built(mixed), len(list(mixed.results.glob(".store/*")))
    shutil.rmtree(mixed.results)
    monkeypatch.setattr(first_pass, "_WORTH_ROWS_BYTES", 0)
    monkeypatch.setattr("trainmake.compute.pool._MANY", 1 if forks else 5000)
    monkeypatch.setattr("trainmake.decoders.loader.read_checked", None)
    assert built(mixed) == wanted
    assert len(list(mixed.results.glob(".store/*"))) == entries


def test_a_pack_that_nobody_vouched_for_is_hashed_before_it_is_used(mixed, monkeypatch):
    wanted = built(mixed), mixed.read(f"{CACHE}/images.npy")
    shutil.rmtree(mixed.results)
    monkeypatch.setattr(first_pass, "_WORTH_ROWS_BYTES", 0)
    with monkeypatch.context() as killed:
        killed.setattr("trainmake.artifact.packs.Packs.admit", lambda *_: None)
        mixed.build("index/photos")
    flip_byte(max(mixed.results.rglob("*.pack"), key=lambda path: path.stat().st_size), at=9)
    assert (built(mixed), mixed.read(f"{CACHE}/images.npy")) == wanted


def test_each_new_photo_is_read_once(mixed, monkeypatch):
    mixed.photos(112)
    reads, read_bytes = Counter(), Path.read_bytes
    monkeypatch.setattr(first_pass, "_WORTH_ROWS_BYTES", 0)
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.update([path]) or read_bytes(path))
    monkeypatch.setattr("trainmake.userfiles.hashes.file_hash", None)
    mixed.build(CACHE)
    counts = Counter(n for path, n in reads.items() if path.suffix in (".jpg", ".png"))
    assert counts.total() == 115
    assert counts[1] >= 100  # the survey looks at a few, to see whether they are masks


def test_a_preview_is_the_same_when_it_is_made_later(mixed):
    def kept():
        parts = map(previews._load, mixed.results.glob(".store/previews/*/*"))
        return np.sort(np.concatenate(list(parts)), order="key").tobytes()

    mixed.build("index/photos")
    first = kept()
    shutil.rmtree(mixed.results / ".store/previews")
    Path("photos/notes.txt").write_text("so that the index is made again")
    mixed.build("index/photos")
    assert kept() == first


@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=9), min_size=1, max_size=25))
def test_kept_previews_come_back_however_the_dataset_changes(tmp_path_factory, rounds):
    kept = previews.Kept(folder := tmp_path_factory.mktemp("previews"))
    for numbers in rounds:
        wanted = np.array([(str(n), n, 0, False) for n in numbers], previews.PREVIEW)
        found = np.array([(str(n), 99, 0, False) for n in numbers], previews.PREVIEW)
        is_known = kept.fill(found)
        assert (found[is_known] == wanted[is_known]).all()
        kept.add(wanted[~is_known])
        kept.save()
        assert kept.fill(found).all()
        assert (found == wanted).all()
    assert len(list(folder.iterdir())) <= 17
