"""The detector's loss, with task-aligned assignment (Feng et al., 2021).

Each true box is taught to the few cells inside it whose score and overlap are already the best. Their
scores learn that overlap, by a quality focal loss (Li et al., 2020), so a score ranks boxes by their fit.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from trainmake.recipes.detector.network import Cells
from trainmake.recipes.detector.suppression import overlaps
from trainmake.tables.boxes import CLASS, CORNERS, STANDING, Standing

_CELLS_EACH = 10
_OVERLAP_POWER = 6
_BOX_WEIGHT = 2.5
_MOST_IN_A_VIEW = 512
"""A view's further boxes are dropped, since the memory grows with boxes times cells."""


class Targets(NamedTuple):
    corners: Tensor
    """(B,P,4): the box of each cell that has one."""
    scores: Tensor
    """(B,P,classes)"""
    counted: Tensor
    """(B,P): false for a cell in a crowd or a difficult box, unless it has a box to learn."""


def packed(boxes: Tensor, limit: int | None = None) -> Tensor:
    """Move the padding to the end, and cut it off as far as is possible without waiting for a GPU."""
    is_padding = boxes[..., CLASS] < 0
    most = max(int((~is_padding).sum(1).max()), 1) if boxes.is_cpu else boxes.shape[1]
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
    chances = cells.logits.mT.gather(1, labels[..., None].expand_as(overlap)).sigmoid()
    merit = (chances.sqrt() * overlap**_OVERLAP_POWER + 1e-30) * (inside & is_ordinary)
    best = merit.topk(min(_CELLS_EACH, len(x)), 2).indices
    chosen = torch.zeros_like(inside).scatter_(2, best, True) & (merit > 0)
    owner = ((overlap + 1) * chosen).argmax(1, keepdim=True)
    chosen &= torch.zeros_like(chosen).scatter_(1, owner, True)
    merit, overlap = merit * chosen, overlap * chosen
    quality = merit / merit.amax(2, keepdim=True).clamp_min(1e-30) * overlap.amax(2, keepdim=True)
    owner, quality = owner.mT, quality.amax(1)[..., None]
    scores = torch.zeros_like(cells.logits).scatter_(2, labels[..., None].gather(1, owner), quality)
    counted = chosen.any(1) | ~(inside & is_ignored).any(1)
    return Targets(corners.gather(1, owner.expand(-1, -1, 4)), scores, counted)


def terms(cells: Cells, boxes: Tensor) -> dict[str, Tensor]:
    wanted = assigned(cells, boxes)
    weight, total = wanted.scores.sum(2), wanted.scores.sum().clamp_min(1)
    entropy = F.binary_cross_entropy_with_logits(cells.logits, wanted.scores, reduction="none")
    focal = (entropy * (cells.logits.sigmoid() - wanted.scores).square()).sum(2)
    classes = (focal * wanted.counted).sum() / total
    fit = (generalized_box_iou_loss(cells.corners, wanted.corners) * weight).sum() / total
    return {"loss": classes + _BOX_WEIGHT * fit, "classes": classes, "fit": fit}
