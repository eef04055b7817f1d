"""A classifier's mistakes on show: every prediction, the worst confusions, and the photos."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.decoders import imagefile
from trainmake.decoders.photos import Photos, Record
from trainmake.drawing.plots import gallery
from trainmake.recipes import scores
from trainmake.recipes.classes import Classes
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array

SHOWN = 24
_CONFUSIONS = 15
_THUMBNAIL = imagefile.Preprocessing(fit="squash", size=128)


@dataclass(frozen=True)
class Answer:
    record: Record
    label: str
    predicted: str
    """With several labels a photo, both are their names with `; ` between."""
    confidence: float
    """That the whole prediction is right."""
    doubt: float
    """How far the likeliest wrong answer is ahead of the label, from -1 to 1."""


def answers(
    classes: Classes, records: Sequence[Record], label: Array, logits: Array
) -> list[Answer]:
    chances = scores.probabilities(logits, multilabel=classes.multilabel)
    found = []
    for record, truth, row in zip(records, label, chances, strict=True):
        if classes.multilabel:
            given, said = (
                "; ".join(classes.names[n] for n in np.flatnonzero(each > 0.5))
                for each in (truth, row)
            )
            confidence, doubt = np.maximum(row, 1 - row).prod(), 2 * np.abs(row - truth).max() - 1
        else:
            given, said = classes.names[truth], classes.names[row.argmax()]
            confidence, doubt = row.max(), np.delete(row, truth).max() - row[truth]
        found.append(
            Answer(record, given, said, round(float(confidence), 4), round(float(doubt), 4))
        )
    return found


def show(
    path: Path, photos: Photos, records: Sequence[Record], captions: Sequence[Sequence[str]]
) -> None:
    """A sheet of those photos, unless there are none."""
    if records:
        gallery(path, photos.squares(records, _THUMBNAIL), captions)


def review(
    found: Sequence[Answer], photos: Photos, folder: Path, *, multilabel: bool
) -> dict[str, Any]:
    """Write predictions.csv and mistakes.png, and return what to add to the summary.

    Only val's mistakes are shown, since looking at the test split's would spend it.
    """
    spreadsheet.write(
        folder / "predictions.csv",
        ["id", "split", "label", "predicted", "confidence"],
        ([a.record["id"], a.record["split"], a.label, a.predicted, a.confidence] for a in found),
    )
    val = [each for each in found if each.record["split"] == "val"]
    wrong = sorted(
        (each for each in val if each.label != each.predicted), key=lambda a: -a.confidence
    )
    captions = [
        (f"is {a.label}", f"said {a.predicted}", f"{a.confidence:.0%} sure") for a in wrong[:SHOWN]
    ]
    show(folder / "mistakes.png", photos, [each.record for each in wrong[:SHOWN]], captions)
    if multilabel:
        return {}
    sizes, pairs = Counter(a.label for a in val), Counter((a.label, a.predicted) for a in wrong)
    return {
        "confusions": [
            {"label": label, "taken_for": predicted, "photos": count, "of": sizes[label]}
            for (label, predicted), count in pairs.most_common(_CONFUSIONS)
        ]
    }
