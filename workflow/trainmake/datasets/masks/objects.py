"""Masks whose values only tell objects apart, and say nothing of their classes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from trainmake.decoders import maskfile
from trainmake.tables.masks import IGNORED
from trainmake.tables.rows import Array

_WHITES = (255, 65535, maskfile.COLOUR + 0xFFFFFF)


class Objects(NamedTuple):
    table: list[list[int]]
    """Each value, with 0 for the background, 1 for an object, or `IGNORED`."""
    boxes: Array
    """(n,4) corners, in fractions of the mask's sides."""


def of(raw: maskfile.Raw, ignored: Collection[int], *, is_alone: bool) -> Objects:
    """Each value is one object. If the file `is_alone` for its photo and only black and white, each region is."""
    values = raw.values
    if raw.is_lossy:
        values = np.where(maskfile.channels(values).max(2) > 127, 255, 0)
    distinct = np.unique(maskfile.runs(values)[0])
    things = [
        value for value in distinct.tolist() if value % maskfile.COLOUR and value not in ignored
    ]
    if raw.palette and 255 in things and 254 not in things and len(things) > 1:
        things.remove(255)  # VOC's outline around each object
    if is_alone and len(things) == 1 and things[0] in _WHITES:
        numbers = cv2.connectedComponents((values == things[0]).astype(np.uint8))[1]
    else:
        numbers = (np.cumsum(np.isin(distinct, things)) * np.isin(distinct, things))[
            np.searchsorted(distinct, values)
        ]
    slices = filter(None, ndimage.find_objects(numbers))
    corners = [(across.start, down.start, across.stop, down.stop) for down, across in slices]
    roles = {value: IGNORED if value % maskfile.COLOUR else 0 for value in distinct.tolist()}
    roles |= dict.fromkeys(things, 1)
    # A pixel takes the role of the nearest value in the table, so the least id can stand for all.
    if IGNORED not in roles.values() and things and not maskfile.is_colour(things[0]):
        roles = {0: 0, things[0]: 1}
    boxes = np.reshape(corners, (-1, 4)) / np.tile(values.shape[::-1], 2)
    return Objects([[value, role] for value, role in roles.items()], boxes)


def counts_if_numbered(masks: Sequence[maskfile.Raw]) -> list[int]:
    """Return how many objects each mask has, if nearly all count up from 1 with one region for each id."""
    counts, are_single = [], []
    for raw in masks:
        ids = [v for v in np.unique(raw.values).tolist() if v and not (raw.palette and v == 255)]
        if ids == list(range(1, len(ids) + 1)) and not raw.is_lossy:
            counts.append(len(ids))
            for id_, place in enumerate(
                ndimage.find_objects(raw.values, len(ids)) if ids else (), 1
            ):
                inside = (raw.values[place] == id_).astype(np.uint8)
                are_single.append(cv2.connectedComponents(inside)[0] == 2)
    # An object that is partly hidden can be two regions.
    is_numbered = len(counts) >= 0.9 * len(masks) and sum(are_single) >= 0.7 * len(are_single)
    return counts if is_numbered else []
