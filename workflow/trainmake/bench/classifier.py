"""The trainer on `examples/classifier.yaml`, against a plain timm loop that decodes JPEGs."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data.config import resolve_data_config
from timm.data.transforms_factory import create_transform
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from trainmake.bench.photos import draw_photos
from trainmake.bench.running import example
from trainmake.bench.timing import Line, Options, Rates
from trainmake.compute.hardware import Hardware
from trainmake.workspace import Workspace, stepping, wait_for

_STEPS, _BATCH = 8, 32


class PlainLoop:
    """The baseline: timm's own augmentation in two worker processes, and AdamW on every layer."""

    def __init__(self, name: str, photos: Any, size: int, hardware: Hardware) -> None:
        """`photos` is a torchvision dataset with `classes`."""
        self.hardware = hardware
        network = timm.create_model(
            f"hf-hub:{name}", pretrained=True, num_classes=len(photos.classes)
        )
        self.network = network.to(hardware.device).to(memory_format=hardware.layout)
        facts = resolve_data_config({"img_size": size}, model=self.network)
        photos.transform = create_transform(**facts, is_training=True)
        loader = DataLoader(
            photos, _BATCH, shuffle=True, drop_last=True, num_workers=2, persistent_workers=True
        )
        self._batches = itertools.chain.from_iterable(itertools.repeat(loader))
        self.optimizer = torch.optim.AdamW(self.network.parameters(), 1e-3, weight_decay=0.05)

    def step(self) -> torch.Tensor:
        images, labels = (each.to(self.hardware.device) for each in next(self._batches))
        with self.hardware.autocast():
            logits = self.network(images.contiguous(memory_format=self.hardware.layout))
        loss = F.cross_entropy(logits.float(), labels, label_smoothing=0.1)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss


def measure(options: Options) -> Iterator[Line]:
    photos = Path("photos")
    photos.mkdir()
    for name, count in (("a", 200), ("b", 201)):
        draw_photos(photos / name, count, 500, 375)
    settings = example("classifier", "classifier") | {"batch": _BATCH, "val_steps": 10_000}
    size = settings["image_size"]
    alike = settings | {"frozen": 0, "frozen_norm": False, "train_size": size}
    models = {"example": settings, "alike": alike}
    datasets = {"photos": {"kind": "images", "path": "photos"}}
    space = Workspace(precision=options.precision, datasets=datasets, models=models)
    trainers = {name: space.trainer(name) for name in models}
    hardware = trainers["example"].recipe.hardware
    loop = PlainLoop(str(settings["network"]), ImageFolder(photos), size, hardware)

    def plain() -> float:
        wait_for([loop.step() for _ in range(_STEPS)][-1])
        return _STEPS * _BATCH

    sides = {name: stepping(trainer, _STEPS) for name, trainer in trainers.items()}
    rates = Rates(sides | {"plain": plain}, options.rounds, "images")
    what = f"classifier training ({hardware.precision})"
    yield rates.ratio(f"{what}, against a plain timm loop", "plain", "example")
    yield rates.ratio("the same, with every layer trained at the loop's size", "plain", "alike")
