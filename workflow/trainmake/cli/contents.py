"""What `trainmake check` shows of a dataset: its classes or values, its groups and what it ignored."""

import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

from trainmake.cli.tables import print_table
from trainmake.errors import examples
from trainmake.tables.index import SPLITS, Contents

_NAMED = 5


def contents_facts(contents: Contents) -> dict[str, Any]:
    counts, classes = contents.class_counts(), contents.layout.get("classes", ())
    items = Counter(item["split"] for item in contents.items)
    return {
        "items": {split: items[split] for split in SPLITS},
        "classes": {
            c["name"]: {split: counts[c["id"]][split] for split in SPLITS} for c in classes
        },
        "values": contents.layout.get("values", []),
        "ignored": {reason: len(names) for reason, names in contents.ignored.items()},
        "unusable_boxes": contents.unusable_boxes,
    }


def print_contents(contents: Contents, hidden: int) -> None:
    print(flush=True)
    items = Counter(item["split"] for item in contents.items)
    splits = [split for split in SPLITS if items[split] or split != "test"]
    counts = contents.class_counts()
    rows = [(each["name"], counts[each["id"]]) for each in contents.layout.get("classes", ())]
    if rows and (bare := Counter(item["split"] for item in contents.items if "label" not in item)):
        rows.append(("(no label)", bare))
    print_table(["class", *splits], [[name, *(str(n[s]) for s in splits)] for name, n in rows])
    print_table(["value", "photos", "least", "median", "greatest"], list(_ranges(contents)))
    groups = {item["group"]: item["split"] for item in contents.items if "group" in item}
    named = {split: [name for name in sorted(groups) if groups[name] == split] for split in splits}
    lines = [[split, str(len(names)), examples(names, _NAMED)] for split, names in named.items()]
    print_table(["split", "groups", ""], lines if groups else [])
    ignored = [
        [str(len(names)), why, examples(names, _NAMED)] for why, names in contents.ignored.items()
    ]
    if hidden:
        ignored.append([str(hidden), "they are hidden, or the system's own", ""])
    print_table(["ignored", "because", ""], ignored)


def _ranges(contents: Contents) -> Iterator[list[str]]:
    for place, name in enumerate(contents.layout.get("values", ())):
        cells = (item["values"][place] for item in contents.items if "values" in item)
        found = [value for value in cells if value is not None]
        figures = (f"{of(found):.6g}" if found else "" for of in (min, statistics.median, max))
        yield [name, str(len(found)), *figures]
