"""Reports of a detector's results: every box, each class's figures, and the worst photos."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.decoders.photos import Photos, Record
from trainmake.drawing import sheets
from trainmake.drawing.boxes import GREEN, RED, Mark, class_marks, drawn
from trainmake.tables import spreadsheet
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.rows import Array
from trainmake.tasks.base import Scored
from trainmake.tasks.detection import matching, scores
from trainmake.tasks.gallery import Tile, show, varied

SHOWN = 12
CORNER_NAMES = ("left", "top", "right", "bottom")


def in_pixels(row: Array, longest: int) -> list[float]:
    return [round(each * longest, 1) for each in row[CORNERS].tolist()]


def write_predictions(
    names: Sequence[str],
    held_out: Mapping[str, Scored],
    threshold: float,
    photos: Photos,
    folder: Path,
) -> None:
    """Write a row for each right, false and missed box."""
    rows = []
    for split, (records, truth, outputs) in held_out.items():
        verdicts = matching.verdicts(truth, outputs, threshold)
        for record, verdict in zip(records, verdicts, strict=True):
            for kind, found in verdict._asdict().items():
                for box in found:
                    score = "" if kind == "missed" else round(float(box[SCORE]), 4)
                    corners = in_pixels(box, max(record["size"]))
                    about = kind, names[int(box[CLASS])], score, *corners
                    rows.append([record["id"], split, *about, photos.name(record)])
    header = ["id", "split", "verdict", "class", "score", *CORNER_NAMES, "photo"]
    spreadsheet.write(folder / "predictions.csv", header, rows)


def each_class(
    names: Sequence[str], val: Scored, threshold: float, folder: Path
) -> list[dict[str, Any]]:
    precision = scores.AveragePrecision(val.truth, val.outputs).by_class
    counts, rows = scores.BoxCounts.of(val.truth, val.outputs, len(names), threshold), []
    for number, name in enumerate(names):
        wanted, found = (
            int((counts.right + each)[:, number].sum()) for each in (counts.missed, counts.false)
        )
        figures = counts.figures(slice(None), number)
        rows.append(
            {
                "class": name,
                "n_val": wanted,
                "n_found": found,
                "ap": float(precision[number].mean()) if wanted else None,
                "ap50": float(precision[number][0]) if wanted else None,
                "precision": figures["precision"] if found else None,
                "recall": figures["recall"] if wanted else None,
                "count_error": figures["count_error"],
            }
        )
    spreadsheet.write_records(folder / "classes.csv", rows)
    return rows


def tile(record: Record, caption: str, marks: list[Mark]) -> Tile:
    return Tile(record, [caption], lambda pixels: drawn(pixels, marks))


def draw_mistakes(
    names: Sequence[str], val: Scored, threshold: float, photos: Photos, folder: Path
) -> None:
    verdicts = matching.verdicts(val.truth, val.outputs, threshold)
    for kind in ("missed", "false"):
        counts, tiles = np.array([len(getattr(each, kind)) for each in verdicts]), []
        total = int(np.count_nonzero(counts))
        for row in varied(np.argsort(-counts, kind="stable")[:total].tolist(), val.records, SHOWN):
            wrong, right = getattr(verdicts[row], kind), verdicts[row].right
            marks = [
                m._replace(colour=RED) for m in class_marks(names, wrong, scored=kind == "false")
            ]
            marks += [Mark(box[CORNERS], GREEN) for box in right]
            tiles.append(tile(val.records[row], f"{len(wrong)} {kind}, {len(right)} right", marks))
        show(
            folder / f"{kind}.png", photos, tiles, total=total, table="predictions.csv", large=True
        )


def preview(names: Sequence[str], pictures: Array, scored: Scored, threshold: float) -> Array:
    found = (matching.found_in(scored.outputs, row, threshold) for row in range(len(pictures)))
    marks = (class_marks(names, rows, scored=True) for rows in found)
    return sheets.grid(np.stack(list(map(drawn, pictures, marks))), 4)
