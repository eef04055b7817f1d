"""The names that the config or a labelling tool's file gives to the masks' values."""

import re
from dataclasses import dataclass

import numpy as np

from trainmake.datasets.files import as_text
from trainmake.datasets.manifest import table
from trainmake.datasets.masks.settings import MaskFiles
from trainmake.decoders.maskfile import COLOUR, colours
from trainmake.errors import UserError

_CVAT = re.compile(r"(.*?)(?::\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})\s*(?::.*)?|:*)")
"""`name:r,g,b::`, or LabelMe's bare name. A line's place is its id."""
_COLUMNS = ("pixel value", "class")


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

    @classmethod
    def of(cls, settings: MaskFiles, file: str, data: bytes) -> "Naming":
        """`file` and `data` are those of the dataset's label map, or are empty."""
        names, ids = (_table(file, data), {}) if file.endswith(".csv") else _lines(file, data)
        own = {_parsed(value): name for value, name in settings.mask_classes.items()}
        ignored = list(map(_parsed, settings.mask_ignore or ()))
        return cls(own or names, ids, ignored, settings.mask_ignore != [])

    @property
    def values(self) -> list[int]:
        return [*self.names, *self.ignored, *self.ids]


def _parsed(value: str) -> int:
    return COLOUR + int(value[1:], 16) if value.startswith("#") else int(value)


def _lines(file: str, data: bytes) -> tuple[dict[int, str], dict[int, int]]:
    """Return each id's name, and each colour's id."""
    lines = (
        line for each in as_text(data).splitlines() if (line := each.strip()) and line[0] != "#"
    )
    found = dict(enumerate(filter(None, map(_CVAT.fullmatch, lines))))
    ids = {
        int(colours(np.array(each.groups()[1:], int))): n for n, each in found.items() if each[2]
    }
    if ids and (bare := [each[0] for each in found.values() if not each[2]]):
        raise Unclear(
            f"{file} has the line '{bare[0]}', which is not of the form name:red,green,blue."
        )
    return {id_: each[1].strip() for id_, each in found.items()}, ids


def _table(file: str, data: bytes) -> dict[int, str]:
    """Read Roboflow's table of ids and names. A classifier's table of the same name has no such header."""
    try:
        rows = table.read(data, file, lambda cell: cell.lower() in _COLUMNS or cell.isdecimal())
        headers = ([str(cell).lower() for cell in row.cells] for row in rows)
        start, header = next(
            ((n, h) for n, h in enumerate(headers, 1) if {*_COLUMNS} <= {*h}), (0, [])
        )
        if not header:
            return {}
        value, name = map(header.index, _COLUMNS)
        return {int(float(row.text(value))): row.text(name) for row in rows[start:]}
    except (UserError, ValueError, OverflowError) as fault:
        raise Unclear(f"{file} is no table of the masks' values and classes: {fault}") from None
