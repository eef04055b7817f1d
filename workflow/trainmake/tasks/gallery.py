"""Captioned photos that show a model's mistakes: as one sheet, and one by one for the report."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from trainmake.artifact import files
from trainmake.decoders.photos import Photos, Record
from trainmake.tables.rows import Array

SHOWN = 24
FOLDER = "gallery"
"""Beside `<name>.png`, this folder has `<name>.json` and the photos that it lists."""
_SIDE, _SHEET_SIDE = 448, 128


class Tile(NamedTuple):
    record: Record
    caption: Sequence[str]
    overlay: Callable[[Array], Array] | None = None
    """Draws on the (H,W,3) photo."""


def show(
    path: Path,
    photos: Photos,
    tiles: Sequence[Tile],
    *,
    total: int | None = None,
    table: str | None = None,
    large: bool = False,
) -> None:
    """Write the gallery, unless there are no tiles. They are the first of `total`, which `table` lists."""
    from trainmake.drawing import plots  # Matplotlib takes a second to load

    if not tiles:
        return
    folder, listed, squares = path.with_name(FOLDER), [], []
    whole = photos.whole([tile.record for tile in tiles], _SIDE)
    for number, ((record, caption, overlay), pixels) in enumerate(zip(tiles, whole, strict=True)):
        image = _fitted(Image.fromarray(pixels), _SIDE)
        image = Image.fromarray(overlay(np.asarray(image))) if overlay else image
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=80)
        name = f"{path.stem}-{number}.jpg"
        files.write(folder / name, encoded.getvalue())
        photo = {"id": record["id"], "name": photos.name(record)}
        listed.append({"file": name, **photo, "caption": list(caption)})
        square = ImageOps.pad(image, (_SIDE, _SIDE), color="white")
        squares.append(np.asarray(square if large else _fitted(square, _SHEET_SIDE)))
    about = {"total": total or len(tiles), "table": table, "photos": listed}
    files.write_json(folder / f"{path.stem}.json", about)
    captions = [(*tile.caption, _ending(photos.name(tile.record))) for tile in tiles]
    plots.gallery(path, np.stack(squares), captions, *((4, 2.8) if large else ()))


def _fitted(image: Image.Image, longest: int) -> Image.Image:
    width, height = (max(round(longest * side / max(image.size)), 1) for side in image.size)
    return image.resize((width, height))


def _ending(name: str) -> str:
    """Return as much of a photo's name as fits on one line of a caption."""
    return name if len(name) <= 23 else f"…{name[-22:]}"
