"""One Pascal VOC annotation file."""

from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from bs4.dammit import EncodingDetector
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from trainmake.datasets.boxes.sheet import (
    Corners,
    Sheet,
    extent,
    numbers,
    recorded_size,
    refuse_too_many,
)
from trainmake.datasets.files import as_text
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing

MOST_BYTES = 20_000_000


class _Builder(TreeBuilder):
    """Builds the tree, and notes the line on which each object starts."""

    def __init__(self, file: str, skipped: int) -> None:
        """`skipped` is the number of blank lines before the text that it is fed."""
        super().__init__()
        self._file, self._skipped = file, skipped
        self.lines: dict[Element, int] = {}
        self.reader: Any = DefusedXMLParser(target=self)

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        element = super().start(tag, attributes)
        if tag == "object":
            self.lines[element] = self._skipped + self.reader.parser.CurrentLineNumber
            refuse_too_many(len(self.lines), self._file)
        return element


def parse(data: bytes, file: str) -> Sheet | None:
    """Return the file's sheet, or None if it is empty or another kind of XML."""
    text = as_text(data, EncodingDetector.find_declared_encoding(data))
    content = text.lstrip()
    if not content:
        return None
    builder = _Builder(file, skipped=text[: -len(content)].count("\n"))
    try:
        builder.reader.feed(content)
        root = builder.reader.close()
    except DefusedXmlException:
        raise UserError(f"{file} declares XML entities, which are not read. Remove them.") from None
    except ParseError as fault:
        raise UserError(f"{file} is not valid XML: {fault}.") from None
    if root.tag != "annotation":
        return None
    sheet = Sheet(
        file, size=recorded_size(root.findtext("size/width"), root.findtext("size/height"))
    )
    sheet.photo = root.findtext("filename") or ""
    parts = {part for thing in builder.lines for part in thing.findall(".//object")}
    for thing, line in (each for each in builder.lines.items() if each[0] not in parts):
        is_difficult = (thing.findtext("difficult") or "").strip().lower() in ("1", "true", "yes")
        standing = Standing.DIFFICULT if is_difficult else Standing.ORDINARY
        sheet.add((thing.findtext("name") or "").strip(), _corners(thing), line, standing)
        for _ in thing.findall("bndbox")[1:]:
            sheet.reject(line, "it is a second box of one object")
    return sheet


def _corners(thing: Element) -> Corners | None:
    """Return the object's own box, or else the extent of its polygon. The boxes of its parts are not read."""
    box = extent(numbers(thing.findtext(f"bndbox/{k}") for k in ("xmin", "ymin", "xmax", "ymax")))
    if box and box[2] > box[0] and box[3] > box[1]:
        return box
    # Tools write a polygon's points as <x1><y1><x2>..., or as <pt><x><y></pt>.
    parts = thing.findall("polygon//*")
    across, down = ([each.text for each in parts if each.tag[0] == axis] for axis in "xy")
    return extent(numbers(n for point in zip(across, down, strict=False) for n in point)) or box
