"""The doctor's cases: each recipe that computes on a device, at about the shipped config's size."""

import json
from pathlib import Path
from typing import Any

from trainmake.workspace import SMALL_SPLAT, Workspace

STEPS = 4
UNTRAINED = {"probe": ("features/pooled/val", "pooled"), "anomaly": ("patches/anomaly", "patches")}
"""The cases that take no steps, each with the cache and the array that its device computes."""
_DENSE = {"data": "things", "network": "./timm", "image_size": 128, "train_size": 96, "batch": 8}
MODELS: dict[str, dict[str, Any]] = {
    "splat": SMALL_SPLAT,
    "probe": {"recipe": "probe", "features": "pooled"},
    "classifier": {
        "recipe": "classifier",
        "data": "photos",
        "network": "./resnet",
        "image_size": 96,
    },
    "detector": {"recipe": "detector", **_DENSE},
    "segmenter": {"recipe": "segmenter", **_DENSE},
    "anomaly": {"recipe": "anomaly", "data": "parts", "network": "./timm", "image_size": 128},
    "student": {"recipe": "distill", "teacher": "probe", "image_size": 64},
    "dloc": {"recipe": "dloc", "data": "wifi", "width": 8, "batch": 16},
    "dloc_student": {"recipe": "distill", "teacher": "dloc", "width": 8, "batch": 16},
    "frames": {"recipe": "frames", "data": "screens"},
    "compiled": SMALL_SPLAT | {"compile": True},
    "processes": SMALL_SPLAT | {"processes": 2},
}


def workspace(case: str, device: str, precision: str, **settings: Any) -> Workspace:
    """Return a workspace in the current folder, with `settings` overriding the case's model."""
    models = {
        name: model if name in UNTRAINED else {"steps": STEPS, "compile": False} | model
        for name, model in MODELS.items()
    }
    if case in ("probe", "classifier", "student") and not Path("resnet").exists():
        _write_networks()
    if case in ("detector", "segmenter", "anomaly") and not Path("timm").exists():
        _write_timm("resnet10t", Path("timm"))
    return Workspace(
        device=device,
        precision=precision,
        deterministic=settings.pop("deterministic", False),
        datasets={
            "photos": {"kind": "images", "demo_items": 160},
            "things": {"kind": "labelme", "demo_items": 60},
            "parts": {"kind": "images", "demo_photos": "parts", "demo_items": 60},
            "wifi": {"kind": "dloc", "demo_items": 48},
            "screens": {"kind": "frames", "demo_items": 40},
        },
        features={"pooled": {"data": "photos", "backbone": "./dinov2", "resolution": 112}},
        models=models | {case: models[case] | settings},
    )


def _write_networks() -> None:
    """Write a small DINOv2 and ResNet with random weights, so that nothing is downloaded."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    blocks = {"hidden_size": 192, "num_hidden_layers": 4, "num_attention_heads": 3}
    stages = {"layer_type": "basic", "hidden_sizes": [64, 128, 256], "depths": [2, 2, 2]}
    for name, sizes in (
        ("dinov2", blocks | {"image_size": 112, "patch_size": 14}),
        ("resnet", stages),
    ):
        config = transformers.AutoConfig.for_model(name, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(name)


def _write_timm(architecture: str, folder: Path) -> None:
    """Write one of timm's networks with random weights, as it would be published."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(architecture)
    folder.mkdir()
    config = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
