"""Which of a dataset's photos are good and which defective, by their classes, masks and boxes."""

from collections.abc import Sequence

from trainmake.datasets.names import places_among
from trainmake.datasets.survey.words import GOOD
from trainmake.tables.index import Item, Layout
from trainmake.targets.base import Record
from trainmake.targets.classes import ClassTarget
from trainmake.targets.registry import targets_in

MARKED = "marked"
"""The key that says whether a photo's mask or boxes show anything. A photo that has neither lacks it."""


def with_marks(items: Sequence[Item], layout: Layout) -> list[Record]:
    drawn = [target for target in targets_in(layout) if target.drawn_as]

    def marked(item: Item) -> Record:
        shown = [target.shows_something(item) for target in drawn if target.has(item)]
        return {**item, MARKED: any(shown)} if shown else item

    return list(map(marked, items))


def normal_classes(layout: Layout, stated: Sequence[str]) -> list[str]:
    """Return those `stated` classes that the dataset has, or else those with a name such as `good`."""
    names = ClassTarget(layout).class_names
    found = [names[place] for place in places_among(names, stated, -1) if place >= 0]
    return found or list(filter(GOOD.fullmatch, names)) or list(stated)


def conditions(
    records: Sequence[Record], layout: Layout, normal: Sequence[str]
) -> list[bool | None]:
    """Return whether each marked record is defective, or None where that is not known."""
    classes = ClassTarget(layout)
    labels = [classes.canonical(each) if normal and classes.has(each) else None for each in records]
    # A flat train/ beside test/good/ and test/broken/ holds good photos.
    is_train_bare = not any(
        names and each["split"] == "train" for each, names in zip(records, labels, strict=True)
    )

    def condition(record: Record, names: list[str] | None) -> bool | None:
        if record.get(MARKED):
            return True
        if names is not None:
            return not set(names) <= set(normal)
        is_good = not normal or MARKED in record or (is_train_bare and record["split"] == "train")
        return False if is_good else None

    return list(map(condition, records, labels))
