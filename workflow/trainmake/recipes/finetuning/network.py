"""A body that gives one vector for each image, and a linear head."""

from torch import Tensor, nn

from trainmake.recipes.backbones.backbone import Pooled
from trainmake.train.weights import State


def convolutions(width: int) -> nn.Sequential:
    """Return the built-in body, from (B,3,S,S) to (B,8·width)."""
    layers, channels = nn.Sequential(), 3
    for factor, stride in ((1, 2), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2)):
        layers.append(nn.Conv2d(channels, factor * width, 3, stride, 1, bias=False))
        channels = factor * width
        layers.extend([nn.BatchNorm2d(channels), nn.ReLU()])
    return layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])


class Bodied(nn.Module):
    body: nn.Module

    def remap_head(self, state: State) -> State:
        """Adapt a checkpoint's head to this model's classes, by name."""
        return state


class Headed(Bodied):
    def __init__(self, body: nn.Module, width: int | None, outputs: int) -> None:
        """`width` is None for a user's own body, which gives the outputs itself and needs no head."""
        super().__init__()
        self.body = body
        # Without the norm, the head's best rate would depend on the scale of the body's outputs.
        self.norm = nn.BatchNorm1d(width).requires_grad_(False) if width else nn.Identity()
        self.head = nn.Linear(width, outputs) if width else nn.Identity()

    def forward(self, images: Tensor, headless: bool = False) -> Tensor:
        """Return the outputs, or with `headless` the normalised features that the head takes."""
        features: Tensor = self.norm(self.body(images))
        return features if headless else self.finished(self.head(features))

    def mapped(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the body's (B,D) vectors, and the (B,d,h,w) maps whose means are their last d values."""
        if isinstance(self.body, Pooled):
            tokens = self.body.backbone(images)
            return tokens.pooled("cls+mean"), tokens.maps()
        *layers, pool, flatten = self.body.children()
        for layer in layers:
            images = layer(images)
        return flatten(pool(images)), images

    def finished(self, outputs: Tensor) -> Tensor:
        """Convert the head's outputs to the task's scale. Subclasses calibrate or restore units here."""
        return outputs
