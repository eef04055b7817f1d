"""The JSON of the VGG Image Annotator: an export of version 1 or 2, or a saved project."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from trainmake.datasets.forms.documents import as_record, parse_json, records
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Sheet,
    class_name,
    ellipse,
    numbers,
    turned,
)
from trainmake.errors import UserError, examples


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    content = parse_json(data, file)
    photos = _values(as_record(content).get("_via_img_metadata", content))
    regions = [_values(photo.get("regions")) for photo in photos]
    every = (as_record(region.get("region_attributes")) for each in regions for region in each)
    attribute = settings.class_attribute or _only_attribute(every, file)
    sheets = []
    for photo, own in zip(photos, regions, strict=True):
        name = str(photo.get("filename") or "")
        place_format = name.replace("{", "{{").replace("}", "}}") + ", regions[{}]"
        sheet = Sheet(file, place_format, box_format=settings.box_format or "xywh", photo=name)
        for place, region in enumerate(own):
            value = (
                as_record(region.get("region_attributes")).get(attribute) if attribute else "object"
            )
            _add(sheet, _chosen(value), as_record(region.get("shape_attributes")), place)
        sheets.append(sheet)
    return AnnotationFile(sheets)


def _values(value: Any) -> list[dict[str, Any]]:
    """Version 1 keeps in a dictionary what version 2 keeps in a list."""
    return records(list(value.values()) if isinstance(value, dict) else value)


def _chosen(value: Any) -> str:
    """Return a text field's words, or the options that are ticked."""
    if isinstance(value, dict):
        value = " ".join(option for option, is_ticked in value.items() if is_ticked)
    return class_name(value)


def _only_attribute(attributes: Iterable[dict[str, Any]], file: str) -> str | None:
    """Return the one attribute that most regions fill, or None if no region has any."""
    filled = Counter(key for each in attributes for key, value in each.items() if _chosen(value))
    common = [key for key in filled if 2 * filled[key] > max(filled.values())]
    if len(common) > 1:
        options = " or ".join(f"`class_attribute: {key}`" for key in common)
        raise UserError(f"{file}: any of {examples(common, 8)} could be the class. Set {options}.")
    return next(iter(common), None)


def _add(sheet: Sheet, label: str, shape: dict[str, Any], place: int) -> None:
    kind = shape.get("name")
    if kind == "rect":
        sheet.add_box(label, map(shape.get, ("x", "y", "width", "height")), place)
    elif kind in ("polygon", "polyline"):  # an outline that was not closed is saved as a polyline
        across, down = (numbers(shape.get(f"all_points_{axis}")) or [] for axis in "xy")
        sheet.add_polygon(label, [n for xy in zip(across, down, strict=False) for n in xy], place)
    elif kind in ("circle", "ellipse"):
        radii = [shape.get(key, shape.get("r")) for key in ("rx", "ry")]
        found = numbers([shape.get("cx"), shape.get("cy"), *radii, shape.get("theta", 0)])
        sheet.add_polygon(
            label, found and turned(ellipse(*found[:4]), math.degrees(found[4])), place
        )
    else:
        sheet.unread.append(str(kind))
