"""`trainmake evaluate`: score exports in their real runtimes on the same labelled files."""

import itertools
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.cli.options import graph_of
from trainmake.cli.result import Result
from trainmake.cli.scoring import evaluated, photo_task
from trainmake.cli.tables import print_records
from trainmake.config import editions, layers
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.recognising import kind_of
from trainmake.errors import UserError, nearest
from trainmake.export.loading import Exported, load
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index
from trainmake.tables.learnt import Learnt
from trainmake.tasks.base import Labelled, PhotoTask
from trainmake.tasks.registry import task_of
from trainmake.userfiles import listing


def run(arguments: Namespace) -> Result:
    exports = [load(path, arguments.threads) for path in arguments.files]
    tasks = list(map(_task, exports))
    if len({task.target for task in tasks}) > 1:
        raise UserError("those files answer different questions. Evaluate each kind by itself.")
    learning, learnt = Learning(Results().store), Learnt()
    for exported in exports:
        learnt |= (own := learning.of_export(exported.path, exported.about.get("fingerprint")))
        if caution := own.caution():
            console.warn(f"{exported.path}: {caution}")
    data = _chosen(_index(arguments, tasks), arguments.split, tasks[0], learnt)
    found = [evaluated(*each, data) for each in zip(exports, tasks, strict=True)]
    print_records([each.row() for each in found])
    print("The ranges are 95% intervals.")
    splits = sorted({item["split"] for item in data.items})
    return Result(
        {"data": str(data.root), "splits": splits, "files": [each.facts for each in found]}
    )


def _task(exported: Exported) -> PhotoTask:
    if task := photo_task(exported.about):
        return task
    if isinstance(task_of(exported.about), PhotoTask):
        raise UserError(
            f"{exported.path} takes features. Export it with `export: {{input: photo}}` to run it on files."
        )
    raise UserError(
        f"{exported.path} answers no question about a photo, so it cannot be evaluated."
    )


def _index(arguments: Namespace, tasks: list[PhotoTask]) -> Index:
    name = arguments.data
    graph = graph_of(arguments) if layers.MAIN.is_file() or arguments.configfile else None
    if graph and name in graph.config.datasets:
        index = graph.job(Index, name)
        if not isinstance(index.dataset, PictureDataset):
            raise UserError(f"--data: datasets.{name} has no pictures.")
        index.examine(Worker.of(graph.plan, arguments.threads, publishes=False))
        return index
    if not listing.user_path(name).is_dir():
        others = f" {nearest(name, graph.config.datasets)}" if graph else ""
        raise UserError(f"--data: '{name}' is no folder, and no dataset in the config.{others}")

    def known(index: Index) -> int:
        return sum(sum(task.known(index.contents.items, index.contents.layout)) for task in tasks)

    def labelled(index: Index) -> int:
        return sum(tasks[0].target in item for item in index.contents.items)

    # In nested folders, the classes are at the level whose names the exports know.
    readings = [{"kind": "images", "label_folder": level} for level in ("first", "last")]
    if (kind := kind_of(listing.user_path(name))) != "images":
        readings.append({"kind": kind})
    indexes, faults = [], []
    for reading in readings:
        try:
            indexes.append(_folder(name, reading | tasks[0].dataset_settings(), arguments.threads))
        except UserError as fault:
            faults.append(fault)
    if faults and not any(map(known, indexes)):
        raise faults[-1]
    return max(indexes, key=lambda index: (known(index), labelled(index)))


def _folder(path: str, reading: dict[str, Any], threads: int) -> Index:
    dataset = {"path": path, "val_fraction": 0, **reading}
    config = validate({"edition": max(editions.EDITIONS), "datasets": {"data": dataset}})
    with tempfile.TemporaryDirectory() as scratch:
        graph = Graph(Plan(config, results=Results(Path(scratch))), KINDS)
        (index := graph.job(Index, "data")).examine(Worker.of(graph.plan, threads, publishes=False))
    return index


def _chosen(index: Index, split: str | None, task: PhotoTask, learnt: Learnt) -> Labelled:
    labelled = [item for item in index.contents.items if task.target in item]
    there = {item["split"] for item in labelled}
    split = split or next((each for each in ("test", "val") if each in there), "all")
    if not (items := [item for item in labelled if split in ("all", item["split"])]):
        where = f" in {split}" * (split != "all")
        raise UserError(
            f"--data: {index.root()} has no photos with a {task.noun}'s {task.target}{where}."
        )
    whole = index.contents.items
    seen = {id(item) for item in itertools.compress(whole, learnt.among(whole))}
    fresh = [item for item in items if id(item) not in seen]
    if split == "train":
        aside = (
            f". {len(items) - len(fresh)} of them were trained on, so these are no held-out scores"
        )
    elif fresh:
        aside = f", leaving out {len(items) - len(fresh)} that were trained on, themselves or through their groups"
    else:
        raise UserError(
            f"--data: all {len(items)} photos in {split} were trained on, themselves or through their groups. Give other photos."
        )
    aside, items = aside * (len(fresh) < len(items)), items if split == "train" else fresh
    line = f"{len(items)} labelled photos of {index.root()} ({split}){aside}"
    print(console.printable(line), end="\n\n")
    return Labelled(index.root(), items, index.contents.layout)
