"""Reports of a classifier's mistakes: every prediction, the worst confusions, and the photos."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.decoders.photos import Photos, Record
from trainmake.drawing import heatmaps
from trainmake.errors import examples
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.base import Scored
from trainmake.tasks.classification.decisions import UNKNOWN, is_known
from trainmake.tasks.classification.scores import Classes
from trainmake.tasks.gallery import MOST, Tile, show

_CONFUSIONS = 15
_PLOTTED = 30


@dataclass(frozen=True)
class ReviewedPhoto:
    record: Record
    label: str
    predicted: str
    """For multilabel data, `label` and `predicted` are class names joined by `; `."""
    confidence: float
    """The model's probability that the whole prediction is right."""
    doubt: float
    """The probability of the likeliest wrong answer minus that of the label, from -1 to 1."""


def answers(classes: Classes, scored: Scored) -> list[ReviewedPhoto]:
    chances, found = classes.each_rows_chances(scored.outputs["logits"]), []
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
            ReviewedPhoto(record, given, said, round(float(confidence), 4), round(float(doubt), 4))
        )
    return found


def format_decision(classes: Classes, decision: Array) -> str:
    """Return one photo's decision in words."""
    if (decision == UNKNOWN).any():
        return "(unknown)"
    numbers = np.flatnonzero(decision) if classes.multilabel else [int(decision)]
    return "; ".join(classes.names[number] for number in numbers)


def predictions(classes: Classes, splits: Iterable[Scored], folder: Path) -> None:
    """Write predictions.csv, with a row for each held-out photo."""
    splits = list(splits)
    extras = [name for name in ("decision", "novelty") if name in splits[0].outputs]

    def rows(scored: Scored) -> Iterator[list[object]]:
        chances = classes.each_rows_chances(scored.outputs["logits"], np.float64)
        for number, answer in enumerate(answers(classes, scored)):
            more = [
                format_decision(classes, value) if name == "decision" else round(float(value), 4)
                for name in extras
                for value in [scored.outputs[name][number]]
            ]
            said = answer.label, answer.predicted, answer.confidence
            yield [
                answer.record["id"],
                answer.record["split"],
                *said,
                *more,
                *next(chances).round(4).tolist(),
            ]

    header = ["id", "split", "label", "predicted", "confidence", *extras]
    header += (f"chance_{name}" for name in classes.names)
    spreadsheet.write(
        folder / "predictions.csv", header, (row for each in splits for row in rows(each))
    )


def _wrong(
    classes: Classes, scored: Scored, found: list[ReviewedPhoto]
) -> Iterator[tuple[float, str, Tile]]:
    """Yield how sure each wrong answer is, that answer, and its tile. With decisions, the answers are theirs."""
    outputs = scored.outputs
    decided = outputs.get("decision", classes.likeliest(outputs["logits"]))
    chances, known = classes.each_rows_chances(outputs["logits"]), is_known(decided)
    for n, (photo, row) in enumerate(zip(found, chances, strict=True)):
        said = format_decision(classes, decided[n])
        if known[n] and said != photo.label:
            sure = photo.confidence if classes.multilabel else float(row[decided[n]])
            heat = (
                partial(heatmaps.laid_over, outputs["heatmap"][n]) if "heatmap" in outputs else None
            )
            caption = (
                f"is {photo.label}",
                f"said {said}",
                f"{sure:.0%} sure, {photo.record['split']}",
            )
            panels = {"The photo": None, "What spoke for the answer": heat} if heat else {}
            yield sure, said, Tile(photo.record, caption, heat, panels, group=photo.label)


def mistakes(classes: Classes, splits: Iterable[Scored], photos: Photos, folder: Path) -> Summary:
    """Write mistakes.png with the weakest classes first, and return the worst confusions."""
    sizes, wrong = Counter[str | None](), list[tuple[float, str, Tile]]()
    for scored in splits:
        found = answers(classes, scored)
        sizes.update(each.label for each in found)
        wrong += _wrong(classes, scored, found)
    missed = Counter(tile.group for *_, tile in wrong)

    def order(sure: float, said: str, tile: Tile) -> tuple[float, str, float]:
        return -missed[tile.group] / sizes[tile.group], str(tile.group), -sure

    tiles = [tile for *_, tile in sorted(wrong, key=lambda each: order(*each))[:MOST]]
    show(folder / "mistakes.png", photos, tiles, total=len(wrong), table="predictions.csv")
    if classes.multilabel:
        return {}
    pairs = Counter((tile.group, said) for _, said, tile in wrong)
    confusions = [
        {"label": label, "taken_for": predicted, "photos": count, "of": sizes[label]}
        for (label, predicted), count in pairs.most_common(_CONFUSIONS)
    ]
    return {"confusions": confusions}


def each_class(classes: Classes, held_out: Mapping[str, Scored], folder: Path) -> Summary:
    """Write each class's result to classes.csv and classes.png, and return what to add to the summary."""
    val = held_out["val"]
    scores, counts = classes.each(val.truth, val.outputs["logits"]), classes.counts(val.truth)
    measure = "average_precision" if classes.multilabel else "recall"
    shares = counts / len(val.truth)
    said = classes.likeliest(val.outputs["logits"])
    columns = {measure: scores, "chance": shares}
    if classes.multilabel:
        said = val.outputs.get("decision", said)
        columns["recall"] = classes.precisions(said, val.truth)  # precision with the roles swapped
    columns["precision"] = classes.precisions(val.truth, said)
    truth = np.concatenate([each.truth for each in held_out.values()])
    splits = [(each.truth, each.outputs["logits"]) for each in held_out.values()]
    columns[f"held_out_{measure}"], totals = classes.each_of_all(splits), classes.counts(truth)
    rows = [
        {"class": name, "n_val": int(counts[place])}
        | {
            key: None if np.isnan(each[place]) else round(float(each[place]), 4)
            for key, each in columns.items()
        }
        | {"n_held_out": int(totals[place])}
        for place, name in enumerate(classes.names)
    ]
    spreadsheet.write_records(folder / "classes.csv", rows)
    _plot(
        classes.names,
        columns[f"held_out_{measure}"],
        totals / len(truth),
        measure.replace("_", " "),
        folder / "classes.png",
    )
    absent = [row["class"] for row in rows if not row["n_val"]]
    if absent:
        console.warn(
            f"{len(absent)} classes have no val photo and are left out of the val score: {examples(absent)}"
        )
    return {"classes": classes.names, "per_class": rows, "classes_left_out": absent}


def _plot(names: list[str], scores: Array, shares: Array, measure: str, path: Path) -> None:
    from trainmake.drawing.plots import plot

    flawed = [place for place in np.argsort(scores, kind="stable") if scores[place] < 1]
    order = flawed[:_PLOTTED][::-1]  # bars are drawn from the bottom
    with plot(path, height=1.1 + 0.15 * len(order)) as axes:
        if not order:
            axes.text(0.5, 0.5, "Every class is perfect.", ha="center", transform=axes.transAxes)
        axes.barh(range(len(order)), scores[order], label=measure)
        axes.plot(shares[order], range(len(order)), "k|", label="chance")
        labels = [_shortened(console.printable(names[place])) for place in order]
        axes.set_yticks(range(len(order)), labels, fontsize=7)
        axes.set(xlim=(0, 1), ylim=(-0.6, max(len(order), 1) - 0.4))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _shortened(name: str) -> str:
    """Cut out the middle of a long name, since long names often differ only at their ends."""
    return name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"
