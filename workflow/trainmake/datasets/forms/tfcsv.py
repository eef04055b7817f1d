"""TensorFlow's CSV of boxes: a row for each box, so a photo without one is absent. RetinaNet's has no header."""

from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet, class_name, recorded_size
from trainmake.datasets.manifest import table
from trainmake.datasets.manifest.header import plain
from trainmake.datasets.media import is_named_as_media
from trainmake.errors import UserError, examples

_APART = r'[" ]*[,;\t][" ]*'
SIGN = (
    r"(?i)\A(?:.*\n){0,5}(?=.*\bx_?min\b).*\by_?max\b"
    rf"|\A[^,;\t\n]+\.\w+({_APART}\d[\d.e+]*){{4}}{_APART}[^\W\d][^,;\t\n]*[,;]?(\n|\Z)"
)
_TITLES = {
    "file": ("filename", "image", "imageid", "imagename", "imagepath", "file", "path"),
    "class": ("class", "label", "classname", "labelname", "name", "category"),
    **{corner: (corner,) for corner in ("xmin", "ymin", "xmax", "ymax")},
    **{side: (side,) for side in ("width", "height")},
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    rows = table.read(data, file, lambda cell: is_named_as_media(cell) or plain(cell) == "xmin")
    columns = {role: place for place, role in enumerate(("file", *_CORNERS, "class"))}
    header = next((row for row in rows[:6] if "xmin" in map(plain, row.cells)), None)
    if header:
        titles = list(map(plain, header.cells))
        named = {role: [t for t in usual if t in titles] for role, usual in _TITLES.items()}
        columns = {role: titles.index(found[0]) for role, found in named.items() if found}
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
        for role in (role for role in ("file", *_CORNERS) if role not in columns):
            raise UserError(
                f"{file} has no column {_TITLES[role][0]}. It has {examples(header.cells, 10)}."
            )
    sheets: dict[str, Sheet] = {}
    for row in rows:
        cells = {role: row.text(place) for role, place in columns.items()}
        if cells["file"] not in sheets:
            size = recorded_size(cells.get("width"), cells.get("height"))
            sheets[cells["file"]] = Sheet(
                file, size=size, box_format=settings.box_format or "xyxy", photo=cells["file"]
            )
        written = [cells[corner] for corner in _CORNERS]
        if any(written):
            sheets[cells["file"]].add_box(
                class_name(cells.get("class", "object")), written, row.line
            )
    return AnnotationFile([sheet for name, sheet in sheets.items() if name], unlisted="empty")
