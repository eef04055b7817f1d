"""Reading DLoc's variables from `.mat` files."""

import itertools
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import mat
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item
from trainmake.tables.rows import Array, Outcome

_VARIABLES = {
    "features": ("features_w_offset", "features_with_offset"),
    "location": ("labels_gaussian_2d",),
    "offset_free": ("features_wo_offset", "features_without_offset"),
}


def index(files: DatasetFiles, splits: list[tuple[str, str]]) -> Contents:
    """Check the files, and return an item for each sample. `splits` has (file, split) in row order."""
    names = [name for name, _ in splits]
    absent = [name for name in names if name not in files.present]
    if absent:
        there = examples(sorted(path.name for path in files.root.glob("*.mat")), 8) or "none"
        raise UserError(
            f"{files.key}: {files.root} has no {examples(absent)}. Its .mat files: {there}."
        )
    repeated = {name for name in names if names.count(name) > 1}
    if repeated:
        raise UserError(f"{files.key}: {examples(sorted(repeated))} is listed twice.")
    hashes, layouts = files.hash(names), {}
    for name in names:
        with files.opened(name) as path:
            layouts[name] = _layout(path)
    first = layouts[names[0]]["features"][1][1:]
    for name, layout in layouts.items():
        shape = layout["features"][1][1:]
        if shape != first:
            raise UserError(
                f"{files.key}: a sample of {name} is {shape}, and one of {names[0]} is {first}. They must agree."
            )
    items = [
        Item(id=f"{name}:{row}", split=split, sha256=hashes[name], file=name, row=row)
        for name, split in splits
        for row in range(layouts[name]["features"][1][0])
    ]
    # Only training reads the offset-free maps, so held-out files may lack them.
    trained = [layouts[name] for name, split in splits if split == "train"]
    columns = [column for column in _VARIABLES if all(column in layout for layout in trained)]
    arrays = {c: {"shape": layouts[names[0]][c][1][1:], "dtype": "float32"} for c in columns}
    return Contents(items, {"arrays": arrays})


def _names(path: Path, there: Container[str], required: Iterable[str]) -> dict[str, str]:
    """Map each column to its variable's name in the file, and raise if a required one is missing."""
    found = {column: n for column, names in _VARIABLES.items() for n in names[::-1] if n in there}
    for column in (column for column in required if column not in found):
        names = " or ".join(_VARIABLES[column])
        raise UserError(f"{path} has no variable {names}. {mat.contents_text(path)}")
    return found


def _layout(path: Path) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Return each column's variable name, and its shape as (N,channels,H,W)."""
    shapes = mat.shapes(path)
    found = _names(path, shapes, required=("features", "location"))
    features, location = shapes[found["features"]], shapes[found["location"]]
    if len(features) == 3:  # one sample, or one access point
        features = (
            (1, *features) if np.prod(location[:-2]) == 1 else (features[0], 1, *features[1:])
        )
    layout = {}
    for column, name in found.items():
        wanted = (*features[:1], 1, *features[2:]) if column == "location" else features
        squeezed = [[side for side in shape if side != 1] for shape in (shapes[name], wanted)]
        if len(features) != 4 or 0 in features or squeezed[0] != squeezed[1]:
            listed = ", ".join(
                f"{name} is {'x'.join(map(str, shapes[name]))}" for name in found.values()
            )
            raise UserError(
                f"{path}: the shapes disagree: {listed}. Features are NxAxHxW and labels NxHxW."
            )
        layout[column] = (name, wanted)
    return layout


def rows(
    root: Path, items: Iterable[Item], layout: dict[str, Any], scratch: Path, threads: int
) -> Iterator[Outcome]:
    """Yield the items' rows. Offset-free maps are zero where a held-out file lacks them."""
    for name, of_file in itertools.groupby(items, lambda item: item["file"]):
        tiles = scratch / value_hash(name)
        with ExitStack() as held:
            variables = {}
            for column, (variable, shape) in _layout(root / name).items():
                if column in layout["arrays"]:
                    reader = mat.Variable(root / name, variable, shape, tiles / column, threads)
                    variables[column] = variable, held.enter_context(closing(reader))
            for item in of_file:
                yield _row(item["row"], variables, layout["arrays"])
        shutil.rmtree(tiles, ignore_errors=True)


def _row(
    row: int, variables: dict[str, tuple[str, mat.Variable]], arrays: dict[str, Any]
) -> Outcome:
    absent = arrays.keys() - variables.keys()
    values = {column: np.zeros(arrays[column]["shape"], np.float32) for column in absent}
    for column, (variable, reader) in variables.items():
        values[column] = reader.row(row)
        if not np.isfinite(values[column]).all():
            raise UserError(
                f"{reader.path}: {variable} has NaN or infinity in row {row} "
                f"(row {row + 1} in MATLAB). Mend or remove that sample."
            )
    return Outcome(values)


def features(path: Path, threads: int) -> Iterator[Array]:
    """Yield each (A,H,W) input in a file, for A access points. The file needs no labels."""
    shapes = mat.shapes(path)
    name = _names(path, shapes, required=["features"])["features"]
    shape = (1, *shapes[name])[-4:]
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(mat.Variable(path, name, shape, Path(scratch), threads)) as variable,
    ):
        yield from map(variable.row, range(shape[0]))
