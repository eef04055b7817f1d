"""COCO's JSON, as its own download and the labelling tools write it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pycocotools import mask

from trainmake.datasets.forms.documents import as_record, parse_json
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Corners,
    Outline,
    Sheet,
    as_corners,
    class_name,
    extent,
    has_area,
    numbers,
    recorded_size,
    rectangle,
    turned,
)
from trainmake.decoders import outlines
from trainmake.errors import UserError, examples
from trainmake.tables.boxes import Standing
from trainmake.tables.index import Contents

Record = dict[str, Any]
_REQUIRED = {
    "images": ("id", "file_name"),
    "categories": ("id", "name"),
    "annotations": ("image_id", "category_id"),
}
_LEAST_OVERLAP, _MOST_ASTRAY = 0.6, 0.3
"""If more than that share of the boxes overlap their outlines' extents by less, no box is trusted."""


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    content = parse_json(data, file, _with_packed_outline)
    if not isinstance(content, dict):
        raise UserError(
            f"{file} is a list of results, not annotations. Give a file with `images` and `categories`."
        )
    _check_dialect(content, file)
    images, categories, annotations = (_records(content, section, file) for section in _REQUIRED)
    _check_ids(images, categories, annotations, file)
    # Label Studio draws on the upright photo, and scales by the size of the stored one.
    is_upright = as_record(content.get("info")).get("contributor") == "Label Studio"
    sheets = {}
    for image in sorted(images, key=lambda each: (isinstance(each["id"], str), each["id"])):
        size = recorded_size(image.get("width"), image.get("height"))
        sheet = Sheet(file, "annotations[{}]", size, is_upright=is_upright, id=image["id"])
        sheet.photo, sheet.box_format = image["file_name"], settings.box_format or "xywh"
        sheets[image["id"]] = sheet

    has_shapes = any(each.get("bbox") or each.get("outline") for each in annotations)
    boxes = [_box(each, settings) for each in annotations]
    are_astray = _are_astray(boxes, [each.get("around") for each in annotations])
    for place, (each, box) in enumerate(zip(annotations, boxes, strict=True)):
        sheet = sheets[each["image_id"]]
        if has_shapes:
            is_crowd = each.get("iscrowd") in (1, "1") and settings.crowds != "objects"
            _add(sheet, each, box, place, is_crowd=is_crowd, prefers_outline=are_astray)
        else:
            sheet.tags.append(each["category_id"])
    used = {each["category_id"] for each in annotations}
    return AnnotationFile(list(sheets.values()), _classes(categories, used), unlisted="ignored")


def _with_packed_outline(record: Record) -> Record:
    """Pack a `segmentation` as soon as it is parsed, since polygons are most of a large file."""
    record.pop("outline", None)
    record.pop("around", None)
    shape = record.pop("segmentation", None)
    if shape and shape != [[]]:
        record["around"], record["outline"] = _outline(shape)
    return record


def _outline(shape: Any) -> tuple[Corners | None, Outline]:
    """Return a `segmentation`'s extent and its parts."""
    if isinstance(shape, list):
        listed = shape if all(isinstance(each, list) for each in shape) else [shape]
        polygons = list(map(numbers, listed))
        return extent([n for each in polygons for n in each or ()]), tuple(
            map(outlines.polygon, polygons)
        )
    runs = outlines.run_lengths(shape)
    return as_corners(mask.toBbox(runs).tolist() if runs else None, "xywh"), (runs,)


def _rotation(annotation: Record) -> float:
    """CVAT writes a turned box as it was before the turn."""
    return (numbers([as_record(annotation.get("attributes")).get("rotation")]) or [0])[0]


def _box(annotation: Record, settings: BoxSettings) -> Corners | None:
    written = numbers(annotation["bbox"]) if isinstance(annotation.get("bbox"), list) else None
    corners = as_corners(written, settings.box_format or "xywh")
    return corners and extent(turned(rectangle(*corners), _rotation(annotation)))


def _are_astray(boxes: Sequence[Corners | None], extents: Sequence[Corners | None]) -> bool:
    def overlap(box: Corners, other: Corners) -> float:
        sides = [max(min(box[n + 2], other[n + 2]) - max(box[n], other[n]), 0) for n in (0, 1)]
        areas = [(each[2] - each[0]) * (each[3] - each[1]) for each in (box, other)]
        return sides[0] * sides[1] / max(sum(areas) - sides[0] * sides[1], 1e-9)

    pairs = ((b, e) for b, e in zip(boxes, extents, strict=True) if b and e)
    astray = [overlap(b, e) < _LEAST_OVERLAP for b, e in pairs if has_area(b) and has_area(e)]
    return len(astray) >= 5 and sum(astray) > _MOST_ASTRAY * len(astray)


def _add(
    sheet: Sheet,
    annotation: Record,
    box: Corners | None,
    place: int,
    *,
    is_crowd: bool,
    prefers_outline: bool,
) -> None:
    label, outline, around = map(annotation.get, ("category_id", "outline", "around"))
    standing = Standing.CROWD if is_crowd else Standing.ORDINARY
    if around and (prefers_outline or not has_area(box)):
        sheet.oddities += [("astray", place)] * prefers_outline
        sheet.add(label, around, place, standing, outline)
    elif box is None or _rotation(annotation):
        sheet.add(label, box, place, standing, outline)
    else:
        # Beside an outline, `area` is the outline's.
        (area,) = [0] if outline else numbers([annotation.get("area")]) or [0]
        sheet.add(label, box, place, standing, outline, numbers(annotation["bbox"]), area)


def _classes(categories: Sequence[Record], used: set[object]) -> dict[Any, str]:
    """Leave out a category that is only the parent of others, as Roboflow's first is."""
    parents = {str(each.get("supercategory")) for each in categories if each["id"] in used}
    parents_only = (each for each in categories if each["id"] not in used)
    dropped = {
        each["id"]
        for each in parents_only
        if str(each["name"]) in parents and each.get("supercategory") != each["name"]
    }
    return {
        each["id"]: class_name(each["name"]) for each in categories if each["id"] not in dropped
    }


def review(sheets: Sequence[Sheet], settings: BoxSettings, contents: Contents) -> None:
    astray = [sheet.where(place) for sheet in sheets for _, place in sheet.oddities]
    contents.warn_of(astray, "boxes are taken from their outlines, since many do not lie on those")
    standings = [box.standing for each in sheets for box in each.boxes]
    crowds = standings.count(Standing.CROWD)
    if settings.crowds == "auto" and 2 * crowds > len(standings):
        contents.box_doubt = (
            f"{crowds} of its {len(standings)} annotations are marked `iscrowd`, as CVAT marks every brush mask, and a crowd "
            "is neither learnt nor scored. If each is one object, set `crowds: objects`, and otherwise `crowds: ignore`."
        )


def _check_ids(
    images: list[Record], categories: list[Record], annotations: list[Record], path: str
) -> None:
    if not images:
        raise UserError(f"{path} lists no images.")
    if len({type(record["id"]) for record in categories}) > 1:
        raise UserError(f"{path}: some category ids are numbers and some are not.")
    for section, listed, key in (
        ("images", images, "image_id"),
        ("categories", categories, "category_id"),
    ):
        ids = Counter(record["id"] for record in listed)
        repeated = [id_ for id_, count in ids.items() if count > 1]
        if repeated:
            raise UserError(
                f"{path}: repeated ids under `{section}`: {examples(repeated)}. Each needs its own."
            )
        unknown = {record[key] for record in annotations} - ids.keys()
        if unknown:
            raise UserError(
                f"{path}: annotations have an unknown {key}: {examples(sorted(unknown, key=str))}. List it under `{section}`."
            )


def _check_dialect(content: Record, path: str) -> None:
    """Refuse LVIS, and give each segment of a panoptic file an annotation of its own."""

    def having(section: str, key: str) -> list[dict[str, Any]]:
        records = content.get(section) if isinstance(content.get(section), list) else []
        return [record for record in records or [] if isinstance(record, dict) and key in record]

    if having("images", "neg_category_ids"):
        raise UserError(
            f"{path} is in LVIS's format, which is not supported: its images are not labelled for every "
            "category, so a missing label is no negative."
        )
    panoptic = having("annotations", "segments_info")
    if panoptic:
        segments: list[dict[str, Any]] = []
        content["annotations"] = segments
        for record in panoptic:
            inside = record["segments_info"]
            if not isinstance(inside, list) or not all(isinstance(each, dict) for each in inside):
                raise UserError(f"{path}: a `segments_info` is not a list of segments.")
            segments += (each | {"image_id": record.get("image_id")} for each in inside)


def _records(content: Record, section: str, path: str) -> list[Record]:
    """Return a section's records, with each id that spells a whole number as that number."""
    records = content.get(section)
    if not isinstance(records, list):
        raise UserError(f"{path} has no `{section}` list. It has: {examples(content, 8)}.")
    for number, record in enumerate(records):
        for key in _REQUIRED[section]:
            value = as_record(record).get(key)
            is_spelt = key.endswith("id") and isinstance(value, str | float)
            if is_spelt and re.fullmatch(r"\s*-?\d{1,18}(\.0*)?\s*", str(value)):
                value = record[key] = int(str(value).partition(".")[0])
            if type(value) not in ((str,) if key == "file_name" else (str, int)) or value == "":
                raise UserError(f"{path}: {section}[{number}] has no usable `{key}`.")
    return records
