import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

from trainmake.artifact import files
from trainmake.config.models import Phase
from trainmake.errors import UserError
from trainmake.export.comparison import allowed_difference
from trainmake.export.deployable import Deployable, Lowering
from trainmake.export.judging import differences
from trainmake.recipes.base import Recipe
from trainmake.recipes.pixtral import attention
from trainmake.recipes.pixtral.network import Sizes, VisionEncoder, WithAttention
from trainmake.recipes.pixtral.settings import PixtralSettings
from trainmake.tables.rows import Array
from trainmake.train import weights
from trainmake.train.weights import State

MEAN, DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_TOLERANCE = 1e-4


def trial_page(height: int, width: int) -> Array:
    """Return a (1,3,H,W) test page, text above and noise below, so that one slow pass checks both."""
    random, page = np.random.default_rng(0), Image.new("RGB", (width, height), "white")
    lines = (
        "".join(random.choice(list("etaoinshrdlu0123  "), width // 6))
        for _ in range(height // 30 + 1)
    )
    ImageDraw.Draw(page).text((2, 2), "\n".join(lines), "black")
    pixels = np.array(page)
    pixels[height // 2 :] = random.integers(0, 256, pixels[height // 2 :].shape)
    return np.ascontiguousarray(
        ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None], np.float32
    )


class Pixtral(Recipe[PixtralSettings, Phase, VisionEncoder]):
    def build(self, state: State | None) -> VisionEncoder:
        sizes = Sizes(**self.context.inputs["model"].json("network.json"))
        return VisionEncoder(sizes, self.settings.height, self.settings.width)

    def fit(self) -> tuple[VisionEncoder, dict[str, Any]]:
        with self.context.opened("weights") as folder:
            return self._read(folder)

    def _read(self, folder: Path) -> tuple[VisionEncoder, dict[str, Any]]:
        from trainmake.recipes.pixtral import checkpoint  # exports need no transformers

        place = f"models.{self.context.name}"
        config = checkpoint.read_config(folder)
        sizes, largest = checkpoint.sizes_of(config), config.vision_config.image_size
        for key, side in self.settings.only("height", "width").items():
            unit = sizes.patch * sizes.merge
            if side % unit or side > largest:
                near = min(max(round(side / unit), 1), largest // unit) * unit
                raise UserError(
                    f"{place}.{key} is {side}, and must be a multiple of {unit} up to {largest}, such as {near}."
                )
        network = VisionEncoder(sizes, self.settings.height, self.settings.width).eval()
        state = checkpoint.read_vision(folder)
        weights.load(network, state, folder, assign=True)
        page = torch.from_numpy(trial_page(self.settings.height, self.settings.width))
        wanted = checkpoint.reference_features(config, state, page).numpy()
        parity = differences({"features": network(page).numpy()}, {"features": wanted})
        allowed = allowed_difference(_TOLERANCE, wanted)
        if not parity["max_difference"] <= allowed:
            raise UserError(
                f"{place}: the fixed-size network differs from transformers' get_image_features by "
                f"{parity['max_difference']:.3g}, and the tolerance is {allowed:.3g}. Nothing was exported."
            )
        return network, {"transformers_parity": parity, "output_shape": list(wanted.shape)}

    def report(self, network: VisionEncoder, folder: Path) -> dict[str, Any]:
        files.write_json(folder / "network.json", dataclasses.asdict(network.sizes))
        return {}

    def deployable(self, network: VisionEncoder) -> Deployable:
        settings = self.settings

        def lowered(kind: Lowering) -> nn.Module:
            blocked = attention.blocked_in_turn if kind == "pte" else attention.blocked
            return WithAttention(network, blocked(settings.query_block))

        preprocessing = {
            "kind": "page",
            **settings.only("height", "width"),
            "resample": "bicubic",
            "mean": MEAN,
            "deviation": DEVIATION,
            "layout": "NCHW, RGB",
        }
        return Deployable(
            module=network,
            inputs={"pixel_values": trial_page(settings.height, settings.width)},
            outputs=["image_features"],
            metadata={"preprocessing": preprocessing},
            dynamic_batch=False,
            tolerance=_TOLERANCE,
            lowered=lowered,
        )
