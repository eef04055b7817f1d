"""Cross-entropy and a soft IoU, on masks as the training views see them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.tables.masks import IGNORED

_AIM_STRIDE = 8


def targets(masks: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return a grid of (B,M,4) points for views to aim at, and the (B,M) weights of their classes."""
    sampled = masks[:, _AIM_STRIDE // 2 :: _AIM_STRIDE, _AIM_STRIDE // 2 :: _AIM_STRIDE]
    sides = sampled.shape[1:]
    lines = ((torch.arange(count, device=masks.device) + 0.5) / max(sides) for count in sides)
    points = torch.cartesian_prod(*lines).flip(1).repeat(1, 2)
    by_value = F.pad(weights, (0, IGNORED + 1 - len(weights)))
    return points.expand(len(masks), -1, -1), by_value[sampled.flatten(1).long()]


def moved(masks: Tensor, views: Tensor, side: int) -> Tensor:
    """Return the (B,side,side) classes that (B,9) views show. What lies outside the canvas is ignored."""
    grid = F.affine_grid(views[:, :6].reshape(-1, 2, 3), [len(views), 1, side, side], False)
    shifted = F.grid_sample(IGNORED - masks[:, None].float(), grid, "nearest", align_corners=False)
    return IGNORED - shifted[:, 0].long()


def terms(logits: Tensor, masks: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """The IoU term counts each class of the batch alike, as mIoU does, however few its pixels."""
    numbers = torch.arange(logits.shape[1], device=logits.device)
    is_true, log_chances = masks[:, None] == numbers[:, None, None], logits.log_softmax(1)
    chances, over = log_chances.exp() * (masks != IGNORED)[:, None], (0, 2, 3)
    true, shared = is_true.sum(over), (chances * is_true).sum(over)
    # Sums, since `nll_loss` has no deterministic form for maps on a GPU.
    entropy = -((log_chances * is_true).sum(over) @ weights) / (true * weights).sum().clamp(min=1)
    ious = shared / (chances.sum(over) + true - shared).clamp(min=1)
    missed = ((1 - ious) * (true > 0)).sum() / (true > 0).sum().clamp(min=1)
    return {"loss": entropy + missed, "cross_entropy": entropy, "iou_loss": missed}
