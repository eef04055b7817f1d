"""Training boxes that look missing or wrong, because the model disagrees even after learning from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainmake.artifact.meta import Summary
from trainmake.decoders.photos import Photos
from trainmake.drawing.boxes import GREEN, RED, Mark
from trainmake.tables import boxes, spreadsheet
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.rows import Array
from trainmake.tasks import gallery
from trainmake.tasks.base import Scored
from trainmake.tasks.checked import Checked
from trainmake.tasks.detection import matching, review

ROWS = 1000
"""The most training photos that are looked at."""
_NEAR = 0.3
_SHOWN = 60


class _Suspect(NamedTuple):
    score: float
    row: int
    box: Array
    problem: str


def _of_photo(
    names: Sequence[str], row: int, truth: Array, found: Array, threshold: float
) -> Iterator[_Suspect]:
    truth, verdict = (
        boxes.present(truth),
        matching.judged(truth, found[found[:, SCORE] >= threshold]),
    )
    for box in verdict.false:
        name, on_missed = names[int(box[CLASS])], matching.overlap(box[None], verdict.missed)[0]
        if matching.overlap(box[None], truth).max(initial=0) < _NEAR:
            yield _Suspect(box[SCORE], row, box, f"{name} has no box")
        elif on_missed.max(initial=0) >= matching.SAME_THING:
            given = verdict.missed[on_missed.argmax()]
            yield _Suspect(box[SCORE], row, given, f"{names[int(given[CLASS])]} looks like {name}")
    for box in verdict.missed:
        if matching.overlap(found, box[None]).max(initial=0) < _NEAR:
            yield _Suspect(threshold, row, box, f"no {names[int(box[CLASS])]} is seen")


def write(
    names: Sequence[str],
    train: Scored,
    threshold: float,
    checked: Checked,
    photos: Photos,
    folder: Path,
) -> Summary:
    """Write suspects.csv and suspects.png, the surest first, and return entries for the summary."""
    found = [
        suspect
        for row, truth in enumerate(train.truth)
        for suspect in _of_photo(
            names, row, truth, matching.found_in(train.outputs, row), threshold
        )
        if not checked.has(train.records[row]["id"], suspect.problem)
    ]
    found.sort(key=lambda each: -each.score)
    header, rows = ["id", "problem", "score", *review.CORNER_NAMES, "photo"], []
    tiles: list[gallery.Tile] = []
    for score, row, box, problem in found:
        record = train.records[row]
        corners = review.in_pixels(box, max(record["size"]))
        rows.append([record["id"], problem, round(float(score), 3), *corners, photos.name(record)])
        if len(tiles) < _SHOWN:
            others = [Mark(each[CORNERS], GREEN) for each in boxes.present(train.truth[row])]
            tiles.append(review.tile(record, problem, [Mark(box[CORNERS], RED, problem), *others]))
    spreadsheet.write(folder / "suspects.csv", header, rows)
    gallery.show(
        folder / "suspects.png", photos, tiles, total=len(rows), table="suspects.csv", large=True
    )
    listed = [dict(zip(header, row, strict=True)) for row in rows[:_SHOWN]]
    return {"n_suspects": len(rows), "suspects": listed}
