"""A classifier's export, in its real runtime, on labelled files."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.cli.predict import Loaded
from trainmake.datasets.names import folded
from trainmake.decoders import imagefile, loader
from trainmake.errors import UserError, examples
from trainmake.recipes import scores
from trainmake.recipes.classes import Classes
from trainmake.recipes.predicting import picture_input
from trainmake.tables import targets
from trainmake.tables.index import Item, labels_of
from trainmake.tables.rows import Array, Table


@dataclass(frozen=True)
class Labelled:
    root: Path
    items: list[Item]
    layout: dict[str, Any]


def scored(path: Path, loaded: Loaded, data: Labelled) -> dict[str, str]:
    """Its row of a table: its size, its scores with their intervals, and its speed."""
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
    label = targets.with_labels(table, layout).take(np.arange(len(table)))["label"]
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
    at_least = (
        imagefile.least_side(imagefile.Preprocessing.of(how)) if how["kind"] == "image" else None
    )
    with console.Progress(title, len(items), "photos") as progress:
        for item, picture in zip(
            items, loader.pictures(root, items, at_least, how["background"]), strict=True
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
