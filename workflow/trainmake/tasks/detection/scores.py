"""COCO's box mAP, and the figures at a score threshold."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from trainmake.tables import boxes
from trainmake.tables.boxes import CLASS, PADDING, SCORE, STANDING, Standing
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.detection import matching

_BASELINE_SAMPLE, _BASELINE_BOXES = 2000, 100
_COCO = Params("bbox")
_BLOCK = 200
"""pycocotools holds a kilobyte for each box, so it is given this many photos at a time."""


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


class _Matches(NamedTuple):
    """One class's boxes in some photos."""

    true_photos: Array
    """The photo of each true box that counts."""
    photos: Array
    """The photo of each found box."""
    scores: Array
    right: Array
    """(n,overlaps): whether each found box shows a true one, at each of COCO's limits on overlap."""
    ignored: Array


def _matches(truth: Array, outputs: NamedArrays, rows: range) -> Iterator[tuple[int, _Matches]]:
    """Yield each class with pycocotools' verdicts on its boxes in these photos."""
    found = [matching.found_in(outputs, row) for row in rows]
    with contextlib.redirect_stdout(io.StringIO()):
        true = _as_dataset([boxes.present(truth[row]) for row in rows], is_truth=True)
        coco = COCOeval(true, _as_dataset(found, is_truth=False), "bbox")
        coco.params.catIds = [*true.cats, *coco.cocoDt.cats]
        coco.params.areaRng, coco.params.maxDets = [[0, 2]], [max(map(len, found))]
        coco.evaluate()
    for place, number in enumerate(coco.params.catIds):
        results = list(filter(None, coco.evalImgs[place * len(rows) :][: len(rows)]))
        photos = [rows[each["image_id"]] for each in results]
        matched, ignored = (
            np.hstack([each[key] for each in results]).T > 0 for key in ("dtMatches", "dtIgnore")
        )
        yield (
            int(number),
            _Matches(
                np.repeat(photos, [(each["gtIgnore"] == 0).sum() for each in results]),
                np.repeat(photos, [len(each["dtScores"]) for each in results]),
                np.concatenate([each["dtScores"] for each in results]),
                matched & ~ignored,
                ignored,
            ),
        )


class _Ranking:
    """One class's found boxes over all photos, best first."""

    def __init__(self, blocks: list[_Matches]) -> None:
        whole = _Matches(*map(np.concatenate, zip(*blocks, strict=True)))
        order = np.argsort(-whole.scores, kind="stable")
        self._true_photos, self._photos = whole.true_photos, whole.photos[order]
        self._places = [
            (np.flatnonzero(right[order]), np.flatnonzero(ignored[order]))
            for right, ignored in zip(whole.right.T, whole.ignored.T, strict=True)
        ]

    def precision(self, times: Array) -> Array | None:
        """Return the average precision at each overlap if each photo counts `times`, or None without a true box."""
        wanted, weights, averages = times[self._true_photos].sum(), times[self._photos], []
        if not wanted:
            return None
        seen = weights.cumsum()
        for right, ignored in self._places:
            hits = weights[right].cumsum()
            excused = np.append(0, weights[ignored].cumsum())[np.searchsorted(ignored, right)]
            precision = np.append(hits / np.maximum(seen[right] - excused, 1), 0)
            best = np.maximum.accumulate(precision[::-1])[::-1]
            averages.append(best[np.searchsorted(hits / wanted, _COCO.recThrs)].mean())
        return np.array(averages)


class AveragePrecision:
    """pycocotools' matching of some photos' boxes, summed as it does, but over any resample of the photos."""

    def __init__(self, truth: Array, outputs: NamedArrays) -> None:
        self._count, blocks = len(truth), defaultdict(list)
        for start in range(0, self._count, _BLOCK):
            for number, each in _matches(truth, outputs, range(self._count)[start:][:_BLOCK]):
                blocks[number].append(each)
        self._rankings = {number: _Ranking(blocks.pop(number)) for number in sorted(blocks)}
        self.by_class = self._by_class(np.ones(self._count, int))
        """For each class with true boxes, its average precision at overlaps from 0.5 to 0.95."""

    def _by_class(self, times: Array) -> dict[int, Array]:
        found = {number: each.precision(times) for number, each in self._rankings.items()}
        return {number: each for number, each in found.items() if each is not None}

    def mean(self) -> Array:
        """Return the mean over the classes, at each overlap."""
        return self._mean(self.by_class)

    @staticmethod
    def _mean(by_class: dict[int, Array]) -> Array:
        return np.mean([*by_class.values()], 0) if by_class else np.zeros(len(_COCO.iouThrs))

    def resampled(self, rows: Array) -> Array:
        """Return `mean` for these photos, which may repeat."""
        return self._mean(self._by_class(np.bincount(rows, minlength=self._count)))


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
