"""The index: what a dataset holds, as items with an id, a content hash and a split."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict


class Item(TypedDict):
    id: str | int
    split: str
    sha256: str | None
    """Of the file that holds it. None where the file is missing."""
    label: NotRequired[str | list[int]]
    """A class folder's name, or COCO category ids."""
    file: NotRequired[str]
    """Where that differs from the id."""
    row: NotRequired[int]
    """Its place inside the file: a video's frame, or an array's row."""
    reading: NotRequired[int]
    """2 for a file that the first release decoded wrongly, so that no cache of it is used again."""


@dataclass
class Contents:
    """What a reader found in a dataset."""

    items: list[Item]
    layout: dict[str, Any]
    """What later stages need beside the items: classes, or array shapes."""
    ignored: int = 0
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        splits = Counter(item["split"] for item in self.items)
        content = [(item["sha256"], item.get("row")) for item in self.items if item["sha256"]]
        return {
            "n_items": len(self.items),
            "n_train": splits["train"],
            "n_val": splits["val"],
            "n_labelled": sum("label" in item for item in self.items),
            "n_classes": len(self.layout.get("classes", ())),
            "n_ignored": self.ignored,
            "n_duplicates": len(content) - len(set(content)),
            "warnings": self.warnings,
        }


def file_of(item: Item) -> str:
    return item.get("file", str(item["id"]))


def split_of(digest: str, val_fraction: float) -> str:
    """By content, so duplicates fall on one side and new files move no old ones."""
    return "val" if int(digest[:12], 16) / 16**12 < val_fraction else "train"


def split_runs(count: int, val_fraction: float) -> list[str]:
    """Splits for a sequence. Neighbours look alike, so they are held out in even-spaced runs."""
    held_out = min(round(count * val_fraction), count - 1)
    if val_fraction and count > 1:
        held_out = max(held_out, 1)
    runs = min(max(held_out // 8, 1), 10)
    splits = ["train"] * count
    for run in range(runs):
        length = held_out * (run + 1) // runs - held_out * run // runs
        start = max((count * (2 * run + 1) // runs - length) // 2, 0)
        splits[start : start + length] = ["val"] * length
    return splits
