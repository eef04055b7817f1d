"""The index: what a dataset holds, as items with an id, a content hash and a split."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from trainmake.errors import examples

SPLITS = ("train", "val", "test")
"""Nothing is trained, chosen or calibrated on the test split."""
NORMAL = "normal"
"""Among the targets that a dataset's models want, this says that one learns from good photos, labelled or not."""
TAUGHT = "taught"
"""Among those targets, this says that a published model labels the photos. A record whose target is a teacher's has this key."""
AGREEMENT = "agreement_"
"""In the key of a score that is counted against a teacher's targets, this stands before the metric's name."""
ENOUGH_TO_SCORE = 20
"""With a published teacher, so many labelled photos give a true score, in place of the agreement with it."""
UNSPLIT = ""
"""The split of an item that the user did not assign to one, until it is given its own."""
Layout = dict[str, Any]
"""What later stages need beside the items: what describes their targets, or the shapes of `arrays`."""
Key = tuple[str, object]


class Item(TypedDict):
    id: str | int
    split: str
    sha256: str | None
    """The hash of the item's file, or of its row in an array. None if the file is missing."""
    # The modules in `targets/` describe these four.
    label: NotRequired[str | list[Any]]
    values: NotRequired[list[float | None]]
    boxes: NotRequired[list[list[float]]]
    mask: NotRequired[dict[str, Any]]
    size: NotRequired[list[int]]
    """In a dataset with boxes or masks, the upright photo's width and height."""
    file: NotRequired[str]
    """The path of the item's file, if it differs from the id."""
    row: NotRequired[int]
    """The item's position in its file: a video's frame number, or an array's row."""
    window: NotRequired[list[int]]
    """For a tile, its left, top, right and bottom in the upright photo."""
    uncut: NotRequired[list[list[float]]]
    """For a tile, those of its photo's `boxes` that it shows any part of."""
    group: NotRequired[str]
    """Items with the same group stay in one split."""
    scene: NotRequired[str]
    """Shared by items that are no independent samples: a group, near copies, or a camera's frames."""
    twin: NotRequired[str | int]
    """For a held-out item, the id of a near copy that a model learns from or is chosen on."""
    levels: NotRequired[list[float]]
    """For a picture of more than 8 bits, the values that become black and white."""


@dataclass
class Contents:
    """What a reader found in a dataset."""

    items: list[Item]
    layout: Layout
    warnings: list[str] = field(default_factory=list)
    wanted: Collection[str] = ()
    """The keys of the targets that the dataset's models learn."""
    notes: list[str] = field(default_factory=list)
    """How the reader understood the files, where it had a choice."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The settings that a survey added to the dataset's own."""
    ignored: dict[str, list[str]] = field(default_factory=dict)
    """The names of the files that became no item, grouped by the reason."""
    doubt: str | None = None
    """Why the labels are ambiguous. This stops a classifier, but not a model that ignores labels."""
    box_doubt: str | None = None
    """Why the boxes are ambiguous. This stops only a detector."""
    mask_doubt: str | None = None
    """Why the masks cannot be used. This stops only a segmenter."""
    left_out: list[Item] = field(default_factory=list)
    """The items that were read, and that would have joined two splits."""
    unusable_boxes: list[str] = field(default_factory=list)
    """Each annotation that became no box, with its place and the reason."""
    worth_a_look: list[str] = field(default_factory=list)
    """The files of the photos whose boxes or masks were placed by a guess, which `check` draws first."""

    def doubt_about(self, key: str) -> str | None:
        """Return the doubt that stops a model which learns that target. Any may hide which photos are good."""
        doubts = {"label": self.doubt, "mask": self.mask_doubt, "boxes": self.box_doubt}
        return next(filter(None, doubts.values()), None) if key == NORMAL else doubts.get(key)

    def question(self, doubt: str | None) -> None:
        """Record a doubt about the labels, unless an earlier one stands."""
        self.doubt = self.doubt or doubt

    def question_shapes(self, doubt: str) -> None:
        """Record a doubt about both the boxes and the masks."""
        self.box_doubt, self.mask_doubt = self.box_doubt or doubt, self.mask_doubt or doubt

    @property
    def learns_only_good(self) -> bool:
        """Whether all of the dataset's models learn from good photos alone, so that other classes need no examples."""
        return set(self.wanted) == {NORMAL}

    def warn_of(self, names: Sequence[object], problem: str) -> None:
        """Count the names and show a few, if there are any. `problem` starts with a plural noun."""
        if names:
            self.warnings.append(f"{len(names)} {problem}: {examples(names)}")

    def ignore(self, reason: str, names: Iterable[str]) -> None:
        listed = list(names)
        if listed:
            self.ignored.setdefault(reason, []).extend(listed)

    def shown_splits(self) -> tuple[str, ...]:
        """Return the splits that tables have a column for: train, val, and test if it has any item."""
        return SPLITS if any(item["split"] == "test" for item in self.items) else SPLITS[:2]


def content_of(item: Item) -> tuple[str | None, object]:
    """Return a key for the item's content, which stays the same if its file is moved or renamed."""
    if "window" not in item:
        return item["sha256"], item.get("row")
    return item["sha256"], (*item["window"], *([item["row"]] if "row" in item else []))


def is_taught(records: Iterable[Mapping[str, Any]]) -> bool:
    return any(TAUGHT in record for record in records)


def key_of(item: Mapping[str, Any]) -> Key:
    """Return what tells an item or its row from the others. COCO's ids may start again in each split."""
    return item["split"], item["id"]


def file_of(item: Mapping[str, Any]) -> str:
    return str(item.get("file", item["id"]))


def name_of(item: Mapping[str, Any]) -> str:
    """Return what a person can find the item by: its id if that has its file or its row, and else its file."""
    id_, file = str(item["id"]), file_of(item)
    return id_ if "row" in item or id_.startswith(file) else file


def split_runs(count: int, val_fraction: float, most_runs: int = 10) -> list[str]:
    """Split a sequence. Neighbours look alike, so they are held out in evenly spaced runs."""
    held_out = min(round(count * val_fraction), count - 1)
    if val_fraction and count > 1:
        held_out = max(held_out, 1)
    runs = min(max(held_out // 8, 1), most_runs)
    splits = ["train"] * count
    for run in range(runs):
        length = held_out * (run + 1) // runs - held_out * run // runs
        start = max((count * (2 * run + 1) // runs - length) // 2, 0)
        splits[start : start + length] = ["val"] * length
    return splits
