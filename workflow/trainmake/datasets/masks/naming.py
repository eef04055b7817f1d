"""The names that the config or a labelling tool's file gives to the masks' values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from trainmake.datasets.files import as_text
from trainmake.datasets.manifest import table
from trainmake.datasets.masks.settings import MaskSettings
from trainmake.decoders.maskfile import COLOUR, colours, format_value, is_colour
from trainmake.errors import UserError, examples

_CVAT = re.compile(r"(.*?)(?::\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})\s*(?::.*)?|:*)")
"""`name:r,g,b::`, or LabelMe's bare name. A line's place is its id."""
_BY_ID, _BY_COLOUR = ("pixel value", "class"), ("r", "g", "b")
"""The columns of Roboflow's table, and those of a table such as CamVid's, whose other column has the names."""


class Unclear(Exception):
    """The masks' classes cannot be told."""


@dataclass(frozen=True)
class Naming:
    names: dict[int, str]
    """Each value's class."""
    ids: dict[int, int]
    """The id that a colour stands for."""
    ignored: list[int]
    may_ignore_white: bool
    may_name_absent_values: bool
    """Whether the names are from a published table of colours, which lists more than a part of its data has."""

    @classmethod
    def of(cls, settings: MaskSettings, maps: Mapping[str, bytes]) -> "Naming":
        """`maps` has the content of each of the dataset's label maps."""
        names: dict[int, str] = {}
        ids: dict[int, int] = {}
        for file, data in maps.items():
            more_names, more_ids = (
                (names_in_table(file, data), {})
                if file.lower().endswith(".csv")
                else _lines(file, data)
            )
            agrees = names | more_names == more_names | names and ids | more_ids == more_ids | ids
            if not (agrees or settings.mask_classes):
                raise Unclear(
                    f"{file} numbers the classes differently from {examples(takewhile(file.__ne__, maps))}, and a value must mean "
                    "the same in every mask. Export the masks again with one list of classes."
                )
            names, ids = more_names | names, more_ids | ids
        own = {_parsed(value): name for value, name in settings.mask_classes.items()}
        ignored = list(map(_parsed, settings.mask_ignore or ()))
        is_colour_table = not (own or ids) and all(map(is_colour, names))
        return cls(own or names, ids, ignored, settings.mask_ignore != [], is_colour_table)

    @property
    def values(self) -> list[int]:
        return [*self.names, *self.ignored, *self.ids]


def _parsed(value: str) -> int:
    return COLOUR + int(value[1:], 16) if value.startswith("#") else int(value)


def _lines(file: str, data: bytes) -> tuple[dict[int, str], dict[int, int]]:
    """Return each id's name, and each colour's id."""
    lines = (
        text for each in as_text(data).splitlines() if (text := each.strip()) and text[0] != "#"
    )
    found = dict(enumerate(filter(None, map(_CVAT.fullmatch, lines))))
    ids: dict[int, int] = {}
    for id_, line in ((id_, line) for id_, line in found.items() if line[2]):
        colour = int(colours(np.array(line.groups()[1:], int)))
        first = found[ids.setdefault(colour, id_)][1]
        if first != line[1]:
            raise Unclear(
                f"{file} gives '{first}' and '{line[1]}' the same colour, {format_value(colour)}. Give each its own, and export the masks again."
            )
    if ids and (bare := [each[0] for each in found.values() if not each[2]]):
        raise Unclear(
            f"{file} has the line '{bare[0]}', which is not of the form name:red,green,blue."
        )
    return {id_: each[1].strip() for id_, each in found.items()}, ids


def names_in_table(file: str, data: bytes) -> dict[int, str]:
    """Read a table of ids or colours, and their names. Any other table names nothing."""
    titles = {*_BY_ID, *_BY_COLOUR}
    try:
        rows = table.read(data, file, lambda cell: cell.lower() in titles or cell.isdecimal())
        for start, row in enumerate(rows[:5], 1):
            header = [str(cell).lower() for cell in row.cells]
            if {*_BY_ID} <= {*header}:
                value, name = map(header.index, _BY_ID)
                return {
                    int(float(r.text(value))): r.text(name) or r.text(value) for r in rows[start:]
                }
            if {*_BY_COLOUR} < {*header}:
                name = next(n for n in range(len(header)) if not rows[-1].text(n).isdecimal())
                levels = [[r.text(header.index(each)) for each in _BY_COLOUR] for r in rows[start:]]
                shades = colours(np.array(levels, float)).tolist()
                return dict(zip(shades, (r.text(name) for r in rows[start:]), strict=True))
        return {}
    except (UserError, ValueError, OverflowError, IndexError, StopIteration) as fault:
        raise Unclear(f"{file} is no table of the masks' values and classes: {fault}") from None
