"""Pooled features: one vector an image, from a backbone's patch tokens."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.compute.hardware import Hardware
from trainmake.errors import UserError, examples
from trainmake.recipes import usercode
from trainmake.recipes.base import to_unit
from trainmake.train import weights

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Backbone:
    module: nn.Module
    tokens: Callable[[Tensor], Tensor]
    """Normalised (B,3,S,S) images to their final (B,patches,D) patch tokens."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def normalise(self, pixels: Tensor) -> Tensor:
        mean, deviation = (
            torch.tensor(values, device=pixels.device)[:, None, None]
            for values in (self.mean, self.deviation)
        )
        return (to_unit(pixels) - mean) / deviation

    @torch.inference_mode()
    def pooled(self, pixels: Tensor, hardware: Hardware) -> Tensor:
        """(B,S,S,3) uint8 to (B,D) float16."""
        with hardware.autocast():
            tokens = self.tokens(self.normalise(pixels))
        return F.layer_norm(tokens.float(), tokens.shape[-1:]).amax(1).half()

    def protocol(self, resolution: int) -> str:
        return (
            f"Squashed to {resolution}x{resolution} (antialiased bicubic), normalised with mean {self.mean} and deviation {self.deviation}; "
            "the final patch tokens, each through a layer norm without parameters; the maximum over patches; float16."
        )


def from_file(path: Path, factory: str, state: Path | None) -> Backbone:
    torch.manual_seed(
        0
    )  # every shard must get the same weights, even from a factory that draws them
    module = usercode.load(path, factory)()
    if not isinstance(module, nn.Module) or not hasattr(module, "forward_features"):
        raise UserError(f"{path}:{factory} must return a module with `forward_features`.")
    if state:
        weights.load(module, weights.read(state)[0], state)
    own: Any = module.eval()
    return Backbone(
        module, lambda images: own.forward_features(images)["x_norm_patchtokens"], *IMAGENET
    )


def from_folder(
    folder: Path, resolution: int, hardware: Hardware, *, remote_code: bool
) -> Backbone:
    import transformers

    from trainmake.stages.features import cpu_kernels

    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json, so it is not a Hugging Face model.")
    for path in folder.glob("*.safetensors"):
        weights.refuse_pointer(path)
    transformers.logging.disable_progress_bar()
    try:
        module, loaded = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=remote_code, output_loading_info=True
        )
    except (ValueError, OSError, RuntimeError) as fault:
        raise UserError(
            f"the backbone in {folder} cannot be loaded: {str(fault).splitlines()[0]}"
        ) from fault
    # transformers would leave these random, and only warn.
    if missing := [
        name
        for name in loaded["missing_keys"]
        if not name.startswith("pooler.") and "mask_token" not in name
    ]:
        raise UserError(f"the backbone in {folder} lacks weights: {examples(sorted(missing))}.")
    if not isinstance(patch := getattr(module.config, "patch_size", None), int):
        raise UserError(
            f"{folder} is a {module.config.model_type} model. The backbone must be a DINOv2, a DINOv3 or a ViT."
        )
    if resolution < patch:
        raise UserError(
            f"`resolution` is {resolution}, less than one of the backbone's {patch} px patches."
        )
    if hardware.device.type == "cpu" and not remote_code:
        cpu_kernels.enable(module, hardware.precision)
    options = {"interpolate_pos_encoding": True} if module.config.model_type == "vit" else {}
    patches = (resolution // patch) ** 2  # the class and register tokens come first
    processor = (
        json.loads(path.read_bytes())
        if (path := folder / "preprocessor_config.json").exists()
        else {}
    )
    return Backbone(
        module.eval(),
        lambda images: module(pixel_values=images, **options).last_hidden_state[:, -patches:],
        tuple(processor.get("image_mean") or IMAGENET[0]),
        tuple(processor.get("image_std") or IMAGENET[1]),
    )
