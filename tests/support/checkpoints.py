"""Checkpoints that transformers writes, with random weights.

`python tests/support/checkpoints.py DIR` writes LightOnOCR's vision encoder at full size.
"""

import copy
import sys

import torch
import transformers

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
FULL = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
}


def lightonocr(folder, kind="mistral3", vision=SMALL, dtype=torch.float32, **saving):
    text = {
        "model_type": "qwen3",
        "hidden_size": max(vision["hidden_size"], 96),
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "vocab_size": 32,
    }
    text |= {
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "rms_norm_eps": 1e-6,
    }
    vision = {
        "model_type": "pixtral",
        "patch_size": 14,
        "image_size": 1540,
        "hidden_act": "silu",
        **vision,
    }
    config = transformers.AutoConfig.for_model(
        kind, vision_config=vision, text_config=text, spatial_merge_size=2
    )
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    torch.manual_seed(0)
    with torch.no_grad():
        for value in model.parameters():
            # At transformers' own scale, even dropping the rotary positions changes nothing.
            value.normal_(*((1, 0.2) if value.ndim == 1 else (0, value[0].numel() ** -0.5)))
            value.copy_(value.to(dtype))
    # A copy, because casting the model would round its rotary frequencies too.
    copy.deepcopy(model).to(dtype).save_pretrained(folder, **saving)
    return model


if __name__ == "__main__":
    lightonocr(sys.argv[1], vision=FULL, dtype=torch.bfloat16)
