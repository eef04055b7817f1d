"""The index job: hash what changed, and list the dataset's items."""

import functools
import importlib
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import InputRecord, Meta
from trainmake.artifact.resolve import source_pin
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.config.datasets import Dataset
from trainmake.data import demo, listing
from trainmake.data.hashes import hash_files
from trainmake.data.index import Index, Source
from trainmake.data.listing import Listing
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import frozen_listing

_READERS = {"images": "folders", "coco": "coco", "dloc": "dloc", "frames": "frames"}


def reader(dataset: Dataset) -> Any:
    return importlib.import_module(f"trainmake.data.{_READERS[dataset.kind]}")


def root_of(dataset: Dataset) -> Path:
    return demo.ensure(dataset) if dataset.path is None else listing.user_path(dataset.path)


def run(worker: Worker, stage: Stage) -> Meta:
    name, key = stage.args["dataset"], stage.args["key"]
    dataset = worker.graph.config.datasets[name]
    root = root_of(dataset)
    found: Listing = (
        listing.scan_dataset(root, dataset)
        if dataset.path is None
        else worker.graph.plan.listing(key)
    )
    index: Index = reader(dataset).index(
        Source(key, root, found, functools.partial(hash_files, root, threads=worker.threads)),
        dataset,
    )
    content = value_hash([index.hashes, [item["id"] for item in index.items], index.ignored])
    data = InputRecord(path=dataset.path or str(root), fingerprint=content, files={"*": content})

    def write(entry: Entry) -> dict[str, Any]:
        files.write_lines(entry.folder / "items.jsonl", index.items)
        files.write_lines(
            entry.folder / "files.jsonl",
            ({"name": file, "sha256": digest} for file, digest in sorted(index.hashes.items())),
        )
        files.write_json(entry.folder / "layout.json", index.layout)
        return index.summary()

    meta = worker.produce(
        stage, Meta.begin(stage.kind, stage.version, stage.settings, {"data": data}), write
    )
    source_pin(stage).set(meta.fingerprint)
    if worker.publishes:
        frozen_listing(name, dataset).set(vars(found))
    console.say(describe(name, meta))
    for warning in index.warnings:
        console.warn(f"{name}: {warning}")
    return meta


def describe(name: str, meta: Meta) -> str:
    counts = meta.summary
    words = {
        "n_train": "train",
        "n_val": "val",
        "n_classes": "classes",
        "n_duplicates": "duplicates",
        "n_ignored": "other files ignored",
    }
    parts = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
    return f"{name}: {counts['n_items']} {'drawn demo ' * counts['demo']}items ({parts})"
