"""The classifier's network: a body that gives one vector an image, and a linear head."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.train.weights import State

_NAMES = "class_names"


def convolutions(width: int) -> nn.Sequential:
    """The built-in body, from (B,3,S,S) to (B,8·width)."""
    layers, channels = nn.Sequential(), 3
    for factor, stride in ((1, 2), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2)):
        layers.append(nn.Conv2d(channels, factor * width, 3, stride, 1, bias=False))
        layers.extend([nn.BatchNorm2d(channels := factor * width), nn.ReLU()])
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])


class Pooled(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images).pooled("cls+mean")


class Network(nn.Module):
    """(B,3,S,S) in [0,1] to (B,classes) logits."""

    confidence: Tensor
    """What calibration multiplies the logits by."""

    def __init__(
        self, body: nn.Module, width: int | None, classes: Sequence[str], features: int | None
    ) -> None:
        """A body with no `width` gives the logits itself. `features` is the width of those to predict."""
        super().__init__()
        self.body = body
        # Without the norm, the head's best rate would depend on the scale of the body's outputs.
        self.norm = nn.BatchNorm1d(width).requires_grad_(False) if width else nn.Identity()
        self.head = nn.Linear(width, len(classes)) if width else nn.Identity()
        self.projector = nn.Linear(width, features) if width and features else None
        self.register_buffer("confidence", torch.ones(()))
        self.register_buffer(
            _NAMES, torch.tensor(list(json.dumps(list(classes)).encode()), dtype=torch.uint8)
        )

    def forward(self, images: Tensor, headless: bool = False) -> Tensor:
        """With `headless`, what the head would be given."""
        features: Tensor = self.norm(self.body(images))
        return features if headless else self.head(features) * self.confidence


def for_other_classes(state: State, network: Network, classes: Sequence[str]) -> State:
    """An earlier model's weights for this network. The classes that it knew keep their rows."""
    if _NAMES not in state:
        return state
    known = {name: row for row, name in enumerate(json.loads(bytes(state[_NAMES].tolist())))}
    fresh = network.state_dict()
    state = {key: value for key, value in state.items() if not key.startswith("projector.")}
    state |= {
        k: v for k, v in fresh.items() if k in (_NAMES, "confidence") or k.startswith("projector.")
    }
    sized = (
        k
        for k in reversed(fresh)
        if k.endswith("weight") and k in state and not k.startswith("projector.")
    )
    last = next(sized, "").removesuffix("weight")
    for key in (
        key for key in (f"{last}weight", f"{last}bias") if len(state.get(key, ())) == len(known)
    ):
        # A new class starts as the average one, which the others already beat on their own photos.
        rows = [state[key][known[n]] if n in known else state[key].mean(0) for n in classes]
        state[key] = torch.stack(rows)
    return state
