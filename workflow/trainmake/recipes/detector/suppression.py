"""From every cell's box to a fixed number of final boxes.

It uses only fixed shapes and plain operators, so the workflow and every runtime run this same module.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.dense.decision import Decision
from trainmake.recipes.detector.network import DetectionHead
from trainmake.tables.boxes import LEAST_SCORE

_ROUNDS = 8
"""The result is that of greedy suppression, unless more boxes than this overlap in a chain."""
_LEAST_VOTES = LEAST_SCORE**2 / 2
"""Every box that is given out has more, and fp16 can hold it."""


def overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B,M,N) areas of intersection and of union of (B,M,4) and (B,N,4) boxes."""
    ours, theirs = first[:, :, None].unbind(3), second[:, None].unbind(3)
    across, down = (
        (torch.minimum(ours[n + 2], theirs[n + 2]) - torch.maximum(ours[n], theirs[n])).relu()
        for n in (0, 1)
    )
    areas = [(right - left) * (bottom - top) for left, top, right, bottom in (ours, theirs)]
    shared = across * down
    return shared, areas[0] + areas[1] - shared


def _rows(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(1, places[..., None].expand(-1, -1, 4))


def suppressed(
    corners: Tensor, chances: Tensor, candidates: int, count: int, max_overlap: float
) -> tuple[Tensor, Tensor, Tensor]:
    """From (B,P,4) boxes and (B,P,classes) chances, return `count` boxes, scores and labels, best first.

    Only the best `candidates` are looked at, since the cost grows with their square.
    """
    cells, classes = map(int, chances.shape[1:])
    tried = min(candidates, cells * classes)
    scores, places = chances.flatten(1).topk(tried)
    # OpenCV 4 holds every number as a float, so it needs the floor.
    cell = places.div(classes, rounding_mode="trunc").float().floor().long()
    # LiteRT multiplies by a rounded reciprocal, which can fall just short of a whole number.
    cell = cell + (places - cell * classes >= classes).long()
    corners, labels = _rows(corners, cell), places - cell * classes
    shared, united = overlaps(corners, corners)
    rivals = (shared > max_overlap * united).float() * (
        labels[:, :, None] == labels[:, None]
    ).float()
    kept = (scores >= 0).float()  # from constant ones, an exporter would store the triangle below
    rank = kept.cumsum(1)
    beats = rivals * (rank[:, :, None] < rank[:, None]).float()
    for _ in range(_ROUNDS):
        kept = (1 - (kept[:, None] @ beats)[:, 0]).relu()
    # A kept box becomes the weighted mean of its rivals, which evens out each one's error.
    votes = rivals @ (F.pad(corners, (0, 1), value=1.0) * scores[..., None].square())
    corners = votes[..., :4] / votes[..., 4:].clamp_min(_LEAST_VOTES)
    scores, places = (scores * kept * (scores >= LEAST_SCORE).float()).topk(min(count, tried))
    corners, labels = _rows(corners, places), labels.gather(1, places)
    spare = max(count - tried, 0)
    if spare:
        corners = F.pad(corners, (0, 0, 0, spare))
        scores, labels = F.pad(scores, (0, spare)), F.pad(labels, (0, spare))
    return corners * (scores > 0).float()[..., None], scores, labels * (scores > 0).long()


class FinalBoxes(nn.Module):
    """From the trunk's maps, and perhaps the photo's (B,2) size, to `boxes`, `scores`, `labels` and any decision.

    The boxes are in the photo's pixels, or without its size in those of the canvas, which has the `sides`.
    """

    def __init__(
        self,
        head: DetectionHead,
        sides: tuple[int, int],
        candidates: int,
        count: int,
        max_overlap: float,
        decision: Decision | None,
    ) -> None:
        super().__init__()
        self.decision = decision
        self.head, self.sides, self.side = head, sides, max(sides)
        self.candidates, self.count, self.max_overlap = candidates, count, max_overlap

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        maps, size = (given[:-1], given[-1]) if given[-1].ndim == 2 else (given, None)
        cells = self.head(maps)
        chances = cells.chances()
        if size is not None:
            across, down = (size[:, n] * (self.side / self.sides[n]) for n in (0, 1))
            longest = torch.maximum(across, down)[
                :, None, None
            ]  # the canvas's side, in the photo's pixels
            # The padding shows nothing.
            chances = chances * (cells.centres * longest < size[:, None]).float().amin(
                2, keepdim=True
            )
        corners, scores, labels = suppressed(
            cells.corners, chances, self.candidates, self.count, self.max_overlap
        )
        decided = self.decision.of_boxes(scores, labels) if self.decision else ()
        if size is None:
            edges = torch.tensor(self.sides * 2, dtype=torch.float32, device=corners.device)
            return torch.minimum(corners.relu() * self.side, edges), scores, labels, *decided
        limits = torch.cat([size, size], 1)[:, None]
        return torch.minimum(corners.relu() * longest, limits), scores, labels, *decided
