"""`trainmake diff`: what changed between two tags, or a tag and now, and which is better."""

import itertools
from argparse import Namespace
from pathlib import Path

from trainmake import console
from trainmake.cli.options import graph_of
from trainmake.cli.scoring import Labelled, photo_task, scored
from trainmake.cli.tables import print_records
from trainmake.errors import UserError
from trainmake.export.loading import load
from trainmake.overview.release import Release
from trainmake.stages.model import verdict
from trainmake.tables import changes
from trainmake.tables.index import TARGETS, Item
from trainmake.tasks.base import PhotoTask


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments)
    before, after = (Release.all_in(title, graph) for title in (arguments.old, arguments.new))
    for name in {**before, **after}:
        if name not in before or name not in after:
            print(f"{name}: only in {arguments.old if name in before else arguments.new}\n")
        else:
            _compare(before[name], after[name], arguments.threads)


def _compare(old: Release, new: Release, threads: int) -> None:
    settings, data = new.changes_since(old), new.data_since(old)
    if not settings and not data and old.model.files == new.model.files:
        print(f"{new.name}: unchanged\n")
        return
    print(f"{new.name}, from {old.title} to {new.title}")
    print(console.printable(f"settings: {', '.join(settings) or 'the same'}"))
    print(console.printable(f"data: {data or 'the same'}"))
    for release in (old, new):
        if caution := release.learnt.caution():
            console.warn(f"{release.name} in {release.title}: {caution}")
        for line in verdict.distances(release.model.summary):
            print(f"{release.title}, on its own val split: {line}")
    if not (items := _unseen(old, new)):
        print("No held-out item is new to both, so they are not scored.\n")
        return
    try:
        if files := _exports_for_photos(old, new):
            _score_on_files(files, new, items, threads)
        else:
            _score_on_caches(old, new, items, threads)
    except UserError as fault:
        print(console.printable(f"They could not be scored: {fault}"), end="\n\n")


def _unseen(old: Release, new: Release) -> list[Item]:
    """Return the newer model's held-out items whose content and group neither model trained on."""
    items = new.contents.items
    pairs = zip(items, (old.learnt | new.learnt).among(items), strict=True)
    return [item for item, was in pairs if item["split"] != "train" and item["sha256"] and not was]


def _exports_for_photos(old: Release, new: Release) -> dict[Path, PhotoTask]:
    """Return the exports that both releases have, with their tasks, or {} if any cannot take photos."""
    theirs = {path.name: path for path in old.exports}
    paths = [each for p in new.exports if p.name in theirs for each in (theirs[p.name], p)]
    tasks = {path: task for path in paths if (task := photo_task(new.metadata(path)))}
    return tasks if len(tasks) == len(paths) else {}


def _score_on_files(
    tasks: dict[Path, PhotoTask], new: Release, items: list[Item], threads: int
) -> None:
    layout, target = new.contents.layout, list(tasks.values())[-1].target
    labelled = [item for item in items if target in item]
    known = zip(*(task.known(labelled, layout) for task in tasks.values()), strict=True)
    if not (kept := list(itertools.compress(labelled, map(all, known)))):
        raise UserError("no held-out photo has an answer that both can give.")
    data = Labelled(new.folder_of(kept), kept, layout)
    rows = [scored(load(path, threads), task, data) for path, task in tasks.items()]
    count = len(labelled) - len(kept)
    others = f", leaving out {count} whose answers one does not know" if count else ""
    print(f"On {len(kept)} held-out photos that neither trained on{others}:")
    print_records(rows)


def _score_on_caches(old: Release, new: Release, items: list[Item], threads: int) -> None:
    """Score each model on its own cached rows, for items in both val splits with the same targets."""
    theirs = {
        changes.content_of(item): item for item in old.contents.items if item["split"] == "val"
    }
    pairs = {
        content: (theirs[content]["id"], item["id"])
        for item in items
        if item["split"] == "val"
        and (content := changes.content_of(item)) in theirs
        and all(theirs[content].get(key) == item.get(key) for key in TARGETS)
    }
    if not pairs:
        raise UserError("no item is in the val split of both.")
    rows = []
    for release, ids in zip((old, new), zip(*pairs.values(), strict=True), strict=True):
        figures = release.validate(set(ids), threads).items()
        size = console.size(release.exports[0].stat().st_size)
        named = {"file": str(release.exports[0]), "size": size}
        rows.append(named | {name: f"{value:.4g}" for name, value in figures})
    print(f"On {len(pairs)} held-out items that neither trained on:")
    print_records(rows)
