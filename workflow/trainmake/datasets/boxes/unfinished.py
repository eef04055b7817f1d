"""Telling a labelling job that is unfinished from photos that show nothing."""

import itertools
from collections.abc import Sequence

from trainmake.datasets.names import natural_order
from trainmake.errors import examples
from trainmake.tables.index import Item, name_of

_LEAST_PHOTOS = 10
_MOST_ANYWHERE, _MOST_AT_THE_END = 0.4, 0.15
"""Larger shares of blank photos are seldom backgrounds that were added on purpose."""


def doubt(items: Sequence[Item], is_blank: Sequence[bool]) -> str | None:
    """Say why the labelling looks unfinished. `items` are those that would be learnt, blank or not."""
    blank = [name_of(item) for item in itertools.compress(items, is_blank)]
    if not _LEAST_PHOTOS <= len(blank) < len(items):
        return None
    run = 0
    for split in {item["split"] for item in items}:
        listed = [
            (name_of(i), b) for i, b in zip(items, is_blank, strict=True) if i["split"] == split
        ]
        for order in (listed, sorted(listed, key=lambda each: natural_order(each[0]))):
            length = len(list(itertools.takewhile(lambda each: each[1], reversed(order))))
            if length >= _LEAST_PHOTOS and length > _MOST_AT_THE_END * len(listed):
                run = max(run, length)
    if not run and len(blank) <= _MOST_ANYWHERE * len(items):
        return None
    return (
        f"{len(blank)} of its {len(items)} photos have no annotation{f', {run} of them in one run at the end' * bool(run)}: "
        f"{examples(blank)}. If they are still to be labelled, set `unannotated: unlabelled`. If they show nothing, "
        "set `unannotated: empty`."
    )
