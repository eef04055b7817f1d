"""Assigning items to splits, so that nothing that is held out has been trained on.

An item's split follows from a hash of its group, or else of its content, and never from the other
items. So adding files moves no item to another split. If a new file duplicates one in another
split, the held-out copy is dropped.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import dirname
from typing import Self

from pydantic import Field, model_validator

from trainmake.artifact.digest import value_hash
from trainmake.errors import UserError, examples
from trainmake.settings import Settings
from trainmake.tables.index import SPLITS, Contents, Item, file_of, split_of, split_runs

UNSPLIT = ""
"""The placeholder split of an item that the user did not assign to one."""

_WORDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "holdout"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_FILLER = "(?:data|set|images?|imgs?|photos|pics|files|folder|split|seg|public|private)*"
_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")


def split_named(name: str) -> str | None:
    """Return the split that a name such as `Training`, `seg_test` or `val2017` means, if any."""
    found = _SPLIT_NAME.fullmatch(re.sub(r"[\W\d_]", "", name.lower()))
    return _WORDS[found[1]] if found else None


def split_in(name: str) -> str | None:
    """Like `split_named`, but also for a name with one split among its words, such as `cars_train`."""
    found = {split for word in re.findall(r"[^\W_]+", name) if (split := split_named(word))}
    return split_named(name) or (found.pop() if len(found) == 1 else None)


@functools.lru_cache(maxsize=1 << 16)
def split_of_folder(folder: str) -> str:
    """Return the split of the innermost folder that names one, as `cars_train` does and `test tube` does not."""
    splits = (split_named(part) if " " in part else split_in(part) for part in folder.split("/"))
    return next(filter(None, reversed(list(splits))), UNSPLIT)


def has_test_folder(names: Iterable[str]) -> bool:
    folders = {part for path in set(map(dirname, names)) for part in path.split("/")}
    return "test" in map(split_in, folders)


class Fractions(Settings):
    """The settings of a dataset that can make its own splits."""

    val_fraction: float = Field(0.1, ge=0, lt=1)
    """The share that is held out, chosen by content hash. A val split that the data gives overrides it."""
    test_fraction: float = Field(0.0, ge=0, lt=1)
    """The share that is kept for the test split, unless the data gives one."""

    @model_validator(mode="after")
    def _some_to_train_on(self) -> Self:
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("`val_fraction` and `test_fraction` leave nothing to train on")
        return self


def assign(contents: Contents, fractions: Fractions, key: str) -> None:
    """Give every item its final split. On entry, each has the user's split or `UNSPLIT`.

    If the user gave no val or test split, it is carved out of `train`. Items with `row` are video frames.
    """
    items = contents.items
    _spread_over_groups(items, key)
    given = {item["split"] for item in items}
    whole = (fractions.val_fraction, fractions.test_fraction)
    lacking = (whole[0] * ("val" not in given), whole[1] * ("test" not in given))
    _group_copies(
        item
        for item in items
        if item["split"] == UNSPLIT or (item["split"] == "train" and any(lacking))
    )
    frames = [item for item in items if "row" in item]
    lone_clip = len({item["sha256"] for item in frames}) == 1
    runs: dict[tuple[float, float], dict[int, str]] = {}
    fixed = []
    for item in items:
        shares = {UNSPLIT: whole, "train": lacking}.get(item["split"], (0, 0))
        fixed.append(item["split"] != UNSPLIT and not any(shares))
        if fixed[-1]:
            continue
        if "group" in item:
            item["split"] = split_of(value_hash(item["group"]), *shares)
        elif lone_clip and "row" in item:
            if shares not in runs:
                runs[shares] = _runs(sorted({frame["row"] for frame in frames}), *shares)
            item["split"] = runs[shares][item["row"]]
        else:
            item["split"] = split_of(item["sha256"], *shares) if item["sha256"] else "train"
    if runs and len(contents.layout["classes"]) > 1 and "label" in frames[0]:
        contents.warnings.append(
            f"{file_of(frames[0])} is the only video, so some of its frames are held out, which flatters a classifier's score"
        )
    clip_names = {file_of(item) for item in frames}
    has_val = any(item["split"] == "val" for item in items)
    if len(clip_names) > 1 and not lone_clip and whole[0] and not has_val:
        contents.warnings.append(
            f"each of the {len(clip_names)} videos stays in one split, and none is held out. Put some in val/, or raise `val_fraction`"
        )
    _close_leaks(contents, fixed, by_row=lone_clip)


def original_of(item: Item) -> str | None:
    """Return the name of the photo that Roboflow made the item from, as an augmented copy."""
    found = _ROBOFLOW_COPY.search(file_of(item))
    return found[1] if found else None


def _group_copies(items: Iterable[Item]) -> None:
    """Make each photo's copies a group, if any photo has several among these items."""
    copies = [(i, name) for i in items if "group" not in i and (name := original_of(i))]
    if len({name for _, name in copies}) < len(copies):
        for item, name in copies:
            item["group"] = name


def _spread_over_groups(items: list[Item], key: str) -> None:
    """Extend the split given to any item of a group to the whole group, and raise on a conflict."""
    first: dict[str, Item] = {}
    for item in (item for item in items if "group" in item and item["split"]):
        other = first.setdefault(item["group"], item)
        if other["split"] != item["split"]:
            raise UserError(
                f"{key}: the group '{item['group']}' is in {other['split']} ({other['id']}) and in "
                f"{item['split']} ({item['id']}), which would flatter the results. Move it to one split, or leave "
                "the given splits out (`columns: {split: null}`, or `splits` with every folder under `train`)."
            )
    for item in (item for item in items if item.get("group") in first):
        item["split"] = first[item["group"]]["split"]


def _runs(rows: list[int], val_fraction: float, test_fraction: float) -> dict[int, str]:
    """Split the frames of a dataset's only video: val in runs of neighbours, and test at the end."""
    tested = min(round(len(rows) * test_fraction), len(rows) - 1)
    splits = split_runs(len(rows) - tested, val_fraction / (1 - test_fraction)) + ["test"] * tested
    return dict(zip(rows, splits, strict=True))


def _close_leaks(contents: Contents, fixed: list[bool], *, by_row: bool) -> None:
    """Drop duplicates that span splits. Those whose split the user `fixed` stay, with a warning."""
    places: dict[object, list[int]] = defaultdict(list)
    for place, item in enumerate(contents.items):
        if item["sha256"]:
            places[(item["sha256"], item.get("row")) if by_row else item["sha256"]].append(place)
    dropped, leaked = set[int](), set[int]()
    for copies in (copies for copies in places.values() if len(copies) > 1):
        order = {place: SPLITS.index(contents.items[place]["split"]) for place in copies}
        first = min(order[place] for place in [p for p in copies if fixed[p]] or copies)
        for place in (place for place in copies if order[place] != first):
            (leaked if fixed[place] else dropped).add(place)

    def names(chosen: set[int]) -> list[str]:
        return list(dict.fromkeys(file_of(contents.items[place]) for place in sorted(chosen)))

    if leaked:
        noun = "rows" if "arrays" in contents.layout else "images"
        contents.warnings.append(
            f"{len(names(leaked))} {noun} are in both splits, so their held-out copies are left out of the scores: {examples(names(leaked))}"
        )
    if dropped:
        contents.warnings.append(
            f"{len(names(dropped))} items are left out, because each has a copy in another split: {examples(names(dropped))}"
        )
        contents.ignore("a copy is in another split", names(dropped))
        contents.items = [item for place, item in enumerate(contents.items) if place not in dropped]
