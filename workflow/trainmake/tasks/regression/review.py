"""Reports of a regressor's errors: every prediction, each value's scores, and the worst photos."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.decoders.photos import Photos
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.base import Scored
from trainmake.tasks.gallery import SHOWN, Tile, show
from trainmake.tasks.regression.scores import mean_errors

_PLOTTED_VALUES = 6


def format_value(name: str, value: float, spread: float) -> str:
    """Format a name and a value, rounding the value to about a thousandth of its spread."""
    return f"{name} {value:z.{max(2 - math.floor(math.log10(spread)), 0)}f}"


def write_predictions(names: Sequence[str], held_out: Mapping[str, Scored], folder: Path) -> None:
    header = ["id", "split", *(title for name in names for title in (name, f"predicted {name}"))]
    rows = (
        [
            record["id"],
            split,
            *(n for pair in zip(record["values"], row, strict=True) for n in pair),
        ]
        for split, (records, _, outputs) in held_out.items()
        for record, row in zip(records, outputs["values"], strict=True)
    )
    spreadsheet.write(folder / "predictions.csv", header, rows)


def each_value(names: Sequence[str], median: Array, val: Scored) -> list[dict[str, Any]]:
    truth, found = val.truth, val.outputs["values"]
    figures = {
        "mae": mean_errors(truth, found),
        "mae_of_the_median": mean_errors(truth, median),
        "rmse": mean_errors(truth, found, 2) ** 0.5,
    }
    return [
        {"value": name, "n_val": int(count)}
        | {key: float(each[place]) if count else None for key, each in figures.items()}
        for place, (name, count) in enumerate(zip(names, np.isfinite(truth).sum(0), strict=True))
    ]


def draw(names: Sequence[str], spread: Array, val: Scored, photos: Photos, folder: Path) -> None:
    """Write mistakes.png and scatter.png. Each photo's caption gives the value with the largest error."""
    from trainmake.drawing.plots import plot  # Matplotlib takes a second to load

    truth, found = val.truth, val.outputs["values"]
    errors = np.nan_to_num(np.abs(found - truth) / spread, nan=-1)
    worst = [
        (row, errors[row].argmax()) for row in np.argsort(-errors.max(1), kind="stable")[:SHOWN]
    ]
    tiles = [
        Tile(
            val.records[row],
            (
                format_value(f"{names[n]} is", truth[row, n], spread[n]),
                format_value("said", found[row, n], spread[n]),
            ),
        )
        for row, n in worst
    ]
    show(folder / "mistakes.png", photos, tiles, total=len(truth), table="predictions.csv")
    # Several values share the axes, so each is centred and divided by its spread.
    scale, unit = (spread, ", in spreads") if len(names) > 1 else (np.ones(1), f" {names[0]}")
    centre = np.nanmedian(truth, 0) * (len(names) > 1)
    with plot(folder / "scatter.png", 4.2, 4.0) as axes:
        for n, name in enumerate(names[:_PLOTTED_VALUES]):
            x, y = ((each[:, n] - centre[n]) / scale[n] for each in (truth, found))
            axes.scatter(x, y, s=8, alpha=0.4, label=console.printable(name))
        axes.axline((np.nanmin(x), np.nanmin(x)), slope=1, color="k", linewidth=0.8)
        axes.set(
            xlabel=console.printable(f"true{unit}"), ylabel=console.printable(f"predicted{unit}")
        )
        if len(names) > 1:
            axes.legend(frameon=False)
