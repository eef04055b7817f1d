"""Reports of a segmenter's results: each photo's and each class's figures, and the worst photos."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.decoders.photos import Photos
from trainmake.drawing.masks import marked, overlaid, palette, tinted
from trainmake.tables import spreadsheet
from trainmake.tables.masks import IGNORED, Mask
from trainmake.tables.rows import Array
from trainmake.tasks.base import Scored
from trainmake.tasks.gallery import Overlay, Tile, show, varied
from trainmake.tasks.segmentation.scores import PixelCounts, side_by_side

_SHOWN = 12


def write_predictions(
    names: Sequence[str],
    held_out: Mapping[str, Scored],
    counts: Mapping[str, PixelCounts],
    photos: Photos,
    folder: Path,
) -> None:
    rows = []
    for split, each in counts.items():
        wrong, missed, false = each.wrong_shares(), each.true - each.right, each.found - each.right
        mious = each.photo_mious()
        for row, record in enumerate(held_out[split].records):
            worst = (names[of[row].argmax()] * bool(wrong[row]) for of in (missed, false))
            figures = round(float(wrong[row]), 4), round(float(mious[row]), 4)
            rows.append([record["id"], split, *figures, *worst, photos.name(record)])
    header = ["id", "split", "wrong_share", "miou", "most_missed", "most_false", "photo"]
    spreadsheet.write(folder / "predictions.csv", header, rows)


def each_class(
    names: Sequence[str], counts: PixelCounts, baseline: PixelCounts, folder: Path
) -> list[dict[str, Any]]:
    (right, true, found), ious, rival = (
        (each.sum(0) for each in counts),
        counts.ious(),
        baseline.ious(),
    )
    rows = [
        {
            "class": name,
            "n_val": int(np.count_nonzero(counts.true[:, n])),
            "pixel_share": float(true[n] / max(true.sum(), 1)),
            "iou": float(ious[n]) if true[n] else None,
            "baseline_iou": float(rival[n]) if true[n] else None,
            "precision": float(right[n] / found[n]) if found[n] else None,
            "recall": float(right[n] / true[n]) if true[n] else None,
        }
        for n, name in enumerate(names)
    ]
    spreadsheet.write_records(folder / "classes.csv", rows)
    return rows


def _both(names: Sequence[str], truth: Mask, found: Mask, pixels: Array) -> Array:
    """Draw the true mask, and the model's to its right or below it."""
    drawn = [overlaid(pixels, each, names) for each in side_by_side(truth, found)]
    return np.concatenate(drawn, int(truth.height > truth.width))


def _difference(truth: Mask, found: Mask, pixels: Array) -> Array:
    wanted, given = side_by_side(truth, found)
    return marked(pixels, (wanted != given) & (wanted != IGNORED))


def _tile(names: Sequence[str], val: Scored, row: int, caption: Sequence[str]) -> Tile:
    truth, found = val.truth[row], val.outputs["mask"][row]
    panels: dict[str, Overlay | None] = {
        "Where it is wrong, in red": partial(_difference, truth, found),
        "The photo": None,
        "The true mask": lambda pixels: tinted(pixels, truth.pixels(), names),
        "The model's mask": lambda pixels: tinted(pixels, found.pixels(), names),
    }
    colours, present = palette(names), np.union1d(truth.pixels(), found.pixels())
    key = [
        (names[n] if n < len(names) else "ignored", colours[n].tolist())
        for n in present
        if colours[n].any()
    ]
    return Tile(val.records[row], caption, partial(_both, names, truth, found), panels, key)


def draw_worst(
    names: Sequence[str], val: Scored, counts: PixelCounts, photos: Photos, folder: Path
) -> None:
    wrong, mious = counts.wrong_shares(), counts.photo_mious()
    flawed = [row for row in np.argsort(mious, kind="stable").tolist() if wrong[row]]
    tiles = [
        _tile(names, val, row, [f"mIoU {mious[row]:.2f}", f"{wrong[row]:.1%} wrong"])
        for row in varied(flawed, val.records, _SHOWN)
    ]
    show(
        folder / "worst.png", photos, tiles, total=len(flawed), table="predictions.csv", large=True
    )
