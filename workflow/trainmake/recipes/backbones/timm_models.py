"""timm's networks as backbones."""

from pathlib import Path
from typing import Any

import timm
from torch import Tensor

from trainmake.errors import UserError
from trainmake.recipes.backbones.backbone import IMAGENET, Backbone, Tokens


def load(folder: Path, size: int, stages: int | None) -> Backbone:
    def create(**options: Any) -> Any:
        # timm's own search of a folder uses `torch.load`, which reads no safetensors in torch 2.11.
        if (file := folder / "model.safetensors").exists():
            options["pretrained_cfg_overlay"] = {"source": "", "file": str(file)}
        return timm.create_model(f"local-dir:{folder}", num_classes=0, **options)

    # Only a network with a fixed input size accepts `img_size`, and resamples its position embeddings.
    fixed = create(pretrained=False).pretrained_cfg.get("fixed_input_size")
    model = create(pretrained=True, **({"img_size": size} if fixed else {}))
    about = model.pretrained_cfg
    statistics = (about.get("mean") or IMAGENET[0], about.get("std") or IMAGENET[1])
    sides = getattr(getattr(model, "patch_embed", None), "patch_size", None)
    patch = sides[0] if isinstance(sides, tuple) else None
    if stages is None:
        return Backbone(model, _whole, statistics, patch, fixed_size=bool(fixed))
    if not hasattr(model, "prune_intermediate_layers"):
        raise UserError(f"timm cannot cut a {about['architecture']} short. Leave `stages` out.")
    place = _last_feature([each["reduction"] for each in model.feature_info], stages)
    model.prune_intermediate_layers([place], prune_norm=True)

    def cut(module: Any, images: Tensor) -> Tokens:
        options = {"stop_early": True, "intermediates_only": True}
        return Tokens(module.forward_intermediates(images, [place], **options)[0])

    return Backbone(model, cut, statistics, patch, fixed_size=bool(fixed))


def _whole(model: Any, images: Tensor) -> Tokens:
    found = model.forward_features(images)
    if found.ndim == 3:
        first = getattr(model, "num_prefix_tokens", 0)
        has_cls = getattr(model, "cls_token", None) is not None
        return Tokens(found[:, first:], found[:, 0] if has_cls else None)
    channels_last = getattr(model, "output_fmt", None) == "NHWC"
    return Tokens(found.permute(0, 3, 1, 2) if channels_last else found)


def _last_feature(strides: list[int], stages: int) -> int:
    """Return the index of the last feature map in the first `stages` stages, not counting the stem.

    A stage ends where the maps are about to shrink. In a plain transformer, each block is a stage.
    """
    ends = list(range(len(strides)))
    if len(set(strides)) > 1:
        ends = list({stride: place for place, stride in enumerate(strides) if stride > 2}.values())
    if stages > len(ends):
        raise UserError(f"`stages` is {stages}, and the network has {len(ends)}.")
    return ends[stages - 1]
