"""Reading frames.mem, states.npy and the hints."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.compute.pool import ordered_map
from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import imagefile
from trainmake.decoders.loader import read_checked
from trainmake.decoders.picture import Undecodable
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item, split_runs
from trainmake.tables.rows import Array, Outcome, RowFile


def index(files: DatasetFiles, val_fraction: float) -> Contents:
    present = files.present
    for name in ("frames.mem", "states.npy"):
        if name not in present:
            raise UserError(
                f"{files.key}: {files.root} has no {name}. It needs frames.mem, states.npy and hint/."
            )
    with files.opened("states.npy") as path:
        states = read_states(path)
    if len(states) < 2:
        raise UserError(
            f"{files.key}: at least two frames are needed, so that one can be held out."
        )
    hints = [f"hint/{row:06d}.png" for row in range(len(states))]
    absent = [name for name in hints if name not in present]
    if absent:
        raise UserError(
            f"{files.key}: states.npy has {len(states)} rows, and these hints are missing: {examples(absent)}."
        )
    height, width, _ = _hint(files.read(hints[0]), files.root / hints[0]).shape
    size = present["frames.mem"][1]
    wanted = len(states) * height * width * 12
    if size != wanted:
        raise UserError(
            f"{files.root / 'frames.mem'} has {size} bytes, but {len(states)} frames of "
            f"{2 * height}x{2 * width}x3 (twice the hint) take {wanted}."
        )
    hashes = files.hash(["frames.mem", *hints])
    items = [
        Item(
            id=f"frames.mem:{row}", split=split, sha256=hashes[hints[row]], file=hints[row], row=row
        )
        for row, split in enumerate(split_runs(len(states), val_fraction))
    ]
    arrays = {
        "frame": {"shape": [2 * height, 2 * width, 3], "dtype": "uint8"},
        "hint": {"shape": [height, width, 3], "dtype": "uint8"},
        "state": {"shape": [states.shape[1]], "dtype": "float32"},
    }
    contents = Contents(items, {"arrays": arrays})
    contents.ignore("no frame uses them", (n for n in files.present if n not in files.hashed))
    return contents


def read_states(path: Path) -> Array:
    try:
        states = np.load(path).astype(np.float32)
    except (ValueError, EOFError, AttributeError, TypeError) as fault:
        raise UserError(f"{path} is not a numeric .npy array ({fault}).") from None
    if states.ndim not in (1, 2) or not states.size:
        raise UserError(f"{path} has shape {states.shape}. It needs one row of numbers a frame.")
    states = states.reshape(len(states), -1)
    bad = np.flatnonzero(~np.isfinite(states).all(axis=1))
    if len(bad):
        raise UserError(f"{path} has NaN or infinity in row {bad[0]}.")
    return np.asarray(states)


def _hint(data: bytes, path: Path) -> Array:
    try:
        return imagefile.read(data).pixels
    except Undecodable as fault:
        raise UserError(f"{path}: {fault}. Every frame needs its hint.") from None


def rows(
    root: Path, items: Iterable[Item], layout: dict[str, Any], threads: int
) -> Iterator[Outcome]:
    states, arrays = read_states(root / "states.npy"), layout["arrays"]
    frames = RowFile(root / "frames.mem", (len(states), *arrays["frame"]["shape"]), np.uint8)

    def one(item: Item) -> Outcome:
        hint = _hint(read_checked(root, item["file"], item["sha256"]), root / item["file"])
        if list(hint.shape) != arrays["hint"]["shape"]:
            raise UserError(
                f"{root / item['file']} is {hint.shape[:2]}, and the first hint is {tuple(arrays['hint']['shape'][:2])}."
            )
        return Outcome(
            {"frame": frames[[item["row"]]][0], "hint": hint, "state": states[item["row"]]}
        )

    return ordered_map(one, items, threads)
