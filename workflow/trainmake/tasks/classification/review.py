"""Reports of a classifier's mistakes: every prediction, the worst confusions, and the photos."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.decoders.photos import Photos, Record
from trainmake.errors import examples
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.base import Scored
from trainmake.tasks.classification.scores import Classes
from trainmake.tasks.gallery import SHOWN, show

_CONFUSIONS = 15
_PLOTTED = 30


@dataclass(frozen=True)
class Answer:
    record: Record
    label: str
    predicted: str
    """For multilabel data, `label` and `predicted` are class names joined by `; `."""
    confidence: float
    """The model's probability that the whole prediction is right."""
    doubt: float
    """The probability of the likeliest wrong answer minus that of the label, from -1 to 1."""


def answers(classes: Classes, scored: Scored) -> list[Answer]:
    chances, found = classes.chances(scored.outputs["logits"]), []
    for record, truth, row in zip(scored.records, scored.truth, chances, strict=True):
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


def mistakes(found: Sequence[Answer], photos: Photos, folder: Path, *, multilabel: bool) -> Summary:
    """Write predictions.csv and mistakes.png, and return what to add to the summary.

    Only val's mistakes are shown, so that the test split guides none of the user's choices.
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
    confusions = [
        {"label": label, "taken_for": predicted, "photos": count, "of": sizes[label]}
        for (label, predicted), count in pairs.most_common(_CONFUSIONS)
    ]
    return {"confusions": confusions}


def each_class(classes: Classes, val: Scored, folder: Path) -> Summary:
    """Write each class's result to classes.csv and classes.png, and return what to add to the summary."""
    scores, counts = classes.each(val.truth, val.outputs["logits"]), classes.counts(val.truth)
    measure = "average_precision" if classes.multilabel else "recall"
    shares = counts / len(val.truth)
    rows = [
        {
            "class": name,
            "n_val": int(count),
            measure: round(float(score), 4) if count else None,
            "chance": round(float(share), 4),
        }
        for name, count, score, share in zip(classes.names, counts, scores, shares, strict=True)
    ]
    spreadsheet.write(folder / "classes.csv", list(rows[0]), (row.values() for row in rows))
    _plot(classes.names, scores, shares, measure.replace("_", " "), folder / "classes.png")
    if absent := [row["class"] for row in rows if not row["n_val"]]:
        console.warn(
            f"{len(absent)} classes have no held-out example and are left out of the score: {examples(absent)}"
        )
    return {"classes": classes.names, "per_class": rows, "classes_left_out": absent}


def _plot(names: list[str], scores: Array, shares: Array, measure: str, path: Path) -> None:
    from trainmake.drawing.plots import plot

    scored = [place for place in np.argsort(scores) if not np.isnan(scores[place])]
    order = sorted(scored[:_PLOTTED], reverse=True)  # from the top, as in every list of classes
    with plot(path, height=1.1 + 0.15 * len(order)) as axes:
        axes.barh(range(len(order)), scores[order], label=measure)
        axes.plot(shares[order], range(len(order)), "k|", label="chance")
        labels = [_shortened(console.printable(names[place])) for place in order]
        axes.set_yticks(range(len(order)), labels, fontsize=7)
        axes.set(xlim=(0, 1), ylim=(-0.6, len(order) - 0.4))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _shortened(name: str) -> str:
    """Cut out the middle of a long name, since long names often differ only at their ends."""
    return name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"
