"""The report's pictures, kept small so that a report of many models is still easy to send."""

import base64
import io
import itertools
from collections.abc import Mapping, Sequence

from PIL import Image

from trainmake import console
from trainmake.drawing.plots import plot

_NAMED_CURVES = 6
_WIDEST = 2400


def embedded(encoded: bytes, most: int, kind: str = "png") -> str:
    """Encode a picture of this `kind` as a data URL of about `most` bytes or fewer, losing detail only if it is too large."""
    data, picture = encoded, None
    while 4 * len(data) > 3 * most and (picture is None or min(picture.size) > 100):
        if picture is None:
            picture = Image.open(io.BytesIO(encoded)).convert("RGB")
        else:
            picture = picture.resize((picture.width * 4 // 5, picture.height * 4 // 5))
        picture.thumbnail((_WIDEST, _WIDEST))
        smaller = io.BytesIO()
        picture.save(smaller, "WEBP")
        kind, data = "webp", smaller.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def curves(histories: Mapping[str, Sequence[Mapping[str, float]]], key: str) -> bytes:
    """Plot the metric `key` against the step as a PNG. The first few models are named, the rest grey."""
    several = len(histories) > 1
    png = io.BytesIO()
    with plot(png, *((6.5, 4.2) if several else (4.2, 2.7))) as axes:
        for number, (name, history) in enumerate(histories.items()):
            rows, named = [row for row in history if key in row], number < _NAMED_CURVES
            # Phases may measure at different sizes, so their lines are not joined.
            for phase, part in itertools.groupby(rows, lambda row: row["phase"]):
                steps, values = zip(*((row["step"], row[key]) for row in part), strict=True)
                line, colour = ".-" if len(steps) < 30 else "-", f"C{number}" if named else "0.8"
                label = name[-60:] if named and not phase else None
                axes.plot(steps, values, line, color=colour, zorder=2 + named, label=label)
        axes.set(xlabel="step", title=console.figure_name(key))
        if several:
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(0, -0.2), fontsize=8)
    return png.getvalue()
