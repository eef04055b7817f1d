"""Captioned photos that show a model's mistakes: as one sheet, and one by one for the report."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from trainmake.artifact import files
from trainmake.decoders.photos import Photos, Record
from trainmake.tables.rows import Array

SHOWN = 24
"""The most photos on a sheet."""
MOST = 120
"""The most photos in a gallery."""
FOLDER = "gallery"
"""Beside `<name>.png`, this folder has `<name>.json` and the photos that it lists."""
_SIDE, _SHEET_SIDE = 448, 128


Overlay = Callable[[Array], Array]
"""Draws on an (H,W,3) photo."""


class Tile(NamedTuple):
    record: Record
    caption: Sequence[str]
    overlay: Overlay | None = None
    panels: Mapping[str, Overlay | None] = {}
    """Named views that the report shows in place of the overlay. The first stands for them all."""
    key: Sequence[tuple[str, Sequence[int]]] = ()
    """What each colour in the panels means."""
    group: str | None = None
    """A name by which the report can choose some of the photos."""


def varied(worst_first: Iterable[int], records: Sequence[Record], count: int) -> list[int]:
    """Return the first `count` rows, but take every scene's first before any scene's second."""
    seen, turns = Counter[object](), {}
    for row in worst_first:
        scene = records[row].get("scene", row)
        turns[row], seen[scene] = seen[scene], seen[scene] + 1
    chosen = set(sorted(turns, key=turns.__getitem__)[:count])
    return [row for row in turns if row in chosen]


def _drawn(image: Image.Image, overlay: Overlay | None) -> Image.Image:
    return Image.fromarray(overlay(np.asarray(image))) if overlay else image


def _saved(path: Path, image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80)
    files.write(path, encoded.getvalue())
    return path.name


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
    for number, (tile, pixels) in enumerate(zip(tiles, whole, strict=True)):
        image, stem = _fitted(Image.fromarray(pixels), _SIDE), f"{path.stem}-{number}"
        panels = {
            name: _saved(folder / f"{stem}{f'-{n}' * bool(n)}.jpg", _drawn(image, overlay))
            for n, (name, overlay) in enumerate((tile.panels or {"": tile.overlay}).items())
        }
        photo = {"file": f"{stem}.jpg", "id": tile.record["id"], "name": photos.name(tile.record)}
        key = [(name, "#{:02x}{:02x}{:02x}".format(*colour)) for name, colour in tile.key]
        more = {"panels": list(panels.items()), "key": key, "group": tile.group}
        listed.append(photo | {"caption": list(tile.caption)} | more)
        if number < SHOWN:
            square = ImageOps.pad(
                _fitted(_drawn(image, tile.overlay), _SIDE), (_SIDE, _SIDE), color="white"
            )
            squares.append(np.asarray(square if large else _fitted(square, _SHEET_SIDE)))
    about = {"total": total or len(tiles), "table": table, "photos": listed}
    files.write_json(folder / f"{path.stem}.json", about)
    captions = [(*tile.caption, _ending(photos.name(tile.record))) for tile in tiles[:SHOWN]]
    plots.gallery(path, np.stack(squares), captions, *((4, 2.8) if large else ()))


def _fitted(image: Image.Image, longest: int) -> Image.Image:
    width, height = (max(round(longest * side / max(image.size)), 1) for side in image.size)
    return image.resize((width, height))


def _ending(name: str) -> str:
    """Return as much of a photo's name as fits on one line of a caption."""
    return name if len(name) <= 23 else f"…{name[-22:]}"
