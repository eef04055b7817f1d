"""A probe on the features of the classifier's pretrained body: its head's start, and the score to beat."""

from collections.abc import Sequence
from typing import cast

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from trainmake.recipes.classifier.network import ClassifierNetwork
from trainmake.tables.rows import Array

ROWS = 4096
"""The most training photos that it is fitted to."""
START_PENALTY = 0.1
"""Stronger than a probe would choose, which leaves the fine-tuning something to learn."""
RIVAL_PENALTIES = (0.1, 0.01)


def fitted(
    features: Tensor, target: csr_array, penalties: Sequence[float], *, multilabel: bool
) -> list[tuple[Array, Array]]:
    """Return the (classes,D) weights and the biases for each penalty."""
    from trainmake.recipes.probe import selection  # scikit-learn is slow to import

    found = selection.fit(features.cpu().numpy(), target, penalties, None, multilabel)
    return list(zip(*found, strict=True))


def start(
    network: ClassifierNetwork, features: Tensor, target: csr_array, *, multilabel: bool
) -> None:
    """Set the network's norm and head so that it gives the probe's answers."""
    norm, head = cast(nn.BatchNorm1d, network.norm), cast(nn.Linear, network.head)
    mean, variance = features.mean(0), features.var(0)
    norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)
    standard = norm.eval()(features)
    ((weight, bias),) = fitted(standard, target, [START_PENALTY], multilabel=multilabel)
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
