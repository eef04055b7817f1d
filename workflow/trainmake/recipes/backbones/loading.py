"""Load a backbone from a timm or transformers Hugging Face folder, or from a user's Python file."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from trainmake.compute.seeding import seed_all
from trainmake.config.caches import FeatureSpec
from trainmake.decoders import imagefile
from trainmake.errors import UserError, first_line
from trainmake.recipes.backbones.backbone import Backbone, Tokens, size_error
from trainmake.train import weights
from trainmake.userfiles import usercode


def of_features(
    spec: FeatureSpec,
    inputs: Collection[str],
    opened: Callable[[str], AbstractContextManager[Path]],
) -> Backbone:
    """Load a feature cache's backbone. `opened` gives the path of one of the cache's `inputs`."""
    with ExitStack() as held:
        path = held.enter_context(opened("backbone"))
        state = held.enter_context(opened("weights")) if "weights" in inputs else None
        if spec.factory:
            return from_file(path, spec.factory, state)
        return from_folder(path, spec.resolution, remote_code=spec.trust_remote_code)


def resizing(spec: FeatureSpec) -> imagefile.Preprocessing:
    """Return the preprocessing that a feature cache applies to its photos."""
    return imagefile.Preprocessing(
        fit="squash",
        size=spec.resolution,
        resample="bicubic",
        background=spec.background,
        max_pixels=spec.max_pixels,
    )


def from_file(path: Path, factory: str, state: Path | None) -> Backbone:
    # Every shard must get the same weights, even if the factory initialises them at random.
    seed_all(0)
    module = usercode.load(path, factory)()
    if not isinstance(module, nn.Module) or not hasattr(module, "forward_features"):
        raise UserError(f"{path}:{factory} must return a module with `forward_features`.")
    if state:
        weights.load(module, weights.read(state)[0], state)

    def tokens(own: Any, images: Tensor) -> Tokens:
        found = own.forward_features(images)
        return Tokens(found["x_norm_patchtokens"], found.get("x_norm_clstoken"))

    return Backbone(module, tokens).eval()


def from_folder(
    folder: Path,
    size: int,
    *,
    stages: int | None = None,
    remote_code: bool = False,
    pyramid: range | None = None,
) -> Backbone:
    """Load a backbone for images of side `size`. With `stages`, keep only that many of its first stages.

    With `pyramid`, one of timm's gives its maps at each of those strides. Any other gives only its last.
    """
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UserError(
            f"{folder} has no readable config.json, so it is not a Hugging Face model."
        ) from None
    for path in folder.glob("*.safetensors"):
        weights.checked_head(path)
    try:
        if "pretrained_cfg" in config:
            from trainmake.recipes.backbones import timm_models

            backbone = timm_models.load(folder, size, stages, pyramid)
        else:
            from trainmake.recipes.backbones import transformers_models

            backbone = transformers_models.load(folder, stages, remote_code).eval()
        if backbone.patch and size < backbone.patch:
            raise UserError(
                f"the images' side is {size}, less than one of the backbone's {backbone.patch} px patches."
            )
    except (ValueError, OSError, RuntimeError, SafetensorError) as fault:
        raise UserError(f"the network in {folder} cannot be loaded: {first_line(fault)}") from fault
    return backbone


def is_timm(backbone: Backbone) -> bool:
    return backbone.published_size is not None


def trial_tokens(backbone: Backbone, size: int) -> Tokens:
    """Check that the backbone runs at `size` px, and return the tokens of one blank image."""
    try:
        with torch.no_grad():
            found: Tokens = backbone(torch.zeros(1, 3, size, size, device=backbone.mean.device))
    except (ValueError, RuntimeError, AssertionError) as fault:
        if usercode.blame(fault):
            raise
        raise size_error(size, backbone.published_size, fault) from fault
    return found
