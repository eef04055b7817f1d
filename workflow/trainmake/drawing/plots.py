"""Small plots in one style."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trainmake import console
from trainmake.artifact import files
from trainmake.tables.rows import Array


@contextmanager
def plot(target: Path | BinaryIO, width: float = 5.0, height: float = 3.2) -> Iterator[Axes]:
    """Yield axes to draw on, and then write the figure to `target` as a PNG."""
    style: dict[str, object] = {"text.parse_math": False, "font.size": 9}
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=130, layout="constrained")
        axes = figure.subplots()
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        yield axes
        encoded = io.BytesIO()
        figure.savefig(encoded, format="png", metadata={"Software": None})
    if isinstance(target, Path):
        files.write(target, encoded.getvalue())
    else:
        target.write(encoded.getvalue())


def gallery(
    path: Path,
    pictures: Array,
    captions: Sequence[Sequence[str]],
    columns: int = 6,
    enlarged: float = 1,
) -> None:
    """Write a PNG of (N,H,W,3) pictures in a grid, each above its caption."""
    columns = min(columns, len(pictures))
    rows = math.ceil(len(pictures) / columns)
    with (
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(action="ignore"),
    ):
        height = 1.355 + 0.745 / enlarged  # in inches: a picture, and its caption
        figure = Figure((1.45 * columns, height * rows), dpi=100 * enlarged)
        for number, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
            left, top = (number % columns) / columns, 1 - (number // columns) / rows
            axes = figure.add_axes(
                (
                    left + 0.04 / columns,
                    top - 1.355 / height / rows,
                    0.92 / columns,
                    1.334 / height / rows,
                )
            )
            axes.imshow(picture)
            axes.set_axis_off()
            wrap = textwrap.TextWrapper(23, max_lines=2, placeholder="…").wrap
            lines = [part for line in caption for part in wrap(console.printable(line))]
            axes.text(
                0,
                -0.03,
                "\n".join(lines[:5]),
                transform=axes.transAxes,
                fontsize=7 / enlarged**0.5,
                va="top",
            )
        encoded = io.BytesIO()
        figure.savefig(encoded, format="png", metadata={"Software": None})
    files.write(path, encoded.getvalue())
