"""Which of a segmenter's or a detector's classes make a photo defective."""

from collections.abc import Sequence

from trainmake.config.decide import Decide
from trainmake.datasets.names import places_among
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.masks import BACKGROUND


def defects(names: Sequence[str], goal: Decide, *, cover_the_photo: bool) -> list[int]:
    """Return the classes' numbers. If they `cover_the_photo`, as masks do, one must be left for what is good."""
    if goal.positive is not None:
        places = places_among(names, [goal.positive], -1)
        if places[0] < 0:
            raise UserError(
                f"decide.positive: there is no class '{goal.positive}'. {nearest(goal.positive, names)}"
            )
        return places
    if cover_the_photo and BACKGROUND not in names:
        raise UserError(f"decide needs `positive`, the class to flag: one of {examples(names)}.")
    return [
        number for number, name in enumerate(names) if not cover_the_photo or name != BACKGROUND
    ]
