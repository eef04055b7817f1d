"""Whole splat training steps at 96 px and 256 packets, against the dense renderer."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from trainmake.bench.timing import Line, Rates
from trainmake.bench.workspace import build_inputs, worker_for
from trainmake.pipeline.jobs.recipe import open_recipe
from trainmake.recipes.splat.network import Autoencoder
from trainmake.recipes.splat.recipe import floater, kl_by_dimension
from trainmake.recipes.splat.render import render_dense, unpack
from trainmake.train.batches import Batches
from trainmake.train.step import Stepper

SIZE, PACKETS, BATCH, DENSE_BATCH = 96, 256, 96, 16


def dense_step(images: torch.Tensor, group: int) -> Callable[[], float]:
    """Plain fp32, default layout, unfused Adam."""
    model = Autoencoder(SIZE, PACKETS).to(images.device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)

    def step() -> float:
        mu, logvar = model.enc(images)
        packets = unpack(
            model.dec(mu + torch.randn_like(mu) * torch.exp(0.5 * logvar)), model.ren.anchor_logit
        )
        loss = nn.functional.mse_loss(render_dense(packets, model.ren.line, group), images)
        loss = loss + 1e-5 * kl_by_dimension(mu, logvar).sum() + 0.02 * floater(packets)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        loss.item()
        return len(images)

    return step


def measure(rounds: int) -> Iterator[Line]:
    model = {
        "recipe": "splat",
        "data": "photos",
        "image_size": SIZE,
        "packets": PACKETS,
        "batch": BATCH,
        "lr": 3e-4,
    }
    worker = worker_for(
        datasets={"photos": {"kind": "images", "demo_items": 400}}, models={"splat": model}
    )
    (stage,) = worker.graph.phases("splat")
    build_inputs(worker, stage)
    recipe = open_recipe(worker, stage, hardware := worker.hardware(stage))
    (phase,) = recipe.settings.plan_phases()
    batches = Batches(recipe.table("train"), BATCH, [0], hardware.device)
    stepper, numbers = Stepper(recipe, recipe.network().train(), phase, [0]), itertools.count()

    def ours(steps: int = 4) -> float:
        losses = [
            stepper(number, batches[number])["loss"] for number in itertools.islice(numbers, steps)
        ]
        losses[-1].item()
        return steps * BATCH

    with FlopCounterMode(display=False) as counter:
        ours(1)
    flops = counter.get_total_flops() / BATCH
    square = torch.randn(2048, 2048, device=hardware.device)

    def limit() -> float:
        with hardware.autocast():
            for _ in range(4):
                product = square @ square
        product[0, 0].item()
        return 4 * 2 * len(square) ** 3 / flops

    images = recipe.inputs(batches[0])["image"][:DENSE_BATCH].contiguous()
    rates = Rates(
        {"ours": ours, "8": dense_step(images, 8), "64": dense_step(images, 64), "limit": limit},
        rounds,
        "images",
    )
    yield rates.ratio(
        f"splat training ({hardware.precision}), against dense groups of 8", "ours", "8"
    )
    yield rates.ratio("the same, against dense groups of 64", "ours", "64")
    yield rates.ratio(
        f"the same, against its {flops / 1e6:.0f} MFLOP an image at the matmul rate",
        "ours",
        "limit",
    )
