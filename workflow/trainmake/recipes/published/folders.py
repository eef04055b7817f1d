"""Opening one of transformers' models from its folder, strictly and quietly."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from trainmake.compute.hardware import Hardware
from trainmake.errors import UserError, examples, first_line
from trainmake.train import weights

_ENCODERS = ("backbone", "vision_model", "vision_encoder")


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Turn the library's errors into one message."""
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    # transformers imports torchao if that is installed, and torch then warns of torchao's code.
    logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json, so it is not a Hugging Face model.")
    for path in folder.glob("*.safetensors"):
        weights.checked_head(path)
    try:
        yield
    except (ValueError, OSError, RuntimeError, ImportError, SafetensorError) as fault:
        raise UserError(f"the model in {folder} cannot be loaded: {first_line(fault)}") from fault


def pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """Load a model of that class. The library would leave missing weights random, and only warn."""
    model, found = kind.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    if found["missing_keys"]:
        lacking = examples(sorted(found["missing_keys"]))
        raise UserError(f"the model in {folder} lacks weights: {lacking}.")
    return model.eval()


def image_encoder(model: nn.Module) -> nn.Module | None:
    """Return the part of a model that turns pixels into maps, if it has such a part."""
    named = model.named_modules()
    return next((part for name, part in named if name.rpartition(".")[2] in _ENCODERS), None)


def use_precision(model: nn.Module, hardware: Hardware) -> None:
    """Run only the image encoder in bf16, whose 8 bits would move a box by several pixels."""
    encoder = image_encoder(model)
    if encoder is None or hardware.precision == "fp32":
        return
    forward = encoder.forward

    @functools.wraps(forward)
    def in_precision(*arguments: Any, **options: Any) -> Any:
        with hardware.autocast():
            found = forward(*arguments, **options)
        return tree_map_only(Tensor, lambda t: t.float() if t.is_floating_point() else t, found)

    encoder.forward = in_precision
