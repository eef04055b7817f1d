"""Scoring two releases of a model on the same held-out items, for `diff`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trainmake import console
from trainmake.datasets.tiling import whole_photos
from trainmake.errors import UserError
from trainmake.evaluation.scoring import evaluate, photo_task
from trainmake.export.loading import load
from trainmake.overview.release import CachedModel, Release
from trainmake.tables.index import Item, content_of
from trainmake.targets.registry import targets_in, truth_of
from trainmake.tasks import pairing
from trainmake.tasks.base import Labelled, PhotoTask, Scored
from trainmake.tasks.pairing import Change, Grouped

_GROUPS = 20
"""A model that is not scored photo by photo is scored on this many groups of the items."""


@dataclass(frozen=True, kw_only=True)
class ReleaseComparison:
    heading: str
    """Says which items were scored."""
    count: int
    rows: list[dict[str, str]]
    """Each side's scores, for a table."""
    changes: dict[str, Change]
    """By the name of the export."""


def compare(old: Release, new: Release, threads: int) -> ReleaseComparison:
    items = _unseen(old, new)
    if not items:
        raise UserError("no held-out item is new to both.")
    files = _exports_for_photos(old, new)
    if files:
        return _on_files(files, new, items, threads)
    return _on_caches(old, new, items, threads)


def _unseen(old: Release, new: Release) -> list[Item]:
    """Return the newer model's held-out items whose content and group neither model trained on."""
    items = new.contents.items
    pairs = zip(items, (old.learnt | new.learnt).among(items), strict=True)
    return [item for item, was in pairs if item["split"] != "train" and item["sha256"] and not was]


def _exports_for_photos(old: Release, new: Release) -> dict[Path, PhotoTask]:
    """Return each export that both have, old before new, with its task, or {} if any cannot take photos."""
    theirs = {path.name: path for path in old.exports}
    paths = [each for p in new.exports if p.name in theirs for each in (theirs[p.name], p)]
    tasks = {path: task for path in paths if (task := photo_task(new.metadata(path)))}
    return tasks if len(tasks) == len(paths) else {}


def _on_files(
    tasks: dict[Path, PhotoTask], new: Release, items: list[Item], threads: int
) -> ReleaseComparison:
    layout, newest = new.contents.layout, list(tasks.values())[-1]
    if len({task.metric for task in tasks.values()}) > 1:
        raise UserError("they answer different questions.")
    root = new.folder_of(items)
    labelled = whole_photos(filter(newest.may_score, items), root)
    known = zip(*(task.known(labelled, layout) for task in tasks.values()), strict=True)
    kept = list(itertools.compress(labelled, map(all, known)))
    if not kept:
        raise UserError("no held-out photo has an answer that both can give.")
    data = Labelled(root, kept, layout)
    found = [evaluate(load(path, threads), task, data) for path, task in tasks.items()]
    count = len(labelled) - len(kept)
    others = f", leaving out {count} whose answers one does not know" if count else ""
    return ReleaseComparison(
        heading=f"On {len(kept)} held-out photos that neither trained on{others}",
        count=len(kept),
        rows=[each.row() for each in found],
        changes={
            after.path.name: pairing.of_photos(
                (before.task, before.scored), (after.task, after.scored)
            )
            for before, after in zip(found[::2], found[1::2], strict=True)
        },
    )


def _shared_val_ids(old: Release, new: Release, items: list[Item]) -> list[tuple[object, object]]:
    """Return the old and the new id of each item that is in both val splits with the same targets."""
    theirs = {content_of(item): item for item in old.contents.items if item["split"] == "val"}
    layouts = old.contents.layout, new.contents.layout
    before, after = (
        [target for target in targets_in(layout) if all(map(target.is_in, layouts))]
        for layout in layouts
    )
    pairs = {
        content: (theirs[content]["id"], item["id"])
        for item in items
        if item["split"] == "val"
        and (content := content_of(item)) in theirs
        and truth_of(theirs[content], before) == truth_of(item, after)
    }
    return list(pairs.values())


class _Side(NamedTuple):
    """One release's results on its own cached rows."""

    metric: str
    higher_is_better: bool
    row: dict[str, str]
    photos: tuple[PhotoTask, Scored] | None
    groups: Grouped | None
    """The scores of a model that has no `photos`."""


def _side(release: Release, model: CachedModel, ids: Sequence[object]) -> _Side:
    import torch

    from trainmake.recipes.base import PhotoRecipe

    (on_rows, network), path = model, release.exports[0]
    recipe, photos, groups = on_rows(ids), None, None
    with torch.no_grad():
        figures = recipe.validate(network, None)
        if isinstance(recipe, PhotoRecipe):
            photos = recipe.task, recipe.scored(network, recipe.held_out).only(ids)
        else:
            parts = (on_rows(ids[n::_GROUPS]) for n in range(min(_GROUPS, len(ids))))
            scores = [float(part.validate(network, None)[recipe.metric]) for part in parts]
            groups = Grouped(float(figures[recipe.metric]), scores)
    row = {"file": str(path), "size": console.size(path.stat().st_size)}
    row |= {name: f"{value:.4g}" for name, value in figures.items()}
    return _Side(recipe.metric, recipe.higher_is_better, row, photos, groups)


def _change(old: _Side, new: _Side) -> Change:
    if old.metric == new.metric and old.photos and new.photos:
        return pairing.of_photos(old.photos, new.photos)
    if old.metric == new.metric and old.groups and new.groups:
        return pairing.of_groups(
            new.metric, old.groups, new.groups, higher_is_better=new.higher_is_better
        )
    raise UserError("they answer different questions.")


def _on_caches(old: Release, new: Release, items: list[Item], threads: int) -> ReleaseComparison:
    pairs = _shared_val_ids(old, new, items)
    if not pairs:
        raise UserError("no item is in the val split of both.")
    models = [release.cached_model(threads) for release in (old, new)]
    for place, (on_rows, _) in enumerate(models):
        usable = {row["id"] for row in on_rows([p[place] for p in pairs]).judged("val").records}
        pairs = [pair for pair in pairs if pair[place] in usable]
    if not pairs:
        raise UserError("no item that both held out can be scored.")
    sides = list(map(_side, (old, new), models, zip(*pairs, strict=True)))
    return ReleaseComparison(
        heading=f"On {len(pairs)} held-out items that neither trained on",
        count=len(pairs),
        rows=[side.row for side in sides],
        changes={new.exports[0].name: _change(*sides)},
    )
