"""What an anomaly model's report has beside its decisions: a simple rival, and doubtful training photos."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from trainmake.decoders.photos import Photos, Record
from trainmake.tables import spreadsheet
from trainmake.tables.blocks import slices
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.tasks.anomaly.task import Anomaly
from trainmake.tasks.checked import Checked
from trainmake.tasks.gallery import show
from trainmake.tasks.inspection import review, scores
from trainmake.tasks.registry import THRESHOLD

_PROBLEM = "does not look good"


def auroc_by_pixels(good: Array, table: Table, is_defective: Array) -> float:
    """Score each row by how far its thumbnail lies from the nearest of the `good` ones."""
    from sklearn.metrics import pairwise_distances_argmin_min  # slow to import

    def flat(thumbnails: Array) -> Array:
        return thumbnails.reshape(len(thumbnails), -1).astype(np.float32)

    known = flat(good)
    blocks = (table.subset(range(len(table))[rows]) for rows in slices(len(table), known.shape[1]))
    distances = [
        pairwise_distances_argmin_min(flat(each.column("thumbnail")), known)[1] for each in blocks
    ]
    return scores.auroc(is_defective, np.concatenate(distances))


def write_suspects(
    task: Anomaly,
    records: Sequence[Record],
    unseen: NamedArrays,
    checked: Checked,
    photos: Photos,
    folder: Path,
) -> int:
    """List the training photos that a memory without them would reject, the worst first. Return their number."""
    found = unseen["score"]
    order = np.argsort(-found, kind="stable")[: np.count_nonzero(found >= task.about[THRESHOLD])]
    rows = [row for row in order.tolist() if not checked.has(records[row]["id"], _PROBLEM)]
    listed = (
        [records[n]["id"], _PROBLEM, round(float(found[n]), 4), photos.name(records[n])]
        for n in rows
    )
    spreadsheet.write(folder / "suspects.csv", ["id", "problem", "score", "photo"], listed)
    tiles = [
        review.tile(records[n], found[n], partial(task.draw_answer, unseen, n))
        for n in rows[: review.SHOWN]
    ]
    show(folder / "suspects.png", photos, tiles, total=len(rows), table="suspects.csv", large=True)
    return len(rows)
