"""What a finished splat's summary says of its samples: their variety, originality and distance."""

from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from trainmake.drawing import sheets
from trainmake.recipes.base import to_pixels, to_unit
from trainmake.recipes.base.context import Reader
from trainmake.recipes.splat.copies import Neighbours
from trainmake.recipes.splat.distance import Distance
from trainmake.recipes.splat.network import Encoder
from trainmake.tables.rows import Table

SAMPLES = 256
"""The number of pictures of each kind that are judged."""
_USUAL_DIVERSITY = 0.1
"""What photos' diversity is taken to be, for a model without data."""
_LEAST_DIVERSITY = 0.05
"""A model has collapsed if its samples have less than this share of the photos' diversity."""
_MOST_COPIES = 0.05
_SHOWN_NEIGHBOURS = 16


class Judged(Protocol):
    """An autoencoder whose pictures can be judged: a splat, or the benchmark's plain VAE."""

    @property
    def enc(self) -> Encoder: ...

    def draw(self, codes: Tensor) -> Tensor: ...


def diversity(images: Tensor) -> float:
    """Return the expected mean squared difference between two of the pictures."""
    return 2 * float(images.var(0).mean()) if len(images) > 1 else 0.0


def of_samples(data: Reader, network: Judged, samples: Tensor, folder: Path) -> dict[str, Any]:
    """Return the summary's entries for (N,3,S,S) samples, and write `nearest.png` to `folder`."""
    summary: dict[str, Any] = {"diversity": diversity(samples)}
    if data.context.dataset:
        train = data.table("train") or data.held_out
        photos = to_unit(data.sample(train, SAMPLES)["images"])
        summary["photo_diversity"] = diversity(photos)
        summary["copied_share"] = _copied_share(data, train, samples, folder / "nearest.png")
        distance = Distance.of(data)
        if distance:
            pictures = {"samples": samples, **from_codes(data, network), "photos": photos}
            summary["kernel_distance"] = {kind: distance(each) for kind, each in pictures.items()}
    return summary | {"warnings": _warnings(summary)}


def from_codes(data: Reader, network: Judged) -> dict[str, Tensor]:
    """Draw held-out photos' codes, and the midpoints between pairs of them."""
    photos = to_unit(data.sample(data.held_out, SAMPLES)["images"])
    codes = torch.cat([network.enc(part)[0] for part in photos.split(32)])
    between = (codes + codes.roll(max(len(codes) // 3, 1), 0)) / 2
    return {"reconstructions": network.draw(codes), "midpoints": network.draw(between)}


def _copied_share(data: Reader, train: Table, samples: Tensor, sheet: Path) -> float:
    found = Neighbours.among((to_unit(batch["images"]) for batch in data.batches(train)), samples)
    shown = found.closeness.argsort(stable=True)[:_SHOWN_NEIGHBOURS]
    photos = train.take(found.nearest[shown].tolist())["images"]
    sheets.save(sheet, sheets.compare(to_pixels(samples[shown]), photos, columns=len(shown)))
    return found.copied_share()


def _warnings(summary: dict[str, Any]) -> list[str]:
    warnings = []
    if summary["diversity"] < _LEAST_DIVERSITY * summary.get("photo_diversity", _USUAL_DIVERSITY):
        warnings.append(
            f"it has collapsed: every z gives much the same picture (diversity {summary['diversity']:.2g}). Lower `beta`, or train for more steps."
        )
    copied = summary.get("copied_share", 0)
    if copied > _MOST_COPIES:
        warnings.append(
            f"{copied:.0%} of its samples are copies of training photos; see nearest.png. Add photos, or train for fewer steps."
        )
    return warnings
