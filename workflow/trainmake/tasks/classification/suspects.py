"""Training photos that deserve a second look: likely wrong labels, and near copies of held-out photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.decoders.photos import Photos, Record
from trainmake.errors import examples
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.checked import Checked
from trainmake.tasks.classification.review import ReviewedPhoto
from trainmake.tasks.gallery import SHOWN, Tile, show

_ALIKE = 0.95
"""Two photos are near copies if their centred features have at least this cosine similarity."""
_SIMILARITIES = 1 << 24


def near_copies(train: Array, held_out: Array) -> list[tuple[float, int, int]]:
    """Return (similarity, training row, held-out row) for each held-out near copy, most similar first."""
    centre = train.mean(0)
    ours, theirs = (
        (rows - centre) / np.linalg.norm(rows - centre, axis=1, keepdims=True).clip(1e-9)
        for rows in (train, held_out)
    )
    found, step = [], max(_SIMILARITIES // len(train), 1)
    for start in range(0, len(theirs), step):
        for place, row in enumerate(theirs[start : start + step] @ ours.T, start):
            nearest = int(row.argmax())
            if row[nearest] >= _ALIKE:
                found.append((round(float(row[nearest]), 4), nearest, place))
    return sorted(found, reverse=True)


def write(
    found: Sequence[ReviewedPhoto],
    copies: Sequence[tuple[float, int, int]],
    held_out: Sequence[Record],
    checked: Checked,
    photos: Photos,
    folder: Path,
) -> dict[str, Any]:
    """Write suspects.csv and its sheets, and return what to add to the summary.

    `found` has each training photo's out-of-fold answer, from a probe that was not fitted to the photo.
    """
    resembles = {row: held_out[place]["id"] for _, row, place in reversed(copies)}
    open_rows = [n for n, a in enumerate(found) if not checked.has(a.record["id"], a.label)]
    order = sorted(open_rows, key=lambda row: -found[row].doubt)
    ranked = ((found[n], resembles.get(n)) for n in order)
    lines = ([a.record["id"], a.label, a.predicted, a.doubt, twin] for a, twin in ranked)
    header = ["id", "label", "suggested", "score", "near_duplicate"]
    spreadsheet.write(folder / "suspects.csv", header, lines)
    wrong = [found[row] for row in order if found[row].doubt > 0]
    tiles = [
        Tile(a.record, (f"labelled {a.label}", f"looks like {a.predicted}")) for a in wrong[:SHOWN]
    ]
    show(folder / "suspects.png", photos, tiles, total=len(wrong), table="suspects.csv")
    pairs = [(found[row].record, held_out[place]) for _, row, place in copies]
    tiles = [Tile(record, [record["split"]]) for pair in pairs[: SHOWN // 2] for record in pair]
    show(folder / "near_duplicates.png", photos, tiles, total=2 * len(pairs), table="suspects.csv")
    warning = (
        f"{len(pairs)} held-out photos are near copies of training photos, which flatters the results: "
        f"{examples(held['id'] for _, held in pairs)}. If they show the same things, give them a group."
    )
    warnings = [warning] if pairs else []
    return {"n_suspects": len(wrong), "n_near_duplicates": len(pairs), "warnings": warnings}
