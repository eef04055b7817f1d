"""One COCO annotation file, checked and indexed."""

import contextlib
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO

from trainmake.datasets.coco import boxes
from trainmake.errors import UserError, examples

_REQUIRED = {
    "images": ("id", "file_name"),
    "categories": ("id", "name"),
    "annotations": ("image_id", "category_id"),
}


def parse(data: bytes, path: Path) -> COCO:
    try:
        content = json.loads(data, object_hook=_compact)
    except (ValueError, RecursionError) as fault:
        raise UserError(f"{path} is not valid JSON: {fault}") from None
    if not isinstance(content, dict):
        raise UserError(
            f"{path} is a list of results, not annotations. Give a file with `images` and `categories`."
        )
    _check_dialect(content, path)
    dataset = {section: _records(content, section, path) for section in _REQUIRED}
    if not dataset["images"]:
        raise UserError(f"{path} lists no images.")
    if len({type(record["id"]) for record in dataset["categories"]}) > 1:
        raise UserError(f"{path}: some category ids are numbers and some are not.")
    for section, key in (("images", "image_id"), ("categories", "category_id")):
        ids = Counter(record["id"] for record in dataset[section])
        repeated = [id_ for id_, count in ids.items() if count > 1]
        if repeated:
            raise UserError(
                f"{path}: repeated ids under `{section}`: {examples(repeated)}. Each needs its own."
            )
        unknown = {record[key] for record in dataset["annotations"]} - ids.keys()
        if unknown:
            raise UserError(
                f"{path}: annotations have an unknown {key}: {examples(sorted(unknown, key=str))}. List it under `{section}`."
            )
    for number, annotation in enumerate(dataset["annotations"]):
        annotation["id"] = number  # pycocotools needs unique ids, which files often lack
    coco = COCO()
    shaped = (each.get("has_shape") for each in content["annotations"])
    coco.dataset = dataset | {"has_shapes": any(shaped)}
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def _compact(record: dict[str, Any]) -> dict[str, Any]:
    """Pack an annotation's shapes as soon as they are parsed, since polygons are most of a large file."""
    if "bbox" in record or "segmentation" in record:
        record["corners"], record["outline"] = boxes.shapes(record)
        shapes = [record.pop(key, None) for key in ("bbox", "segmentation")]
        record["has_shape"] = any(shapes)
    return record


def _check_dialect(content: dict[str, Any], path: Path) -> None:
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


def _records(content: dict[str, Any], section: str, path: Path) -> list[dict[str, Any]]:
    records = content.get(section)
    if not isinstance(records, list):
        raise UserError(f"{path} has no `{section}` list. It has: {examples(content, 8)}.")
    cleaned = []
    for number, record in enumerate(records):
        values = {}
        for key in _REQUIRED[section]:
            value = record.get(key) if isinstance(record, dict) else None
            if (
                key.endswith("id")
                and isinstance(value, str | float)
                and re.fullmatch(r"\s*-?\d{1,18}(\.0*)?\s*", str(value))
            ):
                value = int(str(value).partition(".")[0])
            if type(value) not in ((str,) if key == "file_name" else (str, int)) or value == "":
                raise UserError(f"{path}: {section}[{number}] has no usable `{key}`.")
            values[key] = value
        if section == "categories":
            values["parent"] = str(record.get("supercategory"))
        elif section == "images":
            values["size"] = record.get("width"), record.get("height")
        else:
            for key in ("corners", "outline"):
                values[key] = record.get(key) if record.get("has_shape") else None
            values["iscrowd"] = record.get("iscrowd") in (1, "1")
        cleaned.append(values)
    return cleaned
