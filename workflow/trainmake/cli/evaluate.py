"""`trainmake evaluate`: classifiers' exports, in their real runtimes, on the same labelled files."""

import tempfile
from argparse import Namespace
from pathlib import Path

from trainmake.artifact.store import Results
from trainmake.cli.options import graph_of
from trainmake.cli.predict import Loaded, load
from trainmake.cli.scoring import Labelled, scored
from trainmake.cli.tables import print_records
from trainmake.config import editions, layers
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.names import folded
from trainmake.errors import UserError, nearest
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index
from trainmake.tables.index import Contents
from trainmake.userfiles import listing


def run(arguments: Namespace) -> None:
    exports = {path: _classifier(path, arguments.threads) for path in arguments.files}
    known = {folded(name) for _, about in exports.values() for name in about["classes"]}
    data = _data(arguments, known)
    rows = [scored(path, loaded, data) for path, loaded in exports.items()]
    print_records(rows)
    print("The ranges are 95% intervals.")


def _classifier(path: Path, threads: int) -> Loaded:
    loaded = load(path, threads)
    if "classes" not in loaded.about:
        raise UserError(f"{path} is no classifier, and only those can be evaluated.")
    if loaded.about["preprocessing"]["kind"] == "arrays":
        raise UserError(
            f"{path} takes features. Export it with `export: {{input: photo}}` to run it on files."
        )
    return loaded


def _data(arguments: Namespace, known: set[str]) -> Labelled:
    name = arguments.data
    graph = graph_of(arguments) if layers.MAIN.is_file() or arguments.configfile else None
    if graph and name in graph.config.datasets:
        index = graph.job(Index, name)
        if not isinstance(index.dataset, PictureDataset):
            raise UserError(f"--data: datasets.{name} has no pictures.")
        index.examine(Worker.of(graph.plan, arguments.threads, publishes=False))
        return _chosen(index, arguments.split)
    if not listing.user_path(name).is_dir():
        others = f" {nearest(name, graph.config.datasets)}" if graph else ""
        raise UserError(f"--data: '{name}' is no folder, and no dataset in the config.{others}")

    def shared_classes(contents: Contents) -> int:
        return sum(folded(each["name"]) in known for each in contents.layout["classes"])

    # In nested folders, the classes are at the level whose names the exports know.
    indexes = [_folder(name, level, arguments.threads) for level in ("first", "last")]
    return _chosen(max(indexes, key=lambda index: shared_classes(index.contents)), arguments.split)


def _folder(path: str, level: str, threads: int) -> Index:
    dataset = {"kind": "images", "path": path, "val_fraction": 0, "label_folder": level}
    config = validate({"edition": max(editions.EDITIONS), "datasets": {"data": dataset}})
    with tempfile.TemporaryDirectory() as scratch:
        graph = Graph(Plan(config, results=Results(Path(scratch))), KINDS)
        (index := graph.job(Index, "data")).examine(Worker.of(graph.plan, threads, publishes=False))
    return index


def _chosen(index: Index, split: str | None) -> Labelled:
    labelled = [item for item in index.contents.items if "label" in item]
    there = {item["split"] for item in labelled}
    split = split or next((each for each in ("test", "val") if each in there), "all")
    if not (items := [item for item in labelled if split in ("all", item["split"])]):
        raise UserError(f"--data: {index.root()} has no labelled photos in {split}.")
    print(f"{len(items)} labelled photos of {index.root()} ({split})\n")
    return Labelled(index.root(), items, index.contents.layout)
