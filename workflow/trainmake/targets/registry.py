"""The kinds of target, and the questions that concern all the kinds in a dataset."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from trainmake.tables.index import SPLITS, Contents, Layout, content_of
from trainmake.tables.rows import Table
from trainmake.targets.base import Record, Target
from trainmake.targets.boxes import BoxTarget
from trainmake.targets.classes import ClassTarget
from trainmake.targets.masks import MaskTarget
from trainmake.targets.values import ValueTarget

TARGETS: tuple[type[Target], ...] = (ClassTarget, ValueTarget, BoxTarget, MaskTarget)


def targets_in(layout: Layout) -> list[Target]:
    return [kind(layout) for kind in TARGETS if kind.is_in(layout)]


def has_any_target(record: Record) -> bool:
    return any(kind.has(record) for kind in TARGETS)


def truth_of(record: Record, targets: Iterable[Target]) -> dict[str, object]:
    """Return the canonical form of each of those targets that the record has, by its key."""
    return {target.key: target.canonical(record) for target in targets if target.has(record)}


def with_targets(table: Table, layout: Layout) -> Table:
    """Add the columns of each kind of target that the dataset has."""
    for target in targets_in(layout):
        table = table.add(**target.columns(table.records))
    return table


def summarise(contents: Contents) -> dict[str, Any]:
    """Return the counts and the warnings in an index's summary."""
    splits = Counter(item["split"] for item in contents.items)
    content = [content_of(item) for item in contents.items if item["sha256"]]
    placed = {(item["scene"], item["split"]) for item in contents.items if "scene" in item}
    summary: dict[str, Any] = {
        "n_items": len(contents.items),
        **{f"n_{split}": splits[split] for split in SPLITS},
        "n_labelled": 0,
        "n_classes": 0,
        "n_groups": len({item["group"] for item in contents.items if "group" in item}),
        "n_twins": sum("twin" in item for item in contents.items),
        "n_shared_scenes": len(placed) - len({scene for scene, _ in placed}),
        "n_duplicates": len(content) - len(set(content)),
    }
    warnings = list(contents.warnings)
    for target in targets_in(contents.layout):
        summary |= target.summary(contents.items)
        own = summary.pop("warnings", ())
        warnings += () if contents.learns_only_good else own
    return summary | {"warnings": warnings}
