"""CVAT's XML, for images or for a video."""

from xml.etree.ElementTree import Element

import numpy as np

from trainmake.datasets.forms.documents import parse_xml
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Sheet,
    class_name,
    ellipse,
    extent,
    numbers,
    recorded_size,
    rectangle,
    turned,
)
from trainmake.decoders import outlines
from trainmake.decoders.imagefile import MOST_PIXELS
from trainmake.errors import UserError


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    (root, lines), box_format = parse_xml(data, file), settings.box_format or "xyxy"
    sheets = []
    for image in root.findall("image"):
        size = recorded_size(image.get("width"), image.get("height"))
        sheets.append(Sheet(file, size=size, box_format=box_format, photo=image.get("name", "")))
        for shape in image:
            _add(sheets[-1], class_name(shape.get("label")), shape, lines[shape])

    if len({track.get("task_id") for track in root.findall("track")}) > 1:
        raise UserError(f"{file} has the tracks of several videos. Export each task by itself.")
    size = recorded_size(*(root.findtext(f".//original_size/{k}") for k in ("width", "height")))
    frames: dict[int, Sheet] = {}
    for track in root.findall("track"):
        # The frame on which a track ends repeats its last shape, marked as outside.
        for shape in (each for each in track if each.get("outside") != "1"):
            if not shape.get("frame", "").isdecimal():
                raise UserError(f"{file}, line {lines[shape]}: a track's shape has no `frame`.")
            frame = int(shape.attrib["frame"])
            sheet = frames.setdefault(
                frame, Sheet(file, size=size, box_format=box_format, frame=frame)
            )
            _add(sheet, class_name(track.get("label")), shape, lines[shape])
    return AnnotationFile([*sheets, *frames.values()])


def _add(sheet: Sheet, label: str, shape: Element, line: int) -> None:
    def values(*keys: str) -> list[float] | None:
        return numbers(map(shape.get, keys))

    (rotation,) = values("rotation") or [0]
    if shape.tag == "tag":
        sheet.tags += [label] * bool(label)
    elif shape.tag == "box":
        corners = values("xtl", "ytl", "xbr", "ybr")
        if corners and rotation:
            sheet.add(label, extent(turned(rectangle(*corners), rotation)), line)
        else:
            sheet.add_box(label, corners or (), line)
    elif shape.tag == "polygon":
        sheet.add_polygon(
            label, numbers(shape.get("points", "").replace(";", ",").split(",")), line
        )
    elif shape.tag == "ellipse":
        found = values("cx", "cy", "rx", "ry")
        sheet.add_polygon(label, found and turned(ellipse(*found), rotation), line)
    elif shape.tag == "mask":
        _add_mask(
            sheet, label, values("left", "top", "width", "height"), shape.get("rle", ""), line
        )
    else:
        sheet.unread.append(shape.tag)


def _add_mask(sheet: Sheet, label: str, place: list[float] | None, rle: str, line: int) -> None:
    """The runs go along the rows of the mask's own box, and the first is of pixels outside the object."""
    runs = numbers(rle.split(","))
    left, top, width, height = map(int, place or [0] * 4)
    if not runs or min(*runs, width - 1) < 0 or not 0 < sum(runs) == width * height <= MOST_PIXELS:
        sheet.reject(line, "its run lengths do not fill its box")
        return
    inside = np.repeat(np.arange(len(runs)) % 2 == 1, np.array(runs, int)).reshape(height, width)
    corners = left, top, left + width, top + height
    sheet.add(label, corners, line, outline=[outlines.region(inside) | {"box": list(corners)}])
