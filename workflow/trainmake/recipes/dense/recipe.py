import dataclasses
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn, optim
from typing_extensions import TypeVar

from trainmake.artifact.meta import Summary
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone, for_inference
from trainmake.recipes.base import Batch, Context, to_unit
from trainmake.recipes.base.views import draw
from trainmake.recipes.dense import views
from trainmake.recipes.dense.decision import Decision
from trainmake.recipes.dense.network import DenseNetwork
from trainmake.recipes.dense.settings import DensePhase, DenseSettings
from trainmake.recipes.finetuning.body import BodyTuning
from trainmake.recipes.finetuning.folding import Folded
from trainmake.tables import canvas
from trainmake.tables.index import ENOUGH_TO_SCORE, TAUGHT
from trainmake.tables.rows import Array, Table
from trainmake.tasks.inspection.scores import choose_threshold
from trainmake.tasks.inspection.task import InspectingTask
from trainmake.tasks.registry import THRESHOLD
from trainmake.train import compiling
from trainmake.train.muon import Muon
from trainmake.train.weights import State

SettingsT = TypeVar("SettingsT", bound=DenseSettings)
NetworkT = TypeVar("NetworkT", bound=DenseNetwork)
TaskT = TypeVar("TaskT", bound=InspectingTask)
ModuleT = TypeVar("ModuleT", bound=nn.Module)
PREVIEWED = 8
_STRIDES = range(8, 1025)


class DenseTuning(BodyTuning[SettingsT, DensePhase, NetworkT, TaskT]):
    eval_batch = 4
    input_columns = ("images", "extent")
    teacher_is_rival = True

    def __init__(self, context: Context) -> None:
        stored = context.inputs.get("teacher_train")
        self.teacher: Summary = stored.meta.summary if stored else {}
        """What the teacher's cache says of it, such as its `classes`. It is empty without a teacher."""
        super().__init__(context)
        self._folded: dict[NetworkT, Folded] = {}
        self.sides = canvas.sides(self.settings.image_size)
        self.side = max(self.sides)
        if cast(DensePhase, self.settings.resolved_phases()[-1]).average:
            self.keeps = "average"
        self._cautions: list[str] = []
        if self.settings.decide:
            self.record(decide=self.settings.decide.recorded())

    @abstractmethod
    def on_backbone(self, body: Backbone, channels: list[int]) -> NetworkT:
        """Return a new network on a backbone whose maps have these channels, the finest first."""

    @abstractmethod
    def after_trunk(self, network: NetworkT) -> nn.Module:
        """Return the module from the trunk's maps to an export's outputs."""

    def judged(self, split: str) -> Table:
        """Score on true targets if there are enough, and otherwise on the teacher's. They are never mixed."""
        table = super().judged(split)
        if split == "train":
            return table
        true = table.where(lambda record: TAUGHT not in record)
        enough = ENOUGH_TO_SCORE if self.teacher.get("is_published") else 1
        is_true = len(true) >= min(enough, len(table) / 2)
        return true if is_true else table.where(lambda record: TAUGHT in record)

    def build(self, state: State | None) -> NetworkT:
        body, size = self._backbone(pyramid=_STRIDES), self.side
        if not loading.is_timm(body):
            raise UserError(
                f"models.{self.context.name}: a {self.settings.recipe} needs one of timm's networks, and {self.settings.network} has another kind."
            )
        if body.fixed_size and min(self.sides) < size:
            raise UserError(
                f"models.{self.context.name}: its `network` takes only squares, so set `image_size: {size}`."
            )
        tokens = loading.trial_tokens(body, size)
        body.drop_unused(size)
        channels = [each.shape[1] for each in (*tokens.earlier, tokens.patches)]
        network = self.on_backbone(body, channels).to(memory_format=self.hardware.layout)
        return self.with_reject_threshold(network, state)

    @staticmethod
    def with_reject_threshold(network: ModuleT, state: State | None) -> ModuleT:
        """Make room for the threshold in a finished model's weights."""
        if state and THRESHOLD in state:
            network.register_buffer(THRESHOLD, torch.zeros(()))
        return network

    def start(self, network: NetworkT, phase: DensePhase) -> None:
        super().start(network, phase)
        for each in self.settings.resolved_phases():
            side = self.view_side(network, cast(DensePhase, each))
            loading.trial_tokens(cast(Backbone, network.body), side)

    def head_scale(self, network: NetworkT, phase: DensePhase) -> float:
        return phase.head_lr_scale

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: DensePhase) -> optim.Optimizer:
        if phase.optimiser == "muon":
            return Muon(parameters, weight_decay=phase.weight_decay, fused=True)
        return super().optimizer(parameters, phase)

    def averaged_share(self, phase: DensePhase) -> float:
        return phase.average

    def view_side(self, network: NetworkT, phase: DensePhase) -> int:
        size = self.side
        return size if cast(Backbone, network.body).fixed_size else min(phase.train_size, size)

    def _folding(
        self, network: NetworkT, phase: DensePhase, images: Tensor
    ) -> AbstractContextManager[object]:
        # The compiler fuses the norms itself, and a card would wait for the extra small operators.
        if compiling.is_applied(network) or not images.is_cpu:
            return nullcontext()
        if network not in self._folded:
            norms = [n for n in self._held_still(network, phase) if isinstance(n, nn.BatchNorm2d)]
            self._folded[network] = Folded(network.body, norms, images[:1])
        return self._folded[network]

    def zooms(self, extents: Tensor) -> Tensor:
        """Return (B,1): each photo's longer side as a share of the canvas's, given their (B,2) shapes."""
        across, down = (extents[:, n : n + 1] * (self.side / self.sides[n]) for n in (0, 1))
        return 1 / torch.maximum(across, down)

    def on_canvas(self, chosen: Tensor) -> Tensor:
        """Turn (B,9) views of the square around the canvas into views of the canvas itself."""
        columns = list(chosen.unbind(1))
        for first, side in zip((0, 3), self.sides, strict=True):
            stretch = self.side / side
            columns[first : first + 3] = (stretch * each for each in columns[first : first + 3])
            columns[first + 2] = columns[first + 2] + (stretch - 1)
        return torch.stack(columns, 1)

    def views(
        self, batch: Batch, phase: DensePhase, targets: tuple[Tensor, Tensor], side: int
    ) -> tuple[Tensor, Tensor]:
        """Return a (B,3,side,side) view of each photo, and the (B,9) numbers of those views."""
        extent = batch["extent"] * self.zooms(batch["extent"])
        uniform = torch.rand(len(extent), views.NUMBERS, device=self.hardware.device)
        chosen = views.choose(uniform, *targets, extent, side / self.side, phase)
        return draw(to_unit(batch["images"]), self.on_canvas(chosen), side, outside="zeros"), chosen

    def maps_of_views(
        self, network: NetworkT, batch: Batch, phase: DensePhase, targets: tuple[Tensor, Tensor]
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """Run a pass of training on a view of each photo. Return the trunk's maps, and the (B,9) views."""
        images, chosen = self.views(batch, phase, targets, self.view_side(network, phase))
        with self.training_mode(network, phase), self._folding(network, phase, images):
            return network(images), chosen

    def maps(self, network: NetworkT, batch: Batch) -> tuple[Tensor, ...]:
        with self.hardware.autocast():
            return network(self.inputs(batch)["image"])

    def embeddings(self, network: NetworkT, table: Table) -> Array:
        images = (self.inputs(batch)["image"] for batch in self.batches(table))
        with self.hardware.autocast():
            pooled = [network.body(each).patches.float().mean((2, 3)) for each in images]
        return torch.cat(pooled).cpu().numpy()

    # The finished model

    def decision(self, network: NetworkT, defects: list[int]) -> Decision | None:
        if not self.settings.decide:
            return None
        return Decision(defects, len(self.task.labels), network.rejects_from).to(
            self.hardware.device
        )

    def finalise(self, network: NetworkT) -> None:
        if self.settings.decide:
            inspected = self.task.inspected(self.scored(network, self.held_out))
            threshold, self._cautions = choose_threshold(inspected, self.settings.decide)
            network.register_buffer(THRESHOLD, torch.tensor(threshold, device=self.hardware.device))

    def adopt_thresholds(self, network: NetworkT) -> None:
        """Give the task what `finalise` has chosen."""
        if self.settings.decide:
            self.record(**{THRESHOLD: network.rejects_from})

    def report(self, network: NetworkT, folder: Path) -> Summary:
        self.adopt_thresholds(network)
        summary = super().report(network, folder)
        return summary | {"score_cautions": [*summary.get("score_cautions", ()), *self._cautions]}

    def trunk(self, network: NetworkT) -> nn.Module:
        """Return the part of an export that may be quantised."""
        return network.trunk()

    def deployable(self, network: NetworkT) -> Deployable:
        self.adopt_thresholds(network)
        trunk = self.trunk(network)
        return dataclasses.replace(
            super().deployable(network),
            module=trunk,
            after=self.after_trunk(network),
            opencv="if it can",
            lowered=lambda kind: for_inference(trunk, self.side),
        )
