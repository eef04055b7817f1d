"""COCO's box mAP, and the figures at a score threshold."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from trainmake.tables import boxes
from trainmake.tables.boxes import CLASS, PADDING, SCORE, STANDING, Standing
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.detection import matching

_BASELINE_SAMPLE, _BASELINE_BOXES = 2000, 100


def _as_dataset(photos: list[Array], *, is_truth: bool) -> COCO:
    annotations: list[dict[str, Any]] = []
    for number, rows in enumerate(photos):
        for row, box in zip(rows.tolist(), matching.as_coco(rows).tolist(), strict=True):
            each = {"id": len(annotations) + 1, "image_id": number, "category_id": int(row[CLASS])}
            # COCO ignores a box whose area is out of range, which is just what a difficult box needs.
            area = -1 if is_truth and row[STANDING] == Standing.DIFFICULT else 1
            more = (
                {"iscrowd": row[STANDING] == Standing.CROWD} if is_truth else {"score": row[SCORE]}
            )
            annotations.append(each | more | {"bbox": box, "area": area})
    classes = sorted({each["category_id"] for each in annotations})
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": number} for number in range(len(photos))],
        "categories": [{"id": number} for number in classes],
        "annotations": annotations,
    }
    dataset.createIndex()
    return dataset


class _Ranked(NamedTuple):
    """One class's found boxes over all photos, best first."""

    photos: Array
    right: Array
    """(overlaps,n): whether each box shows a true one, at each of COCO's limits on overlap."""
    false: Array
    wanted: Array
    """(N,): each photo's true boxes."""


class AveragePrecision:
    """pycocotools' evaluation of some photos, which can then be summed over any resample of them."""

    def __init__(self, truth: Array, outputs: NamedArrays) -> None:
        self._count = len(truth)
        found = [matching.found_in(outputs, row) for row in range(len(truth))]
        with contextlib.redirect_stdout(io.StringIO()):
            true = _as_dataset(list(map(boxes.present, truth)), is_truth=True)
            self._coco = coco = COCOeval(true, _as_dataset(found, is_truth=False), "bbox")
            coco.params.areaRng, coco.params.areaRngLbl = [[0, 2]], ["all"]
            coco.params.maxDets = [max(map(len, outputs["scores"]))]
            coco.evaluate()
            coco.accumulate()
        precision = coco.eval["precision"][..., 0, 0].mean(1)
        self.by_class: dict[int, Array] = {
            int(number): each
            for number, each in zip(coco.params.catIds, precision.T, strict=True)
            if each[0] >= 0
        }
        """For each class with true boxes, its average precision at overlaps from 0.5 to 0.95."""
        self._ranked = list(self._rankings())

    def mean(self) -> Array:
        """Return the mean over the classes, at each overlap."""
        return self._mean(list(self.by_class.values()))

    def _mean(self, classes: list[Array]) -> Array:
        return np.mean(classes, 0) if classes else np.zeros(len(self._coco.params.iouThrs))

    def _rankings(self) -> Iterator[_Ranked]:
        for start in range(0, len(self._coco.evalImgs), self._count):
            results = list(filter(None, self._coco.evalImgs[start : start + self._count]))
            order = np.argsort([-s for each in results for s in each["dtScores"]], kind="stable")
            photos = np.array([e["image_id"] for e in results for _ in e["dtScores"]], int)[order]
            matched, ignored = (
                np.hstack([each[key] for each in results])[:, order] > 0
                for key in ("dtMatches", "dtIgnore")
            )
            wanted = np.zeros(self._count)
            wanted[[e["image_id"] for e in results]] = [(e["gtIgnore"] == 0).sum() for e in results]
            yield _Ranked(photos, matched & ~ignored, ~matched & ~ignored, wanted)

    def resampled(self, rows: Array) -> Array:
        """Return `mean` for these photos, which may repeat. pycocotools' own sum is too slow for a bootstrap."""
        times, classes = np.bincount(rows, minlength=self._count), []
        for photos, right, false, wanted in self._ranked:
            total = wanted @ times
            if total:
                hits, alarms = ((each * times[photos]).cumsum(1) for each in (right, false))
                precision = np.pad(hits / np.maximum(hits + alarms, 1), [(0, 0), (0, 1)])
                best = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
                places = [np.searchsorted(each / total, self._coco.params.recThrs) for each in hits]
                classes.append(np.take_along_axis(best, np.array(places), 1).mean(1))
        return self._mean(classes)


class BoxCounts(NamedTuple):
    """(N,classes) numbers of boxes at a score threshold."""

    right: Array
    false: Array
    missed: Array

    @classmethod
    def of(cls, truth: Array, outputs: NamedArrays, classes: int, threshold: float) -> "BoxCounts":
        counted = [
            [np.bincount(rows[:, CLASS].astype(int), minlength=classes) for rows in verdict]
            for verdict in matching.verdicts(truth, outputs, threshold)
        ]
        return cls(*np.array(counted).swapaxes(0, 1))

    def figures(self, rows: Array | slice, classes: int | slice = slice(None)) -> dict[str, float]:
        """Return the precision, the recall, and a photo's mean error in its counts, summed over the classes."""
        right, false, missed = (each[rows, classes] for each in self)
        return {
            "precision": float(right.sum() / max(right.sum() + false.sum(), 1)),
            "recall": float(right.sum() / max(right.sum() + missed.sum(), 1)),
            "count_error": float(np.abs(false - missed).sum() / len(right)),
        }


def best_threshold(truth: Array, outputs: NamedArrays) -> float | None:
    """Return the score threshold with the best F1 over all classes, or None if no box is right."""
    verdicts = matching.verdicts(truth, outputs)
    right, false, missed = (np.concatenate(kind)[:, SCORE] for kind in zip(*verdicts, strict=True))
    if not len(right):
        return None
    scores = np.concatenate([right, false])
    order = np.argsort(-(scores), kind="stable")
    f1 = np.cumsum(order < len(right)) / (np.arange(1, len(order) + 1) + len(right) + len(missed))
    last, following = np.append(scores[order], 0)[f1.argmax() :][:2]
    # Halfway to the next box, so that no val box sits on the threshold.
    return round(float(last + following) / 2, 4)


def commonest_boxes(truth: Array) -> NamedArrays:
    """Return outputs that give every photo the boxes that most often recur among `truth`."""
    rows = np.concatenate(list(map(boxes.ordinary, truth)))
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_BASELINE_SAMPLE]]
    alike = (matching.overlap(rows, rows) >= matching.SAME_THING) & (
        rows[:, None, CLASS] == rows[:, CLASS]
    )
    chosen, is_open = np.full((_BASELINE_BOXES, 6), PADDING, np.float32), np.ones(len(rows), bool)
    for target in chosen:
        if is_open.any():
            votes = (alike & is_open).sum(1) * is_open
            best = votes.argmax()
            target[:], is_open = [*rows[best, :SCORE], votes[best]], is_open & ~alike[best]
    each = np.broadcast_to(chosen, (len(truth), *chosen.shape))
    return {
        "labels": each[..., CLASS],
        "boxes": each[..., boxes.CORNERS],
        "scores": each[..., SCORE],
    }
