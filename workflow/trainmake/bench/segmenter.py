"""`examples/segmenter.yaml`, beside torchvision's LR-ASPP head that trains for as long."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.segmentation import LRASPP

from trainmake.bench import plain_loop
from trainmake.bench.plain_loop import Dense
from trainmake.bench.timing import Line, Options
from trainmake.recipes.base import Batch, to_unit
from trainmake.tables import masks
from trainmake.tables.rows import Table

_RATES = 3e-4, 3e-3


class _Features(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        tokens = self.body(images)
        return {"low": tokens.earlier[0], "high": tokens.patches}


def lraspp(recipe: Dense, seconds: float) -> tuple[nn.Module, int]:
    """Return the trained network and its steps."""

    def loss(batch: Batch, mirrored: bool) -> Tensor:
        images, true = to_unit(batch["images"]), batch["masks"].long()
        if mirrored:
            images, true = images.flip(3), true.flip(2)
        return F.cross_entropy(network(images)["out"], true, ignore_index=masks.IGNORED)

    body, channels = plain_loop.backbone_of(recipe)
    network = LRASPP(_Features(body), channels[0], channels[-1], len(recipe.task.names))
    network.to(recipe.hardware.device, memory_format=recipe.hardware.layout)
    return network, plain_loop.train(recipe, network, loss, _RATES, seconds)


@torch.no_grad()
def miou(network: nn.Module, recipe: Dense, table: Table) -> float:
    logits = (network(to_unit(batch["images"]))["out"] for batch in recipe.batches(table))
    found = masks.column(mask for each in logits for mask in each.argmax(1).cpu().numpy())
    return float(recipe.task.score(recipe.true_targets(table), {"mask": found}))


def measure(options: Options) -> Iterator[Line]:
    recipe, summary, seconds = plain_loop.trained_example("segmenter", options)
    plain, steps = lraspp(recipe, seconds)
    for split, table in recipe.held_out_splits().items():
        for name, score, taken in (
            ("trainmake", summary[f"{split}_miou"], summary["steps"]),
            ("torchvision's LR-ASPP", miou(plain, recipe, table), steps),
        ):
            yield Line(f"{name}: {split} mIoU", [score], "", f"{taken} steps in {seconds:.0f} s")
