"""Reading `.npy` and `.npz` files whose rows are items."""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake.artifact.digest import bytes_hash
from trainmake.datasets import scenes, splitting
from trainmake.datasets.files import DatasetFiles
from trainmake.decoders.npy import Stored
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item
from trainmake.tables.rows import Array, Outcome

if TYPE_CHECKING:
    from trainmake.datasets.arrays.settings import Arrays


def index(files: DatasetFiles, settings: "Arrays") -> Contents:
    contents = Contents([], {})
    with ExitStack() as held:

        def opened(name: str | None, split: str) -> Stored:
            file, member = settings.source(name, split, files.root)
            if file not in files.present:
                there = examples(sorted(path.name for path in files.root.glob("*.np[yz]")), 8)
                raise UserError(
                    f"{files.key}: {files.root} has no {file}. Its NumPy files: {there or 'none'}."
                )
            return Stored(held.enter_context(files.opened(file)), member, name or "group", held)

        splits, names = settings.given_splits(), settings.array_names()
        stored = {name: {split: opened(name, split) for split in splits} for name in names}
        # Hash only the input array, so that relabelling moves no row to another split.
        inputs = max(names, key=lambda name: _likeness_to_input(name, stored[name][splits[0]]))
        for split in splits:
            groups = opened(None, split) if settings.group else None
            _same_length(
                [stored[name][split] for name in names] + [groups] * bool(groups), files.key
            )
            contents.items += _items(stored[inputs][split], groups, split)
        described = {name: _layout(stored[name], files.key) for name in (inputs, *names)}
    contents.layout = {"arrays": described}
    contents.notes += (
        f"{name}: {each['dtype']} rows of shape {tuple(each['shape'])}"
        for name, each in described.items()
    )
    if not settings.group and 2 * len({item["sha256"] for item in contents.items}) < len(
        contents.items
    ):
        contents.warnings.append(
            f"most rows of `{inputs}` are repeated, and equal rows stay in one split. If it is not the input, call the input `x`"
        )
    shares = settings.shares(is_labelled=len(names) > 1)
    splitting.assign(contents, shares, files.key, scenes.no_pairs())
    return contents


def _likeness_to_input(name: str, array: Stored) -> tuple[bool, bool, int]:
    is_input = re.fullmatch("x|inputs?|features?|images?|data", name.lower())
    is_label = re.fullmatch("y|labels?|targets?|class(es)?|masks?", name.lower())
    return bool(is_input), not is_label, math.prod(array.shape[1:])


def _same_length(arrays: list[Any], key: str) -> None:
    if len({array.shape[0] for array in arrays}) > 1:
        listed = ", ".join(f"{array.name} has {array.shape[0]}" for array in arrays)
        raise UserError(f"{key}: the arrays need one row an item, but {listed}.")


def _items(inputs: Stored, groups: Stored | None, split: str) -> Iterator[Item]:
    for first, slab in inputs.slabs():
        values = slab if slab.dtype.kind in "SU" else _stored_form(slab)
        for row, value in enumerate(values, first):
            digest = bytes_hash(value.tobytes())
            item = Item(id=f"{split}:{row}" if split else row, split=split, sha256=digest)
            if groups:
                item["group"] = str(groups.row(row).tolist())
            yield item


def _stored_form(values: Array) -> Array:
    """Cast to a dtype that torch supports: float64 to float32, and wide unsigned integers to int64."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    dtype = (
        f"f{min(size, 4)}" if kind == "f" else "i8" if kind == "u" and size > 1 else f"{kind}{size}"
    )
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _layout(splits: Mapping[str, Stored], key: str) -> dict[str, Any]:
    """Return an array's row shape and dtype. Text is stored as each value's index in `names`."""
    forms = {(each.shape[1:], each.dtype.kind in "SU") for each in splits.values()}
    if len(forms) > 1:
        listed = ", ".join(f"{each.name} is {each.dtype} {each.shape}" for each in splits.values())
        raise UserError(f"{key}: the splits' rows must agree, but {listed}.")
    shape, is_text = forms.pop()
    slabs = ((each, *slab) for each in splits.values() for slab in each.slabs())
    if is_text:
        names = sorted({name for *_, slab in slabs for name in _texts(slab)})
        return {"shape": list(shape), "dtype": "int64", "names": names}
    dtypes = set()
    for each, first, slab in slabs:
        values = _stored_form(slab)
        dtypes.add(values.dtype)
        finite = np.isfinite(values).reshape(len(values), -1).all(1)
        if not finite.all():
            raise UserError(
                f"{each.name} has NaN or infinity in row {first + finite.argmin()}, counting from 0. Mend or remove that row."
            )
    return {
        "shape": list(shape),
        "dtype": _stored_form(np.empty(0, np.result_type(*dtypes))).dtype.name,
    }


def _texts(values: Array) -> list[str]:
    found = np.ravel(values).tolist()
    return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in found]


def rows(
    root: Path, settings: "Arrays", items: Iterable[Item], layout: dict[str, Any]
) -> Iterator[Outcome]:
    places = {
        name: {text: place for place, text in enumerate(each["names"])}
        for name, each in layout["arrays"].items()
        if "names" in each
    }
    with ExitStack() as held:

        @functools.cache
        def opened(name: str, split: str) -> Stored:
            file, member = settings.source(name, split, root)
            return Stored(root / file, member, name, held)

        for item in items:
            split, _, row = str(item["id"]).rpartition(":")
            values = {name: opened(name, split).row(int(row)) for name in layout["arrays"]}
            for name, numbers in places.items():
                values[name] = np.array([numbers[text] for text in _texts(values[name])])
            yield Outcome(values)
