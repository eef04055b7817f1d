"""`trainmake evaluate`: classifiers' exports, in their real runtimes, on the same labelled files."""

import tempfile
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.cli.options import graph_of
from trainmake.cli.predict import Loaded, load
from trainmake.cli.tables import print_table
from trainmake.config import editions, layers
from trainmake.data import decode, decoding, labels, listing
from trainmake.data.index import Contents, Item, labels_of
from trainmake.data.rows import Array, Table
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.names import folded
from trainmake.errors import UserError, examples, nearest
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.recipes import scores
from trainmake.recipes.classes import Classes
from trainmake.recipes.predicting import picture_input
from trainmake.stages.index import Index
from trainmake.stages.registry import KINDS


@dataclass(frozen=True)
class _Data:
    root: Path
    items: list[Item]
    layout: dict[str, Any]


def run(arguments: Namespace) -> None:
    exports = {path: _classifier(path, arguments.threads) for path in arguments.files}
    known = {folded(name) for _, about in exports.values() for name in about["classes"]}
    data = _data(arguments, known)
    rows = [_row(path, loaded, data) for path, loaded in exports.items()]
    header = list(dict.fromkeys(key for row in rows for key in row))
    print_table(header, [[row.get(key, "") for key in header] for row in rows])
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


def _data(arguments: Namespace, known: set[str]) -> _Data:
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


def _chosen(index: Index, split: str | None) -> _Data:
    labelled = [item for item in index.contents.items if "label" in item]
    there = {item["split"] for item in labelled}
    split = split or next((each for each in ("test", "val") if each in there), "all")
    if not (items := [item for item in labelled if split in ("all", item["split"])]):
        raise UserError(f"--data: {index.root()} has no labelled photos in {split}.")
    print(f"{len(items)} labelled photos of {index.root()} ({split})\n")
    return _Data(index.root(), items, index.contents.layout)


def _row(path: Path, loaded: Loaded, data: _Data) -> dict[str, str]:
    classes = Classes(loaded.about["classes"], loaded.about["activation"] == "sigmoid")
    if classes.multilabel != data.layout["multilabel"]:
        raise UserError(
            f"of {path} and the data, one has several labels a photo and the other only one."
        )
    places = {folded(name): n for n, name in enumerate(classes.names)} | {
        name: n for n, name in enumerate(classes.names)
    }
    names = {each["id"]: each["name"] for each in data.layout["classes"]}
    numbers = {id_: places.get(name, places.get(folded(name))) for id_, name in names.items()}
    used = {id_ for item in data.items for id_ in labels_of(item)}
    if unknown := sorted(names[id_] for id_ in used if numbers[id_] is None):
        if len(unknown) == len(used):
            raise UserError(
                f"{path} knows none of the data's classes ({examples(unknown)}). It has {examples(classes.names)}."
            )
        console.warn(
            f"{path} does not know {len(unknown)} of the classes, which are left out: {examples(unknown)}"
        )
    records = [
        {"label": [n for id_ in labels_of(item) if (n := numbers[id_]) is not None]}
        for item in data.items
    ]
    kept = [place for place, record in enumerate(records) if record["label"] or classes.multilabel]
    found, seconds = _logits(loaded, data.root, [data.items[place] for place in kept], path.name)
    table = Table(
        [records[place] for place, row in zip(kept, found, strict=True) if row is not None], {}
    )
    if not table:
        raise UserError(f"--data: none of the photos in {data.root} could be read.")
    layout = {
        "classes": [{"id": n} for n in range(len(classes.names))],
        "multilabel": classes.multilabel,
    }
    label = labels.with_labels(table, layout).take(np.arange(len(table)))["label"]
    figures = scores.figures(
        classes, label, np.concatenate([row for row in found if row is not None])
    )
    return {
        "file": str(path),
        "size": console.size(path.stat().st_size),
        "photos": str(len(table)),
        **{
            name.replace("_", " "): "{:.3f} ({:.3f} to {:.3f})".format(
                value, *figures[f"{name}_interval"]
            )
            for name, value in figures.items()
            if not name.endswith("_interval")
        },
        "a photo takes": f"{1000 * seconds / len(table):.1f} ms",
    }


def _logits(
    loaded: Loaded, root: Path, items: list[Item], title: str
) -> tuple[list[Array | None], float]:
    """Each item's (1,classes) logits, or None if it cannot be read, and the runtime's seconds."""
    how, (name,) = loaded.about["preprocessing"], loaded.about["input_shapes"]
    found: list[Array | None] = []
    seconds = 0.0
    at_least = decode.least_side(decode.Preprocessing.of(how)) if how["kind"] == "image" else None
    with console.Progress(title, len(items), "photos") as progress:
        for item, picture in zip(
            items, decoding.pictures(root, items, at_least, how["background"]), strict=True
        ):
            progress.advance()
            if isinstance(picture, Exception):
                console.warn(f"{item['id']} is skipped: {picture}")
                found.append(None)
                continue
            inputs, start = {name: picture_input(picture, loaded.about)[None]}, time.perf_counter()
            found.append(loaded.run(inputs))
            seconds += time.perf_counter() - start
    return found, seconds
