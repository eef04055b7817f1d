"""A classifier's outputs beyond its logits. The workflow scores, and a file holds, these same modules."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from trainmake.recipes.classifier.network import ClassifierNetwork
from trainmake.tasks.classification.decisions import UNKNOWN

_EXCLUDED = -1e4


class Parts(nn.Module):
    """From images to the logits, and then the pooled features and the maps if the `outputs` need them."""

    def __init__(self, network: ClassifierNetwork, outputs: Sequence[str]) -> None:
        super().__init__()
        self.network = network
        self.gives_features = bool({"novelty", "embedding"}.intersection(outputs))
        self.gives_maps = "heatmap" in outputs

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        if not (self.gives_features or self.gives_maps):
            return (network(images),)
        features, maps = network.mapped(images)
        logits = network.finished(network.head(network.norm(features)))
        return logits, *[features] * self.gives_features, *[maps] * self.gives_maps


class Answers(nn.Module):
    """From what `Parts` gives to the `outputs`, in their order."""

    thresholds: Tensor
    only_positive: Tensor
    evidence: Tensor
    usual: Tensor

    def __init__(
        self,
        network: ClassifierNetwork,
        outputs: Sequence[str],
        positive: int | None,
        *,
        multilabel: bool,
    ) -> None:
        super().__init__()
        self.outputs, self.positive, self.multilabel = tuple(outputs), positive, multilabel
        self.novelty, rule = network.novelty, dict(network.rule.named_buffers())
        self.novelty_limit = float(rule["novelty_limit"]) if "novelty_limit" in rule else None
        self.register_buffer("thresholds", rule.get("thresholds", network.confidence.new_zeros(1)))
        numbers = torch.arange(network.class_count, device=network.confidence.device)
        self.register_buffer(
            "only_positive", (numbers == (-1 if positive is None else positive)).float()
        )
        if "heatmap" in outputs:
            norm, head = cast(nn.BatchNorm1d, network.norm), cast(nn.Linear, network.head)
            usual, variance = cast(tuple[Tensor, Tensor], (norm.running_mean, norm.running_var))
            rows = network.finished(head.weight.detach() * (variance + norm.eps).rsqrt())
            rows = (
                rows if multilabel else rows - rows.mean(0)
            )  # a softmax ignores what all classes share
            self.register_buffer("evidence", rows if positive is None else rows[[positive]])
            self.register_buffer("usual", usual.clone())

    def forward(self, logits: Tensor, *parts: Tensor) -> tuple[Tensor, ...]:
        found = {"logits": logits.clone()}
        if "embedding" in self.outputs:
            found["embedding"] = parts[0].clone()
        if "novelty" in self.outputs and self.novelty:
            found["novelty"] = self.novelty(parts[0])
        if "heatmap" in self.outputs:
            found["heatmap"] = self._heatmap(logits, parts[-1])
        if "decision" in self.outputs:
            found["decision"] = self._decision(logits, found.get("novelty"))
        return tuple(found[name] for name in self.outputs)

    def _decision(self, logits: Tensor, novelty: Tensor | None) -> Tensor:
        if self.multilabel:
            decision = (logits >= self.thresholds).long()
        elif self.positive is None:
            decision = logits.argmax(1)
        else:
            others = logits + _EXCLUDED * self.only_positive
            is_flagged = logits[:, self.positive] - others.logsumexp(1) >= self.thresholds
            likeliest = others.argmax(1)
            decision = torch.where(is_flagged, torch.full_like(likeliest, self.positive), likeliest)
        if novelty is None or self.novelty_limit is None:
            return decision
        is_new = (novelty[:, None] if self.multilabel else novelty) > self.novelty_limit
        return torch.where(is_new, torch.full_like(decision, UNKNOWN), decision)

    def _heatmap(self, logits: Tensor, maps: Tensor) -> Tensor:
        """Return each place's evidence for the positive class, or else for the classes by their chances."""
        weights = self.evidence
        if self.positive is None:
            weights = (logits.sigmoid() if self.multilabel else logits.softmax(1)) @ weights
        width = int(maps.shape[1])
        centred = maps - self.usual[-width:, None, None]
        return (weights[:, -width:, None, None] * centred).sum(1)
