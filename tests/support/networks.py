"""Tiny networks with random weights, in folders as timm and transformers publish them."""

from pathlib import Path

import torch

_VIT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 8,
    "image_size": 32,
}
_TEXT = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
_STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
TRANSFORMERS = {
    **dict.fromkeys(
        ["dinov2", "dinov3_vit", "vit", "deit", "beit", "vit_msn", "ijepa", "vit_mae"], _VIT
    ),
    **dict.fromkeys(["clip_vision_model", "siglip_vision_model"], _VIT),
    "dinov2_with_registers": _VIT | {"num_register_tokens": 4},
    **{kind: {"vision_config": _VIT, "text_config": _TEXT} for kind in ("clip", "siglip")},
    "resnet": _STAGES | {"embedding_size": 8, "layer_type": "basic"},
    "regnet": _STAGES | {"embedding_size": 8, "groups_width": 8},
    **dict.fromkeys(["convnext", "convnextv2"], _STAGES),
    "mobilenet_v2": {"depth_multiplier": 0.25},
    "swin": {
        "embed_dim": 8,
        "depths": [1, 1],
        "num_heads": [1, 1],
        "window_size": 2,
        "image_size": 32,
    },
}


def save_transformers(kind, folder="model"):
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **TRANSFORMERS[kind])
    )
    model.eval().save_pretrained(folder)
    return model


def save_timm(name, folder="model", **arguments):
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(name, **arguments).eval()
    save_for_hf(model, Path(folder), model_args=arguments, safe_serialization=True)
    return model
