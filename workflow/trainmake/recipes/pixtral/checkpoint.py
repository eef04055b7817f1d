"""Read a published checkpoint's sizes and vision tensors, and compute transformers' reference output."""

import json
import re
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers
from torch import Tensor

from trainmake.errors import UserError
from trainmake.recipes.pixtral.network import ACTIVATIONS, Sizes
from trainmake.train import weights
from trainmake.train.weights import State

_PARTS = {
    "vision_tower": ("vision_tower", "vision_encoder"),
    "multi_modal_projector": ("multi_modal_projector", "vision_projection"),
}


def read_config(folder: Path) -> Any:
    path = folder / "config.json"
    try:
        written = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UserError(
            f"{path} is missing or is not JSON. `weights` needs a Hugging Face model's folder."
        ) from None
    kind = written.get("model_type")
    if kind not in ("mistral3", "lighton_ocr"):
        raise UserError(
            f"{path}: model_type is {kind}, and this recipe reads mistral3 and lighton_ocr."
        )
    layer = written.get("vision_feature_layer", -1)
    if layer != -1:
        raise UserError(
            f"{path}: vision_feature_layer is {layer}, and only -1, the last layer, is supported."
        )
    config = transformers.AutoConfig.from_pretrained(folder)
    if config.vision_config.hidden_act not in ACTIVATIONS:
        raise UserError(
            f"{path}: vision_config.hidden_act is {config.vision_config.hidden_act}. Supported: {', '.join(ACTIVATIONS)}."
        )
    return config


def sizes_of(config: Any) -> Sizes:
    vision = config.vision_config
    return Sizes(
        hidden=vision.hidden_size,
        mlp=vision.intermediate_size,
        layers=vision.num_hidden_layers,
        heads=vision.num_attention_heads,
        patch=vision.patch_size,
        merge=config.spatial_merge_size,
        theta=vision.rope_parameters["rope_theta"],
        activation=vision.hidden_act,
        output=config.text_config.hidden_size,
        projector_epsilon=config.text_config.rms_norm_eps,
        projector_bias=getattr(config, "multimodal_projector_bias", False),
    )


def read_vision(folder: Path) -> State:
    """Read the vision tensors in fp32, with their prefixes unified. The language model is never read."""
    index = folder / "model.safetensors.index.json"
    names = ["model.safetensors"]
    if index.exists():
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    state = {}
    for path in (folder / name for name in names):
        weights.checked_head(path)
        try:
            with safetensors.safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    for part, aliases in _PARTS.items():
                        match = re.fullmatch(rf"(?:model\.)?(?:{'|'.join(aliases)})\.(.+)", key)
                        if match:
                            state[f"{part}.{match[1]}"] = file.get_tensor(key).float()
        except safetensors.SafetensorError as fault:
            raise UserError(f"{path} is damaged: {fault}") from None
    return state


def reference_features(config: Any, state: State, pixels: Tensor) -> Tensor:
    """Run transformers' `get_image_features` in fp32, with only the vision tensors, loaded strictly."""
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(config, dtype=torch.float32)
    for part, aliases in _PARTS.items():
        attribute = next(name for name in aliases if hasattr(model, name))
        planned = getattr(model, attribute)
        module = type(planned)(planned.config if part == "vision_tower" else config).float()
        weights.load(
            module, weights.under(state, f"{part}."), f"{part} for transformers", assign=True
        )
        setattr(model, attribute, module)
    found = model.eval().get_image_features(pixels, image_sizes=torch.tensor([pixels.shape[2:]]))
    return found.pooler_output[0][None]
