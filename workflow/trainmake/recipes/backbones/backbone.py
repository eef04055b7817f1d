"""An image network without its head, and the ways to pool its output tokens."""

import copy
import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake import console
from trainmake.config.caches import Pool
from trainmake.errors import UserError, first_line
from trainmake.recipes.backbones.tracing import ForwardTrace
from trainmake.train.weights import Removed

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_USUAL_WEIGHT = 0.1
"""The root mean square of the weights of a network whose `weight_scale` is 1."""
_POOLS: dict[Pool, str] = {
    "max": "the final patch tokens, each through a layer norm without parameters; the maximum over patches",
    "cls": "the final class token, or without one the mean of the final patch tokens",
    "mean": "the mean of the final patch tokens",
    "cls+mean": "the final class token, if there is one, and then the mean of the final patch tokens",
}


class Tokens(NamedTuple):
    patches: Tensor
    """(B,T,D), or a convolutional network's (B,D,H,W)."""
    cls: Tensor | None = None
    """(B,D): the class token, if the network has one."""
    earlier: tuple[Tensor, ...] = ()
    """For a backbone that was loaded as a pyramid, its finer (B,d,h,w) maps, the finest first."""

    def sequence(self) -> Tensor:
        """Return the patch tokens as (B,T,D), flattening a convolutional network's maps."""
        return self.patches.flatten(2).mT if self.patches.ndim == 4 else self.patches

    def maps(self) -> Tensor:
        """Return the patch tokens as (B,D,H,W), laying a transformer's out in their square."""
        if self.patches.ndim == 4:
            return self.patches
        _, count, width = map(int, self.patches.shape)
        side = math.isqrt(count)
        return self.patches[:, -(side**2) :].transpose(1, 2).reshape(-1, width, side, side)

    def pooled(self, pool: Pool) -> Tensor:
        """Pool the tokens to (B,D) float32, or to (B,2D) for the class token joined to the mean."""
        if pool == "max":
            tokens = self.sequence().float()
            return F.layer_norm(tokens, [int(tokens.shape[-1])]).amax(1)
        if self.patches.ndim == 4:
            mean = F.adaptive_avg_pool2d(self.patches.float(), 1).flatten(1)
        else:
            mean = self.patches.float().mean(1)
        if self.cls is None or pool == "mean":
            return mean
        return self.cls.float() if pool == "cls" else torch.cat([self.cls.float(), mean], 1)


class Backbone(nn.Module):
    """A network from (B,3,S,S) images in [0,1] to their final tokens."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        module: nn.Module,
        tokens: Callable[[Any, Tensor], Tokens],
        statistics: Sequence[Sequence[float]] = IMAGENET,
        patch: int | None = None,
        *,
        fixed_size: bool = False,
        published_size: int | None = None,
        fuse: Callable[[nn.Module], object] | None = None,
    ) -> None:
        """`tokens` runs the module on normalised images. `patch` is the side of a transformer's patches.

        `fuse` turns the module, in place, from its form for training into a cheaper one with the same outputs.
        """
        super().__init__()
        self.module = module
        self.patch = patch
        self.fixed_size = fixed_size
        """Whether the network runs only at the image size that it was built for."""
        self.published_size = published_size
        self.fuse = fuse
        self._tokens = tokens
        self._statistics = [tuple(values) for values in statistics]
        for name, values in zip(("mean", "deviation"), statistics, strict=True):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tokens:
        return self._tokens(self.module, (images - self.mean) / self.deviation)

    def trace(self, size: int) -> ForwardTrace:
        return ForwardTrace(self, torch.zeros(1, 3, size, size, device=self.mean.device))

    def drop_unused(self, size: int) -> None:
        """Remove the module's parts that the tokens do not depend on, such as what is left of its head."""
        run = self.trace(size)
        for name, part in list(self.module.named_children()):
            own = list(part.parameters())
            if own and not any(map(run.reads, own)):
                setattr(self.module, name, Removed())

    def weight_scale(self) -> float:
        """Return how large the weights are. Adam's steps ignore that, and too large a step ruins a layer."""
        matrices = (each.detach() for each in self.parameters() if each.ndim > 1)
        sizes = [
            float(each.double().square().mean().sqrt())
            for each in matrices
            if min(each.shape[:2]) > 1
        ]
        return min(max(round(median(sizes) / _USUAL_WEIGHT, 2), 0.1), 4.0)

    def warn_of_unseen_pixels(self, size: int, title: str, key: str) -> None:
        if self.patch and (spare := size % self.patch):
            console.warn(
                f"{title}: {size} px is no multiple of the network's {self.patch} px patches, so it sees nothing of "
                f"the last {spare} rows and columns. Set `{key}` to {size - spare} or {size - spare + self.patch}."
            )

    def protocol(self, resolution: int, pool: Pool) -> str:
        mean, deviation = self._statistics
        return (
            f"Squashed to {resolution}x{resolution} (antialiased bicubic), normalised with mean {mean} and deviation {deviation}; "
            f"{_POOLS[pool]}; float16."
        )


class Pooled(nn.Module):
    """A backbone whose tokens are pooled to one vector for each image."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images).pooled("cls+mean")


def size_error(size: int, published: int | None, fault: Exception) -> UserError:
    if published in (None, size):
        return UserError(f"the network cannot run on images of {size} px: {first_line(fault)}")
    return UserError(
        f"the network cannot run on images of {size} px. It was made for {published} px, so set `image_size` "
        f"(for features, `resolution`) to {published}. It said: {first_line(fault)}"
    )


def for_inference(network: nn.Module, size: int) -> nn.Module:
    """Return the network as a file should hold it, with the parallel branches of its backbones fused."""
    if not any(isinstance(each, Backbone) and each.fuse for each in network.modules()):
        return network
    network = copy.deepcopy(network).eval()
    for backbone in [each for each in network.modules() if isinstance(each, Backbone)]:
        if backbone.fuse:
            backbone.drop_unused(size)
            backbone.fuse(backbone.module)
    return network
