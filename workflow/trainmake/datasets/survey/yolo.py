"""What a YOLO or MOT dataset says of itself: its classes, its splits and its keypoints.

Paths in data.yaml are often another machine's, so they are matched by their endings. `download` is never run.
"""

import math
from collections.abc import Sequence
from posixpath import basename, dirname, normpath
from typing import Any

from trainmake.datasets.boxes.classes import listed_in, parse_yaml
from trainmake.datasets.finding import as_path
from trainmake.datasets.forms.sheet import numbers
from trainmake.datasets.lines import line
from trainmake.datasets.survey import words
from trainmake.datasets.survey.conclusions import Survey
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS


def state(survey: Survey) -> None:
    settings, (file, content) = survey.settings, _description(survey)
    shape = content.get("kpt_shape")
    sides = numbers(shape) if isinstance(shape, list) else None
    if sides and not settings.keypoint_values:
        survey.found["keypoint_values"] = max(int(math.prod(sides)), 0)
    if settings.box_classes is None:
        lists = [
            n for n in survey.other_files(("",)) if f"/{n.lower()}".endswith(words.CLASS_LISTS)
        ]
        state_classes(survey, [file] * ("names" in content) + lists)
    if settings.splits is None and not settings.photos:
        splits = _splits(survey, file, content)
        survey.found |= {"splits": splits} if splits else {}


def state_classes(survey: Survey, names: Sequence[str]) -> None:
    """Choose among the files that name the classes. labelImg writes one into each folder, and appends to it."""
    tables = {name: table for name in names if (table := listed_in(name, survey.files))}
    if not tables:
        return
    longest = max(tables, key=lambda name: len(tables[name]))
    survey.found["box_classes"] = longest
    others = [name for name in tables if not tables[name].items() <= tables[longest].items()]
    if others:
        options = (
            f"With {line('box_classes', name)}, they are {examples(tables[name].values())}."
            for name in (longest, others[0])
        )
        doubt = f"{longest} and {others[0]} list different classes. {' '.join(options)}"
        survey.contents.question_shapes(doubt)
        survey.contents.question(doubt)


def _description(survey: Survey) -> tuple[str, dict[str, Any]]:
    names = survey.other_files((".yaml", ".yml"))
    names = [name for name in names if basename(name).lower() == "data.yaml"] or names
    parsed = {name: parse_yaml(name, survey.files) for name in names}
    found = [name for name in names if {"names", "train"} & parsed[name].keys()]
    nearest = [name for name in found if name.count("/") == found[0].count("/")]
    if len(nearest) > 1:
        raise UserError(
            f"{survey.files.key}: {examples(nearest)} each describe a dataset. Leave all but one out, as with "
            f"{line('ignore', [*survey.settings.ignore, *nearest[1:]])}."
        )
    return (nearest[0], parsed[nearest[0]]) if nearest else ("", {})


def _splits(survey: Survey, file: str, content: dict[str, Any]) -> dict[str, list[str]]:
    files, contents, found = survey.files, survey.contents, dict[str, list[str]]()
    keys = {words.split_named(key): key for key in content}
    for split in (split for split in SPLITS if split in keys):
        places = content[keys[split]]
        places = places if isinstance(places, list) else [places]
        for written in (
            p for p in places if isinstance(p, str) and p.strip() not in ("", "null", "~")
        ):
            place = _located(survey, written, file, content.get("path"))
            missing = f"{file} puts {split} in {written}, and no such photos are in {files.root}"
            if place is None and split == "train":
                raise UserError(
                    f"{files.key}: {missing}. Correct that path, or name the folders under `splits`."
                )
            if place is None:
                contents.warnings.append(missing)
            else:
                found.setdefault(split, []).append(place)
                contents.notes.append(
                    f"{split} is {place}" + f", for {written}" * (place != as_path(written))
                )
    return found


def _located(survey: Survey, written: str, file: str, top: object) -> str | None:
    """Return the folder or list whose path is the longest ending of `written`, beside data.yaml."""
    parts, home = as_path(written).split("/"), dirname(file) or "."
    if "/".join(parts) == ".":
        return home
    bases = [home, f"{home}/{basename(as_path(top))}" if isinstance(top, str) else home, "."]
    # Where val/images is missing, images alone is another split's folder.
    last = max(
        (n for n, part in enumerate(parts) if words.split_named(part)), default=len(parts) - 1
    )
    endings = (parts[start:] for start in range(last + 1) if parts[start] not in ("", ".", ".."))
    names = (normpath("/".join([base, *ending])) for ending in endings for base in bases)
    return next((n for n in names if n in survey.files.folders or n in survey.files.present), None)
