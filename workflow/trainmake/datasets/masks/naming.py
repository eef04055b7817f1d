"""The names that the config or a labelling tool's file gives to the masks' values."""

import re
from dataclasses import dataclass

import numpy as np

from trainmake.datasets.masks.settings import MaskFiles
from trainmake.decoders.maskfile import COLOUR, colours

_CVAT = re.compile(r"(.*?)(?::\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})\s*(?::.*)?|:*)")
"""`name:r,g,b::`, or LabelMe's bare name. A line's place is its id."""
_ROBOFLOW = re.compile(r"(?m)^\s*(\d{1,5})\s*,\s*(.*\S)")


@dataclass(frozen=True)
class Naming:
    names: dict[int, str]
    """Each value's class."""
    ids: dict[int, int]
    """The id that a colour stands for."""
    ignored: list[int]
    may_ignore_white: bool

    @classmethod
    def of(cls, settings: MaskFiles, file: str, text: str) -> "Naming":
        """`file` and `text` are those of the dataset's label map, or are empty."""
        names, ids = dict[int, str](), dict[int, int]()
        if file.endswith(".csv"):
            names = {int(id_): name for id_, name in _ROBOFLOW.findall(text)}
        else:
            lines = (
                line for each in text.splitlines() if (line := each.strip()) and line[0] != "#"
            )
            for id_, found in enumerate(filter(None, map(_CVAT.fullmatch, lines))):
                names[id_] = found[1].strip()
                if found[2]:
                    ids[int(colours(np.array(found.groups()[1:], int)))] = id_
        own = {_parsed(value): name for value, name in settings.mask_classes.items()}
        ignored = list(map(_parsed, settings.mask_ignore or ()))
        return cls(own or names, ids, ignored, settings.mask_ignore != [])

    @property
    def values(self) -> list[int]:
        return [*self.names, *self.ignored, *self.ids]


def _parsed(value: str) -> int:
    return COLOUR + int(value[1:], 16) if value.startswith("#") else int(value)
