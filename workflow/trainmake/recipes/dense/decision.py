"""The end of a file that passes or fails a photo, by the evidence for the classes that are defects."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainmake.recipes.base.pooling import top_mean

_CELLS = 4
"""A mean of several keeps one stray cell from failing a photo."""


class Decision(nn.Module):
    is_defect: Tensor

    def __init__(self, defects: Sequence[int], classes: int, threshold: float | None) -> None:
        """Without a `threshold`, every photo passes."""
        super().__init__()
        self.defects, self.threshold = defects, math.inf if threshold is None else threshold
        self.register_buffer(
            "is_defect", torch.tensor([float(n in defects) for n in range(classes)])
        )

    def forward(self, score: Tensor) -> tuple[Tensor, Tensor]:
        return score, (score >= self.threshold).long()

    def of_boxes(self, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A photo's score is that of the best among its (B,K) boxes that show a defect."""
        if len(self.defects) == 1:
            scores = scores * (labels == self.defects[0]).float()
        return self.forward(scores.amax(1))

    def of_cells(self, logits: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        """A photo's score is the mean chance of a defect in the likeliest few of its (B,h,w) `shown` cells."""
        chances = (logits.flatten(2).transpose(1, 2).softmax(2) * self.is_defect).sum(2)
        return self.forward(top_mean(chances * (shown.flatten(1) > 0).float(), _CELLS))
