"""How one index of a dataset differs from another, in a few words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from trainmake.errors import examples
from trainmake.tables.index import Contents, content_of
from trainmake.targets.registry import targets_in, truth_of


def _class_names(contents: Contents) -> set[str]:
    return {name for target in targets_in(contents.layout) for name in target.class_names}


def _by_content(contents: Contents) -> dict[Any, list[tuple[object, str, str]]]:
    """Map each content key to the truth, split and id of every item with that content."""
    targets = targets_in(contents.layout)
    found: dict[Any, list[tuple[object, str, str]]] = defaultdict(list)
    for item in (item for item in contents.items if item["sha256"]):
        found[content_of(item)].append((truth_of(item, targets), item["split"], str(item["id"])))
    return found


def _unmatched(old: Iterable[object], new: Iterable[object]) -> int:
    """Count the values that changed: pair off equal ones, and return the smaller number left over."""
    left, extra = list(old), 0
    for value in new:
        if value in left:
            left.remove(value)
        else:
            extra += 1
    return min(len(left), extra)


def described(old: Contents, new: Contents) -> str:
    """Summarise the changes from `old` to `new`, or return an empty string if there are none."""
    before, after = _by_content(old), _by_content(new)
    counts = dict.fromkeys(("added", "removed", "relabelled", "in another split", "renamed"), 0)
    for content in before.keys() | after.keys():
        was, now = before[content], after[content]
        counts["added" if len(now) > len(was) else "removed"] += abs(len(now) - len(was))
        labels, splits, any_way = (
            _unmatched((copy[:n] for copy in was), (copy[:n] for copy in now)) for n in (1, 2, 3)
        )
        counts["relabelled"] += labels
        counts["in another split"] += splits - labels
        counts["renamed"] += any_way - splits
    parts = [f"{count:,} {what}" for what, count in counts.items() if count]
    had, has = _class_names(old), _class_names(new)
    for what, names in (("new", has - had), ("dropped", had - has)):
        if names:
            parts.append(f"{what} class{'es' * (len(names) > 1)} {examples(sorted(names))}")
    return ", ".join(parts)


def of_files(old: Sequence[Sequence[Any]], new: Sequence[Sequence[Any]]) -> str:
    """The same for two lists of files, each a name and then what changes when the file does."""
    before, counts = {stat[0]: stat for stat in old}, {"added": 0, "changed or touched": 0}
    for stat in new:
        was = before.pop(stat[0], None)
        if was is None:
            counts["added"] += 1
        elif tuple(was) != tuple(stat):
            counts["changed or touched"] += 1
    counts["removed"] = len(before)
    return ", ".join(f"{n:,} file{'s' * (n > 1)} {what}" for what, n in counts.items() if n)
