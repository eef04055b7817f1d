"""Synthetic demo data in each kind's real format, for a dataset whose `path` is null."""

import shutil
from pathlib import Path

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Results
from trainmake.datasets.base import Dataset

VERSION = 1


def folder(dataset: Dataset, results: Results) -> Path:
    key = value_hash([VERSION, dataset.only("demo_items", *dataset.file_keys)])[:8]
    return results.root / "demo" / f"{dataset.demo_name()}-{key}"


def ensure(dataset: Dataset, results: Results) -> Path:
    """Return the demo data's folder, first creating it atomically if it is missing."""
    root = folder(dataset, results)
    with results.store.lock(f"demo-{root.name}", "the demo data"):
        if not root.exists():
            console.say(f"no `path` is set, so drawing demo {dataset.demo_name()} data in {root}")
            partial = root.with_name(f".{root.name}")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            dataset.draw_demo(partial)
            for path in partial.rglob("*"):
                files.sync(path)
            files.rename(partial, root)
    return root
