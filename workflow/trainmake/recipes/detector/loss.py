"""The detector's loss, with task-aligned assignment (Feng et al., 2021).

Each true box is taught to the few cells inside it whose score and overlap are already the best. Their
presence learns that overlap, so a score ranks boxes by their fit. Presence is learnt apart from the class,
so that a rare class gains from every other's boxes. In a short run that more than doubles the mAP.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.recipes.detector.network import Cells
from trainmake.recipes.detector.suppression import overlaps
from trainmake.tables.boxes import CLASS, CORNERS, STANDING, Standing

CELLS_EACH = 10
_OVERLAP_POWER = 6
_TINY = 1e-7
_CLASS_WEIGHT, _BOX_WEIGHT = 1.0, 4.0
_MOST_IN_A_VIEW = 512
"""A view's further boxes are dropped, since the memory grows with boxes times cells."""


class Targets(NamedTuple):
    corners: Tensor
    """(B,P,4): the box of each cell that has one."""
    labels: Tensor
    """(B,P): that box's class."""
    weights: Tensor
    """(B,P): 1 for each box's best cell, less for its others, and 0 for the rest."""
    presence: Tensor
    """(B,P): those weights, times the best overlap that the box's cells reach."""
    counted: Tensor
    """(B,P): false for a cell in a crowd or a difficult box, unless it has a box to learn."""


def _needed_rows(is_padding: Tensor) -> int:
    """Return the most boxes that a photo has. On a GPU, counting them would make the host wait."""
    return max(int((~is_padding).sum(1).max()), 1) if is_padding.is_cpu else is_padding.shape[1]


def packed(boxes: Tensor, limit: int | None = None) -> Tensor:
    """Move the padding to the end, and keep only the rows that are needed, up to `limit`."""
    is_padding = boxes[..., CLASS] < 0
    most = _needed_rows(is_padding)
    order = is_padding.byte().argsort(dim=1, stable=True)[:, : min(most, limit or most)]
    return boxes.gather(1, order[..., None].expand(-1, -1, 6))


@torch.no_grad()
def assigned(cells: Cells, boxes: Tensor) -> Targets:
    """Decide what each cell should say, given the (B,M,6) true boxes."""
    boxes = packed(boxes, _MOST_IN_A_VIEW)
    corners, labels = boxes[..., CORNERS], boxes[..., CLASS].long()
    is_ordinary = ((labels >= 0) & (boxes[..., STANDING] == Standing.ORDINARY))[..., None]
    is_ignored, labels = (labels >= 0)[..., None] & ~is_ordinary, labels.clamp_min(0)
    (x, y), (left, top, right, bottom) = cells.centres.T, corners[:, :, None].unbind(3)
    inside = (x > left) & (x < right) & (y > top) & (y < bottom)
    # A box between the cells' centres gets the nearest one.
    distance = (2 * x - left - right).square() + (2 * y - top - bottom).square()
    inside.scatter_(2, distance.argmin(2, keepdim=True), True)
    shared, united = overlaps(corners, cells.corners)
    overlap = shared / united.clamp_min(1e-12)
    chances = cells.presence.sigmoid()[:, None]
    merit = (chances.sqrt() * overlap**_OVERLAP_POWER + 1e-30) * (inside & is_ordinary)
    best = merit.topk(min(CELLS_EACH, len(x)), 2).indices
    chosen = torch.zeros_like(inside).scatter_(2, best, True) & (merit > 0)
    owner = ((overlap + 1) * chosen).argmax(1, keepdim=True)
    chosen &= torch.zeros_like(chosen).scatter_(1, owner, True)
    merit, overlap = merit * chosen, overlap * chosen
    weights = merit / merit.amax(2, keepdim=True).clamp_min(1e-30)
    owner = owner[:, 0]
    return Targets(
        corners=corners.gather(1, owner[..., None].expand(-1, -1, 4)),
        labels=labels.gather(1, owner),
        weights=weights.amax(1),
        presence=(weights * overlap.amax(2, keepdim=True)).amax(1),
        counted=chosen.any(1) | ~(inside & is_ignored).any(1),
    )


def _misfit(found: Tensor, wanted: Tensor) -> Tensor:
    """Return the GIoU loss of each of (B,P,4) boxes. torchvision's makes the host wait for a GPU."""
    shared, united = (
        each.reshape(found.shape[:2])
        for each in overlaps(*(b.reshape(-1, 1, 4) for b in (found, wanted)))
    )
    across, down = (
        torch.maximum(found, wanted)[..., 2:] - torch.minimum(found, wanted)[..., :2]
    ).unbind(2)
    return 2 - shared / (united + _TINY) - united / (across * down + _TINY)


def terms(cells: Cells, boxes: Tensor, class_weights: Tensor) -> dict[str, Tensor]:
    wanted = assigned(cells, boxes)

    def mean(losses: Tensor, weights: Tensor) -> Tensor:
        return (losses * weights).sum() / weights.sum().clamp_min(1)

    entropy = F.binary_cross_entropy_with_logits(cells.presence, wanted.presence, reduction="none")
    presence = (entropy * wanted.counted).sum() / wanted.weights.sum().clamp_min(1)
    errors = -cells.logits.log_softmax(2).gather(2, wanted.labels[..., None])[..., 0]
    classes = mean(errors, wanted.weights.sqrt() * class_weights[wanted.labels])
    fit = mean(_misfit(cells.corners, wanted.corners), wanted.weights)
    loss = presence + _CLASS_WEIGHT * classes + _BOX_WEIGHT * fit
    return {"loss": loss, "presence": presence, "classes": classes, "fit": fit}
