"""Drawn data in each kind's real format, for a dataset whose `path` is null."""

import importlib
import shutil
from pathlib import Path

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.stage import RESULTS
from trainmake.artifact.store import LOCKS
from trainmake.config.datasets import Dataset

VERSION = 1
_MODULES = {"images": "photos", "coco": "objects", "dloc": "wifi", "frames": "screens"}


def folder(dataset: Dataset) -> Path:
    key = value_hash([VERSION, dataset.only("demo_items", "train", "val")])[:8]
    return RESULTS / "demo" / f"{dataset.kind}-{key}"


def ensure(dataset: Dataset) -> Path:
    """The demo folder, which is drawn whole or not at all."""
    root = folder(dataset)
    with locks.hold(LOCKS / f"demo-{root.name}", "the demo data"):
        if not root.exists():
            console.say(f"no `path` is set, so drawing demo {dataset.kind} data in {root}")
            partial = root.with_name(f".{root.name}")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            importlib.import_module(f"{__name__}.{_MODULES[dataset.kind]}").draw(partial, dataset)
            for path in partial.rglob("*"):
                files.sync(path)
            files.rename(partial, root)
    return root
