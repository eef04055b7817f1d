"""How one index of a dataset differs from another, in a few words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from trainmake.errors import examples
from trainmake.tables import masks
from trainmake.tables.index import Contents, content_of, labels_of


def _names(contents: Contents) -> dict[Any, str]:
    return {each["id"]: each["name"] for each in contents.layout.get("classes", ())}


def _by_content(contents: Contents) -> dict[Any, list[tuple[list[str], str, str]]]:
    """Map each content key to the labels, split and id of every item with that content."""
    names, found = _names(contents), defaultdict(list)
    order = list(names.values())
    for item in (item for item in contents.items if item["sha256"]):
        labels = [*sorted(names[id_] for id_ in labels_of(item)), *map(str, item.get("values", ()))]
        labels += sorted(str([order[int(box[0])], *box[1:]]) for box in item.get("boxes", ()))
        labels += [masks.digest(item)] if "mask" in item else []
        found[content_of(item)].append((labels, item["split"], str(item["id"])))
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
    had, has = (
        {*_names(each).values(), *each.layout.get("mask_classes", ())} for each in (old, new)
    )
    for what, names in (("new", has - had), ("dropped", had - has)):
        if names:
            parts.append(f"{what} class{'es' * (len(names) > 1)} {examples(sorted(names))}")
    return ", ".join(parts)


def of_files(old: Sequence[Sequence[Any]], new: Sequence[Sequence[Any]]) -> str:
    """The same for two lists of files, each a name and then what changes when the file does."""
    before, counts = {stat[0]: stat for stat in old}, {"added": 0, "changed or touched": 0}
    for stat in new:
        if (was := before.pop(stat[0], None)) is None:
            counts["added"] += 1
        elif tuple(was) != tuple(stat):
            counts["changed or touched"] += 1
    counts["removed"] = len(before)
    return ", ".join(f"{n:,} file{'s' * (n > 1)} {what}" for what, n in counts.items() if n)
