"""Choosing a batch's photos. Each function returns them with the most worth labelling first."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trainmake.decoders import imagefile, loader
from trainmake.drawing.sheets import spread
from trainmake.tables import spreadsheet
from trainmake.tables.index import ENOUGH_TO_SCORE, Item, file_of
from trainmake.tables.rows import Array
from trainmake.targets.base import Target
from trainmake.tasks import to_label

_THUMBNAIL = imagefile.Preprocessing(fit="squash", size=16)


def listed_in(table: Path, items: Sequence[Item]) -> list[Item]:
    """Return the training photos that one of a model's tables lists, in its order. A tile stands for its photo."""
    known = {str(item["id"]): item for item in items if item["split"] == "train"}
    with table.open(newline="", encoding="utf-8") as file:
        rows = (
            row for row in csv.DictReader(file) if "label" not in row or float(row["score"]) > 0
        )
        ids = [spreadsheet.from_text(row["id"]) for row in rows]
    found = (known.get(id_) or known.get(id_.rpartition(":")[0]) for id_ in ids)
    return list({item["id"]: item for item in found if item}.values())


def _thumbnails(root: Path, items: Sequence[Item], threads: int) -> Array:
    outcomes = loader.decoded(root, ([item] for item in items), _THUMBNAIL, threads)
    squares = [each.values.get("images", np.zeros((16, 16, 3))) for (each,) in outcomes]
    return np.array(squares, np.float32).reshape(len(items), 16 * 16 * 3)


def by_variety(root: Path, items: Sequence[Item], target: type[Target], threads: int) -> list[Item]:
    """Rank the unlabelled training photos by their thumbnails, which needs no model."""
    train = [item for item in items if item["split"] == "train"]
    groups = ([item for item in train if target.has(item) == has] for has in (False, True))
    bare, known = ([each[n] for n in spread(len(each), to_label.COMPARED)] for each in groups)
    if not bare:
        return []
    features = (_thumbnails(root, each, threads) for each in (bare, known))
    return [bare[row] for row in to_label.ranked(np.ones(len(bare)), *features)]


def for_a_score(items: Sequence[Item], target: type[Target]) -> list[Item]:
    """Return evenly spread test photos, as many as a true score still lacks. No model has a say in them."""
    test = [item for item in items if item["split"] == "test"]
    bare = sorted(
        (i for i in test if not target.has(i)), key=lambda i: (file_of(i), i.get("row", 0))
    )
    lacking = max(ENOUGH_TO_SCORE - (len(test) - len(bare)), 0)
    return [bare[place] for place in spread(len(bare), lacking)]
