"""The trainer at the size of `examples/splat.yaml`, against the dense renderer and the matmul rate.

It runs with `init: random`, which has the whole encoder and draws every pixel, as the baseline does.
"""

from collections.abc import Callable, Iterator

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from trainmake.bench.dense import DenseAutoencoder
from trainmake.bench.running import drawn, example
from trainmake.bench.timing import Line, Options, Rates
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.loss import floater, kl_by_dimension
from trainmake.recipes.splat.network import Autoencoder, Viewer
from trainmake.recipes.splat.settings import ConstantQ
from trainmake.workspace import SMALL_SPLAT, Workspace, stepping, wait_for

_DENSE_BATCH = 16
"""Small, because the dense renderer's memory grows with the batch and its speed does not."""


def dense_step(model: nn.Module, images: torch.Tensor) -> Callable[[], float]:
    optimizer = torch.optim.Adam(model.to(images.device).parameters(), 3e-4)

    def step() -> float:
        picture, packets, mu, logvar = model(images)
        loss = nn.functional.mse_loss(picture, images)
        loss = loss + 1e-5 * kl_by_dimension(mu, logvar).sum() + 0.02 * floater(packets)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        loss.item()
        return len(images)

    return step


def flops_an_image(size: int, packets: int) -> int:
    """Count a step's matrix-product FLOPs per image, with plain convolutions and the factored renderer."""
    # Once transformers has loaded a model, `with torch.device("meta")` misses `torch.linspace`.
    model = Autoencoder(size, packets).to("meta")
    with FlopCounterMode(display=False) as counter:
        codes = sum(model.enc(torch.empty(2, 3, size, size, device="meta")))
        Viewer(model)(codes).sum().backward()
    return counter.get_total_flops() // 2


def measure(options: Options) -> Iterator[Line]:
    settings = example("splat", "splat_decoder")
    settings["init"] = "random"
    space = Workspace(precision=options.precision, datasets=drawn(), models={"splat": settings})
    trainer, shape = space.trainer("splat"), (settings["image_size"], settings["packets"])
    hardware, flops = trainer.recipe.hardware, flops_an_image(*shape)
    square = torch.randn(2048, 2048, device=hardware.device)

    def limit() -> float:
        with hardware.autocast():
            for _ in range(12):
                product = square @ square
        wait_for(product)
        return 12 * 2 * len(square) ** 3 / flops

    images = to_unit(trainer.batches[0]["images"][:_DENSE_BATCH]).contiguous()
    sides = {"ours": stepping(trainer, 10), "limit": limit}
    groups = {f"dense groups of {group}": DenseAutoencoder(*shape, group) for group in (8, 64)}
    sides |= {name: dense_step(model, images) for name, model in groups.items()}
    rates = Rates(sides, options.rounds, "images")
    for name in groups:
        yield rates.ratio(f"splat training ({hardware.precision}), against {name}", name)
    yield rates.ratio(
        f"the same, against its {flops / 1e6:.0f} MFLOP an image at the matmul rate", "limit"
    )
    yield _constant_q(options)


def _constant_q(options: Options) -> Line:
    """Time constant-Q training at the size that the programs which read `model2.pt` train at."""
    settings = SMALL_SPLAT | {
        "image_size": 128,
        "packets": 512,
        "constant_q": True,
        "init": "random",
    }
    space = Workspace(precision=options.precision, datasets=drawn(), models={"q": settings})
    trainer = space.trainer("q")
    images = to_unit(trainer.batches[0]["images"][: _DENSE_BATCH // 2]).contiguous()
    dense = dense_step(DenseAutoencoder(128, 512, constant_q=ConstantQ()), images)
    rates = Rates({"ours": stepping(trainer, 5), "dense": dense}, options.rounds, "images")
    return rates.ratio(
        "constant-Q training at 128 px and 512 packets, against dense groups of 8", "dense"
    )
