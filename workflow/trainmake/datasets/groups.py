"""Groups: the photos of one patient, part or original, which stay in one split."""

import re
from collections.abc import Sequence
from posixpath import basename, splitext

from trainmake.datasets.scenes import Pairs, no_pairs, sharing_a_key
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item, file_of

_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")


def by_pattern(contents: Contents, pattern: str, key: str) -> None:
    unmatched = []
    for item in contents.items:
        found = re.search(pattern, file_of(item))
        if found and found[1]:
            item["group"] = found[1]
        elif "group" not in item:
            unmatched.append(file_of(item))
    if len(unmatched) == len(contents.items):
        raise UserError(
            f"{key}.group_pattern captures nothing from any id, such as {examples(unmatched)}."
        )
    if unmatched:
        contents.warnings.append(
            f"`group_pattern` captures nothing from {len(unmatched)} ids, so they are in no group: {examples(unmatched)}"
        )


def original_of(item: Item) -> str | None:
    """Return the name of the photo that Roboflow made the item from, as an augmented copy."""
    found = _ROBOFLOW_COPY.search(file_of(item))
    return found[1] if found else None


def copies(items: Sequence[Item]) -> Pairs:
    """Pair each of Roboflow's augmented copies with the first copy of its photo."""
    names = {place: name for place, item in enumerate(items) if (name := original_of(item))}
    # Without copies inside a split, a shared name is more likely two photos that were both called 1.jpg.
    if len({(name, items[place]["split"]) for place, name in names.items()}) == len(names):
        return no_pairs()
    return sharing_a_key(names.items())


def bare_group(item: Item) -> str | None:
    """Return a group's name without its folders, if a pattern has captured those too."""
    group = item.get("group", "")
    return basename(group) if "/" in group and group in splitext(file_of(item))[0] else None


def namesakes(items: Sequence[Item]) -> Pairs:
    """Pair groups such as sick/p9 and well/p9, which may be one patient, within each given split."""
    keys = {n: (name, item["split"]) for n, item in enumerate(items) if (name := bare_group(item))}
    return sharing_a_key(keys.items())


def spread_splits(items: Sequence[Item], key: str) -> None:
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
