"""The page's pictures, each small enough that many models still make a file that can be sent."""

import base64
import io
import itertools
from collections.abc import Mapping, Sequence

from PIL import Image

from trainmake.drawing.plots import plot

_NAMED_CURVES = 6
_WIDEST = 2400


def embedded(png: bytes, most: int) -> str:
    """As a data URL of about `most` bytes or fewer. Only one that is too large loses any detail."""
    kind, data, picture = "png", png, None
    while 4 * len(data) > 3 * most and (picture is None or min(picture.size) > 100):
        if picture is None:
            picture = Image.open(io.BytesIO(png)).convert("RGB")
        else:
            picture = picture.resize((picture.width * 4 // 5, picture.height * 4 // 5))
        picture.thumbnail((_WIDEST, _WIDEST))
        picture.save(encoded := io.BytesIO(), "WEBP")
        kind, data = "webp", encoded.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def curves(histories: Mapping[str, Sequence[Mapping[str, float]]], key: str) -> bytes:
    """One figure against the step. The first few models are named, and the others are grey."""
    several = len(histories) > 1
    with plot(png := io.BytesIO(), *((6.5, 4.2) if several else (4.2, 2.7))) as axes:
        for number, (name, history) in enumerate(histories.items()):
            rows, named = [row for row in history if key in row], number < _NAMED_CURVES
            # Phases may measure at different sizes, so their lines are not joined.
            for phase, part in itertools.groupby(rows, lambda row: row["phase"]):
                steps, values = zip(*((row["step"], row[key]) for row in part), strict=True)
                line, colour = ".-" if len(steps) < 30 else "-", f"C{number}" if named else "0.8"
                label = name[-60:] if named and not phase else None
                axes.plot(steps, values, line, color=colour, zorder=2 + named, label=label)
        axes.set(xlabel="step", title=key)
        if several:
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(0, -0.2), fontsize=8)
    return png.getvalue()
