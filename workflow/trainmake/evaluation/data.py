"""Finding the labelled photos that `evaluate` scores on, in a dataset of the config or in a bare folder."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

from trainmake.artifact.store import Results
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.tiling import whole_photos
from trainmake.errors import UserError, nearest
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learnt import Learnt, without_twins
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index
from trainmake.tasks.base import Labelled, PhotoTask
from trainmake.tasks.registry import TASKS, task_name
from trainmake.userfiles import listing


def find_index(name: str, graph: Graph | None, tasks: list[PhotoTask], threads: int) -> Index:
    """Return the examined index of the config's dataset, or else of the folder, with that name."""
    if graph and name in graph.config.datasets:
        index = graph.job(Index, name)
        if not isinstance(index.dataset, PictureDataset):
            raise UserError(f"--data: datasets.{name} has no pictures.")
        index.examine(Worker.of(graph.plan, threads, publishes=False))
        return index
    if not listing.user_path(name).is_dir():
        others = f" {nearest(name, graph.config.datasets)}" if graph else ""
        raise UserError(f"--data: '{name}' is no folder, and no dataset in the config.{others}")

    def known(index: Index) -> int:
        return sum(sum(task.known(index.contents.items, index.contents.layout)) for task in tasks)

    def labelled(index: Index) -> int:
        return sum(map(tasks[0].target.has, index.contents.items))

    # In nested folders, the classes are at the level whose names the exports know.
    levels = ("first", "last") if tasks[0].target.key == "label" else ("auto",)
    readings = [{"kind": "images", "label_folder": level} for level in levels]
    indexes, faults = [], []
    for reading in readings:
        try:
            indexes.append(_folder(name, reading, tasks[0], threads))
        except UserError as fault:
            faults.append(fault)
    if faults and not any(map(known, indexes)):
        raise faults[-1]
    return max(indexes, key=lambda index: (known(index), labelled(index)))


def _folder(path: str, reading: dict[str, Any], task: PhotoTask, threads: int) -> Index:
    dataset = {"path": path, "val_fraction": 0, **reading}
    config = validate({"datasets": {"data": dataset}})
    with tempfile.TemporaryDirectory() as scratch:
        graph = Graph(Plan(config, results=Results(Path(scratch))), KINDS)
        index = graph.job(Index, "data")
        index.wanted = list(TASKS[task_name(task.about)].targets)
        index.examine(Worker.of(graph.plan, threads, publishes=False))
    return index


def choose_photos(
    index: Index, split: str | None, task: PhotoTask, learnt: Learnt
) -> tuple[Labelled, str]:
    """Return the photos to score on, and a line that says which those are."""
    doubt = index.contents.doubt_about(task.target.key) if task.target.drawn_as else None
    if doubt:
        raise UserError(f"--data: {index.root()}: {doubt}")
    whole = whole_photos(index.contents.items, index.root())
    labelled = list(filter(task.may_score, whole))
    seen = {id(item) for item in itertools.compress(whole, learnt.among(whole))}
    there = {item["split"] for item in labelled if id(item) not in seen}
    split = split or next((each for each in ("test", "val") if each in there), "all")
    items = [item for item in labelled if split in ("all", item["split"])]
    if not items:
        where = f" in {split}" * (split != "all")
        raise UserError(
            f"--data: {index.root()} has no photos with a {task.noun}'s {task.target.key}{where}."
        )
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
    twins = set(map(id, itertools.compress(whole, learnt.twins_among(whole))))
    unlike = without_twins(items, lambda item: id(item) in twins)
    if unlike is None:
        aside += ". Nearly all have a near copy in training, so these are scenes already seen"
    elif len(unlike) < len(items):
        aside += f", without {len(items) - len(unlike)} near copies of training photos"
        items = unlike
    line = f"{len(items)} labelled photos of {index.root()} ({split}){aside}"
    return Labelled(index.root(), items, index.contents.layout), line
