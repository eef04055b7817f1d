"""What a dataset's own items show to be wrong with its labels or its groups, however it was read."""

from collections import Counter, defaultdict

from trainmake.datasets.groups import bare_group
from trainmake.datasets.lines import line
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, content_of, file_of
from trainmake.targets.classes import labels_of

_MOST_TORN = 0.02
"""Up to this share of photos under two labels are slips. More are a way of giving a photo both."""
_MOST_UNLEARNT = 0.1


def of_copies(contents: Contents, multilabel: bool | None) -> None:
    """Settle the photos that are there twice with different labels: give them all of those, or none."""
    copies: dict[object, list[Item]] = defaultdict(list)
    for item in (item for item in contents.items if item["sha256"] and "label" in item):
        copies[content_of(item)].append(item)
    torn = [each for each in copies.values() if any(i["label"] != each[0]["label"] for i in each)]
    names = [" and ".join(map(file_of, each[:2])) for each in torn]
    problem = f"{len(torn)} photos are there twice, under different labels: {examples(names, 10)}"
    if multilabel is None and len(torn) > max(_MOST_TORN * len(copies), 2):
        contents.question(
            f"{problem}. With `multilabel: true` each has both labels, and with `multilabel: false` it has none."
        )
    elif torn and not multilabel:
        contents.warnings.append(f"{problem}. They count as unlabelled")
    for each in torn:
        labels = sorted({name for item in each for name in labels_of(item)})
        for item in each:
            if multilabel:
                item["label"] = labels
            else:
                del item["label"]


def of_held_out_classes(contents: Contents, placeholders: list[str]) -> None:
    """Many held-out photos of classes that train lacks come from a misspelt name, or from another dataset."""
    held_out, trained = Counter[str](), set[str]()
    for item in contents.items:
        (held_out if item["split"] in ("val", "test") else trained).update(labels_of(item))
    unknown = sorted(held_out.keys() - trained)
    share = sum(held_out[name] for name in unknown) / max(held_out.total(), 1)
    if trained and _MOST_UNLEARNT < share < 1 and not contents.learns_only_good:
        contents.question(
            f"{share:.0%} of the held-out labels are of classes with no training example: {examples(unknown, 10)}. Mend "
            f"those names, or leave those photos unlabelled with {line('placeholders', [*placeholders, *unknown])}."
        )


def of_groups(contents: Contents) -> None:
    """Warn of groups that may be one, and are in different splits."""
    seen: dict[str, dict[str, str]] = defaultdict(dict)
    for item in contents.items:
        name = bare_group(item)
        if name:
            seen[name].setdefault(item["split"], file_of(item))
    torn = [" and ".join(list(each.values())[:2]) for each in seen.values() if len(each) > 1]
    if torn:
        contents.warnings.append(
            f"{len(torn)} groups differ from another only in their folders, and are in different splits: {examples(torn)}. "
            "If those are one, leave the folders out of `group_pattern`'s capture, as `([^/]*)` does and `(.*)` does not"
        )
