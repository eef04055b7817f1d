"""Compatibility code that keeps the results of older releases usable, so that none is rebuilt."""

import re
from collections.abc import Collection, Mapping
from posixpath import splitext
from typing import Any

from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Pin
from trainmake.datasets.names import MASK_WORDS, PART_WORDS, TIFF_SUFFIXES, UNLABELLED_WORDS
from trainmake.datasets.splitting import split_named
from trainmake.userfiles.listing import Listing

NO_SECOND_OPENCV = {"second_opencv": False}
"""How the first release's fingerprints spell an ONNX export without `opencv_python`."""
SCORED_WITHOUT_LEARNT_ITEMS = {"scoring": 2}
"""In the fingerprint of a model with earlier weights, so that it is scored again, and not trained again."""
_TASKS = {
    **dict.fromkeys(("probe", "classifier"), "classification"),
    **dict.fromkeys(("splat", "frames"), "generation"),
    "dloc": "localisation",
    "pixtral": "encoding",
}
_SPLIT_FOLDERS = {"train", "val", "valid", "validation", "test"}
"""The folder names that the first release recognised as splits."""
_DOUBTFUL = re.compile(
    rf"\.(csv|tsv|txt|jsonl?|ndjson|parquet)$|({UNLABELLED_WORDS}|{PART_WORDS})/"
)
"""A table, or a folder that may be no class. The second release took either without a second look."""
_PLAIN_FILE = re.compile(
    rf"(?!.*\b(?:{MASK_WORDS})(?:\b|\d)).*\.(?:jpe?g|png|webp|bmp|heic|txt|md|json|csv)"
)


def is_first(meta: Meta) -> bool:
    """Whether the first release, which wrote no `stamp`, published this index or source."""
    return meta.stamp is None


def frozen_listing(pin: Pin, *, is_published: bool) -> Any:
    """Return a frozen dataset's file listing from the store, where the first release kept it."""
    return pin.get() if is_published else None


def higher_is_better(summary: Summary) -> bool:
    """The direction of a model's metric, which the first release did not record."""
    rising = summary["metric"] in ("val_accuracy", "val_map", "val_psnr")
    return bool(summary.get("higher_is_better", rising))


def implied_task(metadata: Mapping[str, Any]) -> str | None:
    """Return the task that an export's recipe implies. Such exports omit `task`, to keep their bytes."""
    if (recipe := metadata["recipe"]) == "distill":
        recipe = "classifier" if "classes" in metadata else "dloc"
    return _TASKS.get(recipe)


def may_have_misread(index: Meta, listing: Listing, tasks: Collection[str | None]) -> bool:
    """Whether the older release that made an index may have read its files wrongly."""
    kind, names = index.settings["kind"], [name.lower() for name, *_ in listing.files]
    if is_first(index) and _first_may_have_misread(kind, listing, tasks):
        return True
    if kind not in ("images", "coco"):
        return False
    if any(".rf." in name for name in names):
        return True
    has_namesakes = len({splitext(name)[0] for name in names}) < len(names)
    is_doubtful = any(map(_DOUBTFUL.search, names)) or index.summary.get("n_duplicates")
    has_more = index.settings.get("manifest") or index.settings.get("group_pattern")
    return kind == "images" and bool(has_namesakes or is_doubtful or has_more)


def _first_may_have_misread(kind: str, listing: Listing, tasks: Collection[str | None]) -> bool:
    """Whether a dataset's file names suggest that the first release may have misread the dataset.

    `tasks` are the tasks of the dataset's models. Wrong classes matter only to classification.
    """
    names = [name.lower() for name, *_ in listing.files]
    if kind == "coco":
        return any(name.endswith((*TIFF_SUFFIXES, "_annotations.coco.json")) for name in names)
    if kind != "images":
        return False
    folders = {tuple(name.split("/")[:-1]) for name in names} - {()}
    tops = {path[0] for path in folders}
    words = {word for path in folders for part in path for word in re.split(r"[\W_]", part)}
    for_classes = "classification" in tasks
    if "train" in tops and tops <= _SPLIT_FOLDERS:
        unsure = for_classes
    else:
        unsure = any(map(split_named, words)) or (for_classes and any(path[1:] for path in folders))
    return unsure or not all(_PLAIN_FILE.fullmatch(name.replace("_", " ")) for name in names)
