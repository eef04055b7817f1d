"""A trunk that is worth quantising, under a small head that stays in float."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.finetuning import class_names
from trainmake.recipes.finetuning.network import Bodied
from trainmake.tasks.registry import THRESHOLD
from trainmake.train.weights import State


def _layer(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Pyramid(nn.Module):
    """Gives each of a backbone's maps what the coarser ones know, and brings all to one width."""

    def __init__(
        self, channels: Sequence[int], width: int, *, towers: int, enlarging: str = "nearest"
    ) -> None:
        """The finest `towers` levels get one more layer each, and are returned, the coarsest first."""
        super().__init__()
        self.narrowing = nn.ModuleList(_layer(each, width, 1) for each in channels)
        self.mixing = nn.ModuleList(_layer(width, width, 3).append(nn.ReLU()) for _ in channels)
        self.towers = nn.ModuleList(
            _layer(width, width, 3).append(nn.ReLU()) for _ in range(towers)
        )
        self.enlarging = enlarging

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        found, coarser = [], None
        for level in reversed(range(len(maps))):
            mixed = self.narrowing[level](maps[level])
            if coarser is not None:
                sides = [int(n) for n in mixed.shape[2:]]
                mixed = mixed + F.interpolate(coarser, sides, mode=self.enlarging)
            coarser = self.mixing[level](mixed)
            if level < len(self.towers):
                found.append(self.towers[level](coarser))
        return tuple(found)


class Trunk(nn.Module):
    """From (B,3,H,W) images in [0,1] to the pyramid's maps."""

    def __init__(self, body: nn.Module, pyramid: Pyramid) -> None:
        super().__init__()
        self.body, self.pyramid = body, pyramid

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        tokens = self.body(images)
        return self.pyramid([*tokens.earlier, tokens.patches])


class Deciding(Bodied):
    """A network that keeps its classes' names, and perhaps a threshold, among its weights."""

    class_rows: tuple[str, ...]
    """The keys of the weights whose first rows are one for each class."""

    @property
    def rejects_from(self) -> float | None:
        """The score from which a photo fails. Only a finished model with `decide` has one."""
        return float(self.get_buffer(THRESHOLD)) if hasattr(self, THRESHOLD) else None

    def remap_head(self, state: State) -> State:
        """Adapt a checkpoint's head to this model's classes, by name. A new class starts afresh."""
        state = {key: each for key, each in state.items() if key != THRESHOLD}
        if not state.keys() >= {class_names.KEY, *self.class_rows}:
            return state
        own = self.state_dict()
        earlier, ours = class_names.of(state), class_names.of(own)
        adapted = state | {class_names.KEY: own[class_names.KEY]}
        for key in (key for key in self.class_rows if state[key].shape[1:] == own[key].shape[1:]):
            pairs = zip(ours, own[key], strict=False)
            rows = [state[key][earlier.index(n)] if n in earlier else row for n, row in pairs]
            adapted[key] = torch.cat([torch.stack(rows), state[key][len(earlier) :]])
        return adapted


class DenseNetwork(Trunk, Deciding):
    """A subclass adds a `head`, whose layer `classes` has a row of weights for each class."""

    class_rows = ("head.classes.weight", "head.classes.bias")

    def __init__(self, body: nn.Module, pyramid: Pyramid, classes: Sequence[str]) -> None:
        super().__init__(body, pyramid)
        self.register_buffer(class_names.KEY, class_names.encoded(classes))

    def trunk(self) -> Trunk:
        return Trunk(self.body, self.pyramid)
