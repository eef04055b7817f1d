"""Small plots in one style."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trainmake.artifact import files


@contextmanager
def plot(target: Path | BinaryIO, width: float = 5.0, height: float = 3.2) -> Iterator[Axes]:
    """Yield axes, and then write them as a PNG."""
    style = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=130, layout="constrained")
        axes = figure.subplots()
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        yield axes
        figure.savefig(encoded := io.BytesIO(), format="png", metadata={"Software": None})
    if isinstance(target, Path):
        files.write(target, encoded.getvalue())
    else:
        target.write(encoded.getvalue())
