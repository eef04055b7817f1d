"""The loss of a classifier of photos, from its labels and its teacher's stored logits."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.train.trainable import Batch


@dataclass(frozen=True)
class Loss:
    multilabel: bool
    alpha: float
    temperature: float
    smoothing: float = 0.0
    prior: Tensor | None = None
    """(classes,): the label loss's logit adjustment, so that logits need not learn class frequencies."""

    def _cross_entropy(self, logits: Tensor, target: Tensor, smoothing: float = 0.0) -> Tensor:
        if self.multilabel:
            return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(1)
        return F.cross_entropy(logits, target, reduction="none", label_smoothing=smoothing)

    def __call__(self, logits: Tensor, batch: Batch, teacher: Tensor | None) -> dict[str, Tensor]:
        target, labelled = batch["label"], batch["labelled"]
        if not self.multilabel:
            target = (
                target[:, None] == torch.arange(logits.shape[1], device=target.device)
            ).float()
        from_teacher = None
        if teacher is not None:
            softened = teacher.float() / self.temperature
            soft = softened.sigmoid() if self.multilabel else softened.softmax(1)
            # Softening shrinks the gradient by the temperature's square.
            from_teacher = (
                self._cross_entropy(logits / self.temperature, soft) * self.temperature**2
            )
        adjusted = logits if self.prior is None else logits + self.prior
        from_labels = self._cross_entropy(adjusted, target, self.smoothing)
        if from_teacher is None:
            return {"loss": (from_labels * labelled).mean()}
        share = self.alpha * labelled
        return {
            "loss": (share * from_labels + (1 - share) * from_teacher).mean(),
            "labels": (from_labels * labelled).mean(),
            "teacher": from_teacher.mean(),
        }
