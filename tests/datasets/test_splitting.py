from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.datasets import Indexed, afresh, clip, noise
from trainmake.artifact.digest import bytes_hash
from trainmake.datasets.scenes import no_pairs
from trainmake.datasets.splitting import Shares, assign
from trainmake.errors import UserError
from trainmake.tables.index import TAUGHT, UNSPLIT, Contents, Item

FILES = st.lists(st.tuples(st.integers(0, 25), st.none() | st.integers(0, 8)), max_size=25)
"""Each file's content and group."""


def assigned(files):
    items = [
        Item(id=number, split=UNSPLIT, sha256=bytes_hash(bytes([content])))
        | ({} if group is None else {"group": str(group)})
        for number, (content, group) in enumerate(files)
    ]
    assign(contents := Contents(items, {}), Shares(0.3, 0.3), "d", no_pairs())
    return contents


@settings(max_examples=400)
@given(FILES, FILES)
def test_no_group_or_duplicate_straddles_the_splits_and_new_files_move_none(old, new):
    old = [(content, None) for content in range(100, 120)] + old  # so that no split is empty
    before, after = assigned(old), assigned(old + new)
    sides = defaultdict(set)
    for item in after.items:
        for key in {item["sha256"], item.get("group")} - {None}:
            sides[key].add(item["split"])
    assert all(len(splits) == 1 for splits in sides.values())
    was, now = ({item["id"]: item["split"] for item in each.items} for each in (before, after))
    assert all(now[id_] == split for id_, split in was.items() if id_ in now)
    # An item goes only where a copy of it stays in another split, and never from train.
    for id_ in set(range(len(old + new))) - now.keys():
        assert bytes_hash(bytes([(old + new)[id_][0]])) in sides
        assert was.get(id_) != "train"
        assert str(id_) in after.ignored["a copy is in another split"]


def test_a_pattern_groups_files_and_a_test_fraction_leaves_val_as_it_was(work):
    afresh(*(f"{'ab'[plant % 2]}/plant{plant}_{n}.png" for plant in range(30) for n in range(3)))
    settings = {"group_pattern": r"(.*)_\d+\.png", "val_fraction": 0.3}
    before, after = (
        Indexed(work, test_fraction=0, **settings),
        Indexed(work, test_fraction=0.3, **settings),
    )
    assert len({(name[:-6], split) for name, split in after.splits.items()}) == 30
    assert (after.summary["n_groups"], min(after.counts) > 0) == (30, True)
    assert {n: s.replace("test", "train") for n, s in after.splits.items()} == before.splits
    with pytest.raises(UserError, match="group_pattern captures nothing from any id"):
        Indexed(work, group_pattern="(tree)")


def test_copies_in_given_splits_stay_with_a_warning(work):
    afresh()
    for name in ("train/a/1.png", "val/a/1.png"):
        noise(name, "same")
    noise("val/a/2.png", "other")
    found = Indexed(work, val_fraction=0)
    assert list(found.splits) == ["train/a/1.png", "val/a/1.png", "val/a/2.png"]
    assert (
        "1 images are in both splits, so their held-out copies are left out of the scores: val/a/1.png"
        in found.warnings
    )


def test_each_of_several_clips_stays_in_one_split(work):
    for number in range(12):
        clip(Path(f"data/{number}.avi"), [np.full((16, 16, 3), 20 * number, np.uint8)] * 6)
    found = Indexed(work, frame_stride=2, val_fraction=0.5)
    assert len({(item["file"], item["split"]) for item in found.items}) == 12
    assert set(found.splits.values()) == {"train", "val"}


@pytest.mark.parametrize(("other", "tested"), [("val", 20), ("test", 0)])
def test_the_first_labels_are_tested_on_unless_the_user_gave_the_test_split(other, tested):
    items = [
        Item(id=n, split="train" if n < 90 else other, sha256=bytes_hash(bytes([n])))
        | ({"boxes": []} if n < 25 else {})
        for n in range(100)
    ]
    assign(Contents(items, {}, wanted=["boxes", TAUGHT]), Shares(0.1, 0.1), "d", no_pairs())
    assert sum(item["split"] == "test" for item in items[:25]) == tested
