"""Reading COCO annotations."""

import contextlib
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from pycocotools.coco import COCO

from trainmake.data.index import Contents, Item
from trainmake.datasets.files import DatasetFiles
from trainmake.errors import UserError, examples

_REQUIRED = {
    "images": ("id", "file_name"),
    "categories": ("id", "name"),
    "annotations": ("image_id", "category_id"),
}


def index(files: DatasetFiles, folders: Mapping[str, str]) -> Contents:
    """`folders` has the name that each split goes by in the files."""
    present = files.present
    items: list[Item] = []
    categories = {}
    for split, folder in folders.items():
        places = [f"annotations/instances_{folder}.json", f"{folder}/_annotations.coco.json"]
        if (name := next((place for place in places if place in present), None)) is None:
            raise UserError(
                f"{files.key}: {files.root} has neither {' nor '.join(places)}. Check `path` and `{split}`."
            )
        coco = _parse(files.read(name), files.root / name)
        categories[split] = {id_: str(coco.cats[id_]["name"]) for id_ in sorted(coco.cats)}
        paths = {
            id_: PurePosixPath(image["file_name"].replace("\\", "/"))
            for id_, image in coco.imgs.items()
        }
        namesakes = Counter(path.name for path in paths.values())
        for id_ in sorted(coco.imgs, key=lambda id_: (isinstance(id_, str), id_)):
            # A path from another machine still finds its file, if no other image has that name.
            forms = [str(paths[id_])] + [paths[id_].name] * (namesakes[paths[id_].name] == 1)
            tried = [
                f"{parent}{part}"
                for part in forms
                for parent in (f"{folder}/", f"images/{folder}/", "")
            ]
            label = sorted(
                {annotation["category_id"] for annotation in coco.imgToAnns[id_]},
                key=lambda id_: (isinstance(id_, str), id_),
            )
            file = next((place for place in tried if place in present), tried[0])
            items.append(Item(id=id_, split=split, sha256=None, label=label, file=file))
    if differ := set(categories["train"].items()) ^ set(categories["val"].items()):
        raise UserError(
            f"{files.key}: the splits' categories differ: {examples(sorted(differ, key=str))}. Give both files one list."
        )
    hashes = files.hash(sorted({item["file"] for item in items} & present.keys()))
    for item in items:
        item["sha256"] = hashes.get(item["file"])
    classes = [{"id": id_, "name": name} for id_, name in categories["train"].items()]
    found = Contents(items, {"classes": classes, "multilabel": True}, files.unused())
    trained = {item["sha256"] for item in items if item["split"] == "train"} - {None}
    if both := [
        item["file"] for item in items if item["split"] == "val" and item["sha256"] in trained
    ]:
        found.warnings.append(
            f"{len(both)} images are in both splits, which flatters the results: {examples(both)}"
        )
    return found


def _parse(data: bytes, path: Path) -> COCO:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as fault:
        raise UserError(f"{path} is not valid JSON: {fault}") from None
    if not isinstance(content, dict):
        raise UserError(
            f"{path} is a list of results, not annotations. Give a file with `images` and `categories`."
        )
    dataset = {section: _records(content, section, path) for section in _REQUIRED}
    if not dataset["images"]:
        raise UserError(f"{path} lists no images.")
    if len({type(record["id"]) for record in dataset["categories"]}) > 1:
        raise UserError(f"{path}: some category ids are numbers and some are not.")
    for section, key in (("images", "image_id"), ("categories", "category_id")):
        ids = Counter(record["id"] for record in dataset[section])
        if repeated := [id_ for id_, count in ids.items() if count > 1]:
            raise UserError(
                f"{path}: repeated ids under `{section}`: {examples(repeated)}. Each needs its own."
            )
        if unknown := {record[key] for record in dataset["annotations"]} - ids.keys():
            raise UserError(
                f"{path}: annotations have an unknown {key}: {examples(sorted(unknown, key=str))}. List it under `{section}`."
            )
    for number, annotation in enumerate(dataset["annotations"]):
        annotation["id"] = number  # pycocotools needs them, and files often repeat or omit them
    coco = COCO()
    coco.dataset = dataset
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
    return coco


def _records(content: dict[str, Any], section: str, path: Path) -> list[dict[str, Any]]:
    if not isinstance(records := content.get(section), list):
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
        cleaned.append(values)
    return cleaned
