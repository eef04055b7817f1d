"""The protocol of a recipe, with the defaults that most recipes share. Users subclass this too."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, Literal, cast

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn, optim
from typing_extensions import TypeVar

from trainmake.artifact.meta import Summary
from trainmake.compute.hardware import image_layout
from trainmake.config.models import ModelSettings, OwnNetwork
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export import runner
from trainmake.export.deployable import Deployable, named_outputs
from trainmake.export.judging import Quality
from trainmake.recipes.base.context import Context, Reader, rows_that_fit
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.train import weights
from trainmake.train.trainable import Batch, PhaseT, Step
from trainmake.train.weights import State
from trainmake.userfiles import usercode

SettingsT = TypeVar("SettingsT", bound=ModelSettings, default=ModelSettings)
NetworkT = TypeVar("NetworkT", bound=nn.Module, default=nn.Module)


def to_unit(pixels: Tensor) -> Tensor:
    """(B,H,W,3) uint8 to (B,3,H,W) float32 in [0,1]."""
    images = pixels.permute(0, 3, 1, 2).float().div_(255)
    return images if image_layout(images.device) == torch.channels_last else images.contiguous()


def to_pixels(images: Tensor) -> Array:
    """(B,3,H,W) in [0,1] to (B,H,W,3) uint8."""
    return images.float().clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def image_preprocessing(
    fit: str, size: int, background: str, resample: str = "area"
) -> dict[str, Any]:
    """An export's account of how a photo becomes its input, as the image cache does it."""
    how = {"fit": fit, "size": size, "background": background}
    return {"kind": "image", **how, "resample": resample, "layout": "NCHW, RGB, [0,1]"}


class Recipe(Reader, Generic[SettingsT, PhaseT, NetworkT]):
    """A recipe that trains defines `build`, `inputs`, `loss` and `validate`.

    A subclass may name the types of its settings, its phases and its network, and need not.
    """

    metric: str = "loss"
    """The key in `validate`'s result that picks the best checkpoint."""
    higher_is_better: bool = False
    keeps: Literal["best", "last"] = "best"
    """Which checkpoint becomes the model."""
    output: str | tuple[str, ...] = "output"
    """The name of the export's output, or a name for each tensor that the network returns."""
    input_columns: tuple[str, ...] = ()
    """The columns that `inputs` reads, where that saves reading the others."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.settings = cast(SettingsT, context.settings)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        """The network's float32 arguments, under their names in the export."""
        raise self._undefined("inputs")

    def example_inputs(self) -> dict[str, Tensor]:
        """For a model with no data: some rows of those arguments, on which the export is checked."""
        raise self._undefined("example_inputs")

    def _undefined(self, method: str) -> UserError:
        return UserError(f"models.{self.context.name}: its recipe must define `{method}`.")

    # The network

    def build(self, state: State | None) -> NetworkT:
        """A new network. `state` is what will be loaded into it, if anything, for its shapes."""
        raise self._undefined("build")

    def network(self, state: State | None = None, origin: object = "the checkpoint") -> NetworkT:
        if isinstance(own := self.settings, OwnNetwork) and own.network:
            network = cast(NetworkT, self.own_network(own.network, own.network_args))
        else:
            network = self.build(state)
        if state is not None:
            weights.load(network, state, origin)
        return network.to(self.hardware.device).eval()

    def given_network(self, key: str) -> NetworkT:
        """The network with the user's weights, which are the input `weights` or `init_from`."""
        with self.context.opened(key) as path:
            return self.network(self.read_weights(path), path)

    def finished_network(self) -> NetworkT:
        """The network of the finished model, in a stage that follows it."""
        path = self.context.inputs["model"].file("model.safetensors")
        return self.network(safetensors.torch.load_file(path), path)

    def own_network(self, reference: str, arguments: Mapping[str, Any]) -> nn.Module:
        """What the user's factory returns, whose file is the input `network`."""
        with self.context.opened("network") as path:
            factory = usercode.load(path, reference.rpartition(":")[2])
        try:
            inspect.signature(factory).bind(**arguments)
        except TypeError as fault:
            raise UserError(
                f"models.{self.context.name}.network_args do not fit {reference}: {fault}."
            ) from None
        if not isinstance(network := factory(**arguments), nn.Module):
            raise UserError(
                f"{reference} returned {type(network).__name__}, not a torch.nn.Module."
            )
        return network

    def read_weights(self, path: Path) -> State:
        """The state dict in a file that `weights` or `init_from` names."""
        return weights.read(path)[0]

    def _output_names(self) -> tuple[str, ...]:
        return (self.output,) if isinstance(self.output, str) else tuple(self.output)

    def named_predictions(self, network: NetworkT, batch: Batch) -> dict[str, Tensor]:
        """The float32 outputs for a batch, by name."""
        with self.hardware.autocast():
            found = network(*self.inputs(batch).values())
        return {
            name: each.float() for name, each in named_outputs(found, self._output_names()).items()
        }

    def predict(self, network: NetworkT, batch: Batch) -> Tensor:
        """The first of those outputs, which is what a teacher stores."""
        return next(iter(self.named_predictions(network, batch).values()))

    # Training

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        """Set a new network's weights from the data, before the first step of its first phase."""

    def training_rows(self, phase: PhaseT) -> Table:
        return self.table("train")

    def rate_scales(self, network: NetworkT, phase: PhaseT) -> Mapping[nn.Parameter, float]:
        """The parameters that learn at a multiple of the phase's rate, each with its multiple. 0 freezes one."""
        return {}

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: PhaseT) -> optim.Optimizer:
        return optim.Adam(parameters, weight_decay=phase.weight_decay, fused=True)

    def loss(self, network: NetworkT, batch: Batch, step: Step[PhaseT]) -> dict[str, Tensor]:
        """Scalars for metrics.csv. The one under `loss` is minimised."""
        raise self._undefined("loss")

    def compiles_faster_on_cpu(self, phase: PhaseT) -> bool:
        """Whether `compile: auto` compiles a long phase on a CPU."""
        return False

    def validate(self, network: NetworkT, phase: PhaseT | None) -> dict[str, float]:
        """Figures on `held_out`. `phase` is None for the finished model."""
        raise self._undefined("validate")

    def previews(self, network: NetworkT, phase: PhaseT | None) -> dict[str, Array]:
        """(H,W,3) uint8 pictures by name."""
        return {}

    def fit(self) -> tuple[NetworkT, dict[str, Any]]:
        """For a model with no phases: the network, and what to add to its summary."""
        return self.given_network("weights"), {}

    def finalise(self, network: NetworkT) -> None:
        """Change a network that was trained here, once its training has ended."""

    def report(self, network: NetworkT, folder: Path) -> dict[str, Any]:
        """The finished model's summary. Files written to `folder` are published with it."""
        if self.context.dataset is None:
            return {}
        if self.settings.given and type(self).validate is Recipe.validate:
            return {"latency_ms": self.latency_ms(network)}
        for name, picture in self.previews(network, None).items():
            sheets.save(folder / f"{name}.png", picture)
        figures = {
            f"val_{name}": float(value) for name, value in self.validate(network, None).items()
        }
        return {
            "metric": f"val_{self.metric}",
            **figures,
            "n_held_out": len(self.table("val")),
            "latency_ms": self.latency_ms(network),
        }

    def parameters(self, network: NetworkT) -> int:
        """How many parameters the network uses once it is trained."""
        return sum(each.numel() for each in network.parameters())

    def beside_teacher(self, network: NetworkT, summary: Summary, teacher_score: float) -> Summary:
        """What a student adds to its summary: itself, its teacher and the baseline, side by side."""
        key, cost = summary["metric"], self.context.inputs["teacher_val"].meta.summary["teacher"]
        own = {"parameters": self.parameters(network), "latency_ms": summary["latency_ms"]}
        student = {"name": "student", key: summary[key], **own}
        teacher = {"name": "teacher", key: teacher_score, **cost}
        baseline = {**summary["baseline"], "parameters": 0, "latency_ms": None}
        return {"comparison": [student, teacher, baseline]}

    def latency_ms(self, network: NetworkT) -> float:
        batch = self.sample(self.held_out, 1)
        return round(runner.latency_ms(lambda: self.predict(network, batch).cpu()), 3)

    # Export

    def preprocessing(self) -> dict[str, Any]:
        """How a user's file becomes the export's input."""
        data = self.context.inputs.get("data")
        if data is None or data.meta.stage != "images":
            return {"kind": "arrays"}
        batch = self.sample(self.held_out, 8)
        plain = to_unit(batch["images"])
        first, *others = self.inputs(batch).values()
        if others or first.shape != plain.shape or not first.float().allclose(plain, atol=1e-6):
            return {"kind": "arrays"}  # the recipe does more to a photo than we could describe
        keys = ("fit", "size", "background")
        return image_preprocessing(*(data.meta.settings[key] for key in keys))

    def arrays(self, table: Table, count: int) -> NamedArrays:
        """Rows as the export takes them, fewer where they are large."""
        count = min(count, rows_that_fit(4 * table.bytes // len(table)))
        return {
            name: np.ascontiguousarray(values.numpy())
            for name, values in self.inputs(self.sample(table, count)).items()
        }

    def quality(self) -> Quality | None:
        return None

    def deployable(self, network: NetworkT) -> Deployable:
        names, metadata = self._output_names(), {"preprocessing": self.preprocessing()}
        if self.context.dataset is None:
            inputs = {name: rows.numpy() for name, rows in self.example_inputs().items()}
            return Deployable(module=network, inputs=inputs, outputs=names, metadata=metadata)
        return Deployable(
            module=network,
            inputs=self.arrays(self.held_out, 8),
            outputs=names,
            metadata=metadata,
            calibration=lambda: self.arrays(self.table("train"), 256),
            quality=self.quality,
        )

    def deployable_part(self, network: NetworkT, part: str) -> Deployable:
        """One of the `parts` that its settings declare."""
        raise NotImplementedError
