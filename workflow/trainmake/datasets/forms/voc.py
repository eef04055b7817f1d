"""Pascal VOC's XML: a file for each photo."""

from xml.etree.ElementTree import Element

from trainmake.datasets.forms.documents import parse_xml
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Corners,
    Sheet,
    as_corners,
    class_name,
    extent,
    has_area,
    numbers,
    recorded_size,
)
from trainmake.tables.boxes import Standing


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    root, lines = parse_xml(data, file)
    if root.tag != "annotation":
        return AnnotationFile([])
    size = recorded_size(root.findtext("size/width"), root.findtext("size/height"))
    sheet = Sheet(file, size=size, box_format=settings.box_format or "xyxy")
    sheet.photo = root.findtext("filename") or ""
    things = list(root.iter("object"))
    parts = {part for thing in things for part in thing.findall(".//object")}
    for thing in (each for each in things if each not in parts):
        is_difficult = (thing.findtext("difficult") or "").strip().lower() in ("1", "true", "yes")
        standing = Standing.DIFFICULT if is_difficult else Standing.ORDINARY
        name, line = class_name(thing.findtext("name")), lines[thing]
        written = [thing.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
        is_usable = has_area(extent(as_corners(numbers(written), sheet.box_format)))
        around = None if is_usable else _around_polygon(thing)
        if around:
            sheet.add(name, around, line, standing)
        else:
            sheet.add_box(name, written, line, standing)
        for _ in thing.findall("bndbox")[1:]:
            sheet.reject(line, "it is a second box of one object")
    return AnnotationFile([sheet])


def _around_polygon(thing: Element) -> Corners | None:
    # Tools write a polygon's points as <x1><y1><x2>..., or as <pt><x><y></pt>.
    parts = thing.findall("polygon//*")
    across, down = ([each.text for each in parts if each.tag[0] == axis] for axis in "xy")
    return extent(numbers(n for point in zip(across, down, strict=False) for n in point))
