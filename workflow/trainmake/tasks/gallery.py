"""Sheets of captioned photos, which show a model's mistakes."""

from collections.abc import Sequence
from pathlib import Path

from trainmake.decoders import imagefile
from trainmake.decoders.photos import Photos, Record
from trainmake.tables.rows import Array

SHOWN = 24
_THUMBNAIL = imagefile.Preprocessing(fit="squash", size=128)


def show(
    path: Path,
    photos: Photos,
    records: Sequence[Record],
    captions: Sequence[Sequence[str]],
    heat: Array | None = None,
) -> None:
    """Write the sheet, unless there are no records. Each caption is a few lines. `heat` is (N,h,w) maps."""
    from trainmake.drawing import heatmaps, plots  # Matplotlib takes a second to load

    if records:
        pictures = photos.squares(records, _THUMBNAIL)
        plots.gallery(
            path, pictures if heat is None else heatmaps.laid_over(pictures, heat), captions
        )


def short_name(record: Record) -> str:
    """Return the end of a photo's id, as much as fits on one line of a caption."""
    return name if len(name := str(record["id"])) <= 23 else f"…{name[-22:]}"
