"""Assigning items to splits, so that nothing that is held out is a copy of what is trained on.

A scene's split follows from a hash of its group, or else of its content, and not from the other
scenes. So new files move no old item, unless they join its scene to another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from trainmake.artifact.digest import value_hash
from trainmake.datasets import groups, scenes
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.scenes import Pairs
from trainmake.errors import examples
from trainmake.settings import Capturing, Fraction, Settings
from trainmake.tables.index import (
    ENOUGH_TO_SCORE,
    SPLITS,
    TAUGHT,
    UNSPLIT,
    Contents,
    Item,
    file_of,
    split_runs,
)
from trainmake.targets.classes import labels_of
from trainmake.targets.registry import has_any_target

_USUAL_TEST = 0.1
_VAL_RUNS = 3
_WIDEST_GAP = 25
"""The most frames that are left out between a held-out run and its neighbours."""


class Shares(NamedTuple):
    val: float
    test: float

    def split_at(self, place: float) -> str:
        """Choose by a number from 0 to 1. Val and test lie at the two ends, so they resize independently."""
        return "val" if place < self.val else "test" if place >= 1 - self.test else "train"


class Fractions(Settings):
    """The settings of a dataset that can make its own splits."""

    val_fraction: float = Field(0.1, ge=0, lt=1)
    """The share that chooses checkpoints and thresholds, unless the data gives a val split."""
    test_fraction: Fraction | Literal["auto"] = "auto"
    """The share that is only scored, unless the data gives a test split. `auto` is 0.1 for a labelled dataset that holds anything out."""

    @model_validator(mode="after")
    def _some_to_train_on(self) -> Self:
        if sum(self.shares(is_labelled=True)) >= 1:
            raise ValueError("`val_fraction` and `test_fraction` leave nothing to train on")
        return self

    def shares(self, *, is_labelled: bool) -> Shares:
        usual = _USUAL_TEST if is_labelled and self.val_fraction else 0.0
        return Shares(
            self.val_fraction, usual if self.test_fraction == "auto" else self.test_fraction
        )

    @property
    def may_make_a_test_split(self) -> bool:
        return self.shares(is_labelled=True).test > 0


class SplitPictures(Fractions, PictureDataset):
    group_pattern: Capturing | None = None
    """A regular expression. Files whose paths give the same first capture stay in one split."""

    def split(self, contents: Contents, files: DatasetFiles, *, is_scored: bool) -> None:
        """Give every item its final split, with the groups and the near copies kept together.

        A dataset that `is_scored` needs a test split even if it has no labels.
        """
        from trainmake.datasets import previews

        items = contents.items
        near = scenes.near_pairs(items, previews.look(contents, files, self.max_pixels))
        near = np.concatenate([near, groups.copies(items), groups.namesakes(items)])
        layout = contents.layout
        is_labelled = len(layout["classes"]) > 1 or layout["multilabel"] or layout.get("values")
        shares = self.shares(
            is_labelled=bool(is_scored or is_labelled or layout.get("mask_classes"))
        )
        assign(contents, shares, files.key, near)


def assign(contents: Contents, shares: Shares, key: str, near: Pairs) -> None:
    """Give every item its final split. On entry, each has the user's split or `UNSPLIT`.

    If the user gave no val or test split, it is carved out of `train`. `near` pairs the near copies.
    """
    items = contents.items
    groups.spread_splits(items, key)
    given = {item["split"] for item in items}
    lacking = Shares(shares.val * ("val" not in given), shares.test * ("test" not in given))
    open_shares = {UNSPLIT: shares} | ({"train": lacking} if any(lacking) else {})
    before = [item["split"] for item in items]

    drawn, streams = [], list[tuple[list[Item], Shares]]()
    for scene in scenes.of(items, near):
        name = _name(scene.items)
        for item in scene.items if len(scene.items) > 1 else ():
            item["scene"] = name[:12]
        free = [item for item in scene.items if item["split"] in open_shares]
        if len(free) < len(scene.items) and not scene.is_stream:
            free = [item for item in free if item["split"] == UNSPLIT]
        if not free:
            continue
        own = min(open_shares[item["split"]] for item in free)
        if scene.is_stream and any(own):
            streams.append((sorted(free, key=scenes.time_order), own))
            _hold_out_runs(*streams[-1])
            contents.notes.append(
                f"{len(free)} pictures such as {free[0]['id']} show one scene, so runs of them are held out"
            )
        else:
            drawn.append(_Drawn(int(name[:12] or "8" * 12, 16) / 16**12, free, own))
            drawn[-1].move_to(own.split_at(drawn[-1].place) if name else "train")
    if TAUGHT in contents.wanted and any(own.test for own in open_shares.values()):
        frames = (
            _Drawn(n / len(each), [frame], own)
            for each, own in streams
            for n, frame in enumerate(each)
        )
        _test_on_the_first_labels(
            contents, [each for each in (*drawn, *frames) if each.shares.test]
        )
    else:
        _keep_each_class_in_train(items, drawn)
    gaps = [frame for frames, _ in streams for frame in _between_runs(frames)]
    _fill_empty_splits(contents, drawn)
    _mark_twins(items, near, gaps)
    _leave_out(contents, gaps, "they lie between a camera's held-out frames and its others")
    pairs = zip(items, before, strict=True)
    _close_leaks(contents, {id(item) for item, split in pairs if item["split"] == split})


def _name(items: Sequence[Item]) -> str:
    """Return the hash that places a scene: that of one of its groups, or else of one of its files."""
    hashes = [value_hash(item["group"]) for item in items if "group" in item]
    hashes = hashes or [item["sha256"] or "" for item in items]
    # The first digits give the place, so choosing by those would draw large scenes to val.
    return max(hashes, key=lambda digest: digest[12:])


class _Drawn(NamedTuple):
    place: float
    items: list[Item]
    shares: Shares

    def move_to(self, split: str) -> None:
        for item in self.items:
            item["split"] = split


def _classes(items: Iterable[Item]) -> set[object]:
    return {name for item in items for name in labels_of(item)}


def _keep_each_class_in_train(items: Sequence[Item], drawn: Sequence[_Drawn]) -> None:
    """Where chance has held out all of a rare class, give one of its scenes back."""
    trained = _classes(item for item in items if item["split"] == "train")
    held_out = (each for each in drawn if each.items[0]["split"] != "train")
    for each in sorted(held_out, key=lambda each: abs(each.place - 0.5)):
        if not _classes(each.items) <= trained:
            each.move_to("train")
            trained |= _classes(each.items)


def _test_on_the_first_labels(contents: Contents, drawn: Sequence[_Drawn]) -> None:
    """Where a teacher labels most photos, a few true labels are worth more as a score than as a lesson."""
    key = "mask" if "mask" in contents.wanted else "boxes"
    labelled = [item for item in contents.items if key in item]
    if not ENOUGH_TO_SCORE <= len(labelled) < len(contents.items) / 2:
        return
    lacking = ENOUGH_TO_SCORE - sum(item["split"] == "test" for item in labelled)
    for each in sorted(drawn, key=lambda each: each.place):  # val's first, since they teach nothing
        count = sum(key in item and item["split"] != "test" for item in each.items)
        if lacking > 0 and count:
            each.move_to("test")
            lacking -= count


def _fill_empty_splits(contents: Contents, drawn: Sequence[_Drawn]) -> None:
    """Where chance has left a split with nothing to score, give it the scene whose place is nearest."""
    is_labelled = TAUGHT not in contents.wanted and any(map(has_any_target, contents.items))

    def is_scored(item: Item) -> bool:
        return item["sha256"] is not None and (has_any_target(item) or not is_labelled)

    usable = [each for each in drawn if any(map(is_scored, each.items))]
    for split, nearest in (("val", min), ("test", max)):
        spare = [each for each in usable if each.items[0]["split"] == "train"]
        expected = sum(getattr(each.shares, split) for each in usable)
        is_empty = not any(item["split"] == split and is_scored(item) for item in contents.items)
        if is_empty and expected >= 0.5 and len(spare) > 2:
            nearest(spare, key=lambda each: each.place).move_to(split)


def _hold_out_runs(frames: list[Item], shares: Shares) -> None:
    """Split one camera's frames, which are in their order: val in a few runs, and test at the end."""
    count = len(frames)
    tested = min(round(count * shares.test), count - 1)
    splits = split_runs(count - tested, shares.val / (1 - shares.test), _VAL_RUNS)
    for frame, split in zip(frames, splits + ["test"] * tested, strict=True):
        frame["split"] = split


def _between_runs(frames: list[Item]) -> list[Item]:
    """Return those of a camera's frames that lie too near a held-out one."""
    ranks = [SPLITS.index(frame["split"]) for frame in frames]
    width = min(round(len(frames) / 75), _WIDEST_GAP)
    return [
        frame
        for place, frame in enumerate(frames)
        if ranks[place] < max(ranks[max(place - width, 0) : place + width + 1])
    ]


def _mark_twins(items: Sequence[Item], near: Pairs, gaps: Sequence[Item]) -> None:
    """Name a near copy for each held-out item that has one in a split that comes before its own."""
    gone = set(map(id, gaps))
    ranks = np.array([SPLITS.index(item["split"]) for item in items])[near]
    ordered = np.take_along_axis(near, ranks.argsort(1), 1)
    for first, second in ordered[ranks[:, 0] != ranks[:, 1]].tolist():
        if id(items[first]) not in gone:
            items[second].setdefault("twin", items[first]["id"])


def _leave_out(contents: Contents, items: Sequence[Item], reason: str) -> None:
    going = set(map(id, items))
    contents.ignore(reason, (str(item["id"]) for item in items))
    contents.left_out += items
    contents.items = [item for item in contents.items if id(item) not in going]


def _close_leaks(contents: Contents, fixed: set[int]) -> None:
    """Drop exact copies that span splits. Those whose split the user `fixed` stay, with a warning."""
    same: dict[object, list[Item]] = defaultdict(list)
    uses = Counter(item["sha256"] for item in contents.items)
    for item in (item for item in contents.items if item["sha256"] and uses[item["sha256"]] > 1):
        same[item["sha256"], item.get("row")].append(item)
    dropped, leaked = list[Item](), list[Item]()
    for copies in (copies for copies in same.values() if len(copies) > 1):
        given = [item for item in copies if id(item) in fixed]
        first = min((item["split"] for item in given or copies), key=SPLITS.index)
        for item in (item for item in copies if item["split"] != first):
            (leaked if id(item) in fixed else dropped).append(item)

    def names(items: Sequence[Item]) -> list[str]:
        return list(dict.fromkeys(map(file_of, items)))

    if leaked:
        noun = "rows" if "arrays" in contents.layout else "images"
        contents.warnings.append(
            f"{len(names(leaked))} {noun} are in both splits, so their held-out copies are left out of the scores: {examples(names(leaked))}"
        )
    if dropped:
        contents.warnings.append(
            f"{len(names(dropped))} items are left out, because each has a copy in another split: {examples(names(dropped))}"
        )
        _leave_out(contents, dropped, "a copy is in another split")
