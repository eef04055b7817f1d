"""Reports of pass and fail: each photo's decision, the scores' spread, and the photos that were judged wrongly."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from trainmake.decoders.photos import Photos, Record
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.gallery import Tile, show
from trainmake.tasks.inspection.scores import Inspected

Overlay = Callable[[Array], Array]
TABLE = "decisions.csv"
SHOWN = 12
CAPTIONS = {
    "scores": "The held-out photos' scores. Those to the right of the line are rejected.",
    "missed_defects": "Defective photos that passed, the lowest score first. Each is shown plain, and then as the model saw it.",
    "false_alarms": "Good photos that were rejected, the highest score first. Each is shown plain, and then as the model saw it.",
}


def _beside_plain(overlay: Overlay, pixels: Array) -> Array:
    return np.concatenate([pixels, overlay(pixels)], int(len(pixels) >= pixels.shape[1]))


def tile(record: Record, score: float, overlay: Overlay) -> Tile:
    return Tile(record, [f"score {score:.3g}"], partial(_beside_plain, overlay))


def write(
    held_out: Mapping[str, Inspected],
    threshold: float,
    overlay_of: Callable[[str, int], Overlay],
    photos: Photos,
    folder: Path,
) -> None:
    """`overlay_of` takes a split and a row of it."""
    places = [(split, row) for split, each in held_out.items() for row in range(len(each.records))]
    records = [held_out[split].records[row] for split, row in places]
    is_defective, scores, is_rejected = (
        np.concatenate([each[field] for each in held_out.values()]) for field in (1, 2, 3)
    )
    # As an inspector ranks them: the missed defects, the false alarms, and then the nearest calls.
    is_wrong, margins = is_defective != is_rejected, np.abs(scores - threshold)
    order = np.lexsort(
        [np.where(is_wrong, -margins, margins), ~(is_wrong & is_defective), ~is_wrong]
    )
    rows = (
        [
            *(records[n]["id"], places[n][0], records[n].get("group")),
            "defective" if is_defective[n] else "good",
            "fail" if is_rejected[n] else "pass",
            *(round(float(scores[n]), 4), photos.name(records[n])),
        ]
        for n in order
    )
    spreadsheet.write(
        folder / TABLE, ["id", "split", "group", "is", "decision", "score", "photo"], rows
    )
    for name, kind in (("missed_defects", is_defective), ("false_alarms", ~is_defective)):
        wrong = order[(is_wrong & kind)[order]]
        tiles = [tile(records[n], scores[n], overlay_of(*places[n])) for n in wrong[:SHOWN]]
        show(folder / f"{name}.png", photos, tiles, total=len(wrong), table=TABLE, large=True)
    _plot(is_defective, scores, threshold, folder / "scores.png")


def _plot(is_defective: Array, scores: Array, threshold: float, path: Path) -> None:
    from trainmake.drawing.plots import plot  # Matplotlib takes a second to load

    edges = np.histogram_bin_edges(np.append(scores, threshold), 40).tolist()
    with plot(path) as axes:
        for label, kind, colour in (
            ("good", ~is_defective, "C0"),
            ("defective", is_defective, "C3"),
        ):
            if kind.any():
                axes.hist(scores[kind], edges, color=colour, alpha=0.6, label=label)
        axes.axvline(threshold, color="black", linestyle="--")
        axes.set(xlabel="score", ylabel="photos")
        axes.legend(frameon=False)
