"""transformers' image networks as backbones. Each family here is checked against its own outputs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from trainmake.errors import UserError, examples
from trainmake.recipes.backbones.backbone import IMAGENET, Backbone, Tokens


@dataclass(frozen=True)
class Family:
    has_cls: bool = False
    must_interpolate: bool = False
    """Whether the model needs `interpolate_pos_encoding` to accept sizes that it was not trained at."""
    tower: str | None = None
    """The transformers class that loads only the vision tower."""
    statistics: tuple[tuple[float, ...], ...] = IMAGENET
    """The normalisation's mean and deviation, for a folder that does not give them."""


_VIT = Family(has_cls=True, must_interpolate=True)
_CLIP_STATISTICS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_CLIP = Family(True, True, "CLIPVisionModel", _CLIP_STATISTICS)
_SIGLIP = Family(False, True, "SiglipVisionModel", ((0.5,) * 3, (0.5,) * 3))
FAMILIES = {
    **dict.fromkeys(("dinov2", "dinov2_with_registers"), Family(has_cls=True)),
    **dict.fromkeys(("dinov3_vit", "beit"), Family(has_cls=True)),
    **dict.fromkeys(("vit", "deit", "vit_msn"), _VIT),
    "ijepa": Family(must_interpolate=True),
    **dict.fromkeys(("clip", "clip_vision_model"), _CLIP),
    **dict.fromkeys(("siglip", "siglip_vision_model"), _SIGLIP),
    **dict.fromkeys(("resnet", "regnet", "convnext", "convnextv2"), Family()),
    **dict.fromkeys(("mobilenet_v2", "swin"), Family()),
}
_HIERARCHICAL = ("convnext", "convnextv2", "swin")
"""Families whose `patch_size` is only the stride of their first layer."""


def load(folder: Path, stages: int | None, remote_code: bool) -> Backbone:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # the warning about an unused head is noise
    kind = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=remote_code).model_type
    if kind not in FAMILIES and not (remote_code and any(folder.glob("*.py"))):
        why = " It hides and shuffles its patches." if kind == "vit_mae" else ""
        raise UserError(
            f"{folder} is a {kind} model, which is not known to work here.{why} Use its timm release, or one of: {', '.join(FAMILIES)}."
        )
    family = FAMILIES.get(kind, Family(has_cls=True))
    module, loaded = getattr(transformers, family.tower or "AutoModel").from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=remote_code, output_loading_info=True
    )
    # transformers would leave missing weights random, and only warn.
    lacking = [
        n for n in loaded["missing_keys"] if not n.startswith("pooler.") and "mask_token" not in n
    ]
    if lacking:
        raise UserError(f"the backbone in {folder} lacks weights: {examples(sorted(lacking))}.")
    if stages:
        _cut(module, stages, kind)
    patch = None if kind in _HIERARCHICAL else getattr(module.config, "patch_size", None)
    options = {"interpolate_pos_encoding": True} if family.must_interpolate else {}

    def tokens(model: Any, images: Tensor) -> Tokens:
        found = model(pixel_values=images, **options).last_hidden_state
        if not patch:
            return Tokens(found)
        # The class and register tokens come first.
        count = (int(images.shape[-1]) // patch) * (int(images.shape[-2]) // patch)
        return Tokens(found[:, -count:], found[:, 0] if family.has_cls else None)

    path = folder / "preprocessor_config.json"
    processor = json.loads(path.read_bytes()) if path.exists() else {}
    given = (processor.get("image_mean"), processor.get("image_std"))
    statistics = [each or usual for each, usual in zip(given, family.statistics, strict=True)]
    return Backbone(module, tokens, statistics, patch)


def _cut(module: Any, stages: int, kind: str) -> None:
    if kind == "mobilenet_v2":
        raise UserError("transformers' MobileNet cannot be cut short. Use its timm release.")
    layers = next(each for each in module.modules() if isinstance(each, nn.ModuleList))
    if stages > len(layers):
        raise UserError(f"`stages` is {stages}, and the network has {len(layers)}.")
    if stages < len(layers) and kind in _HIERARCHICAL:
        module.layernorm = nn.Identity()  # the final norm fits only the last stage's width
    del layers[stages:]
