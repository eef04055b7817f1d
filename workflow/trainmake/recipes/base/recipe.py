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
from trainmake.decoders.imagefile import Preprocessing
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export import runner
from trainmake.export.deployable import Deployable, named_outputs
from trainmake.export.judging import Quality
from trainmake.recipes.base.context import Context, Reader, rows_that_fit
from trainmake.tables import canvas
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.train import weights
from trainmake.train.trainable import Batch, PhaseT, Step
from trainmake.train.weights import State
from trainmake.userfiles import usercode

SettingsT = TypeVar("SettingsT", bound=ModelSettings, default=ModelSettings)
NetworkT = TypeVar("NetworkT", bound=nn.Module, default=nn.Module)
_TRIAL_ROWS = 128


def to_unit(pixels: Tensor) -> Tensor:
    """Convert (B,H,W,3) uint8 pixels to (B,3,H,W) float32 in [0,1]."""
    images = pixels.permute(0, 3, 1, 2).float().div_(255)
    return images if image_layout(images.device) == torch.channels_last else images.contiguous()


def to_pixels(images: Tensor) -> Array:
    """Convert (B,3,H,W) images in [0,1] to (B,H,W,3) uint8."""
    return images.float().clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def image_preprocessing(
    fit: str, size: canvas.Size, background: str, resample: str = "area"
) -> dict[str, Any]:
    """Return the export metadata that describes how the image cache prepares a photo."""
    how = {"fit": fit, "size": canvas.recorded(size), "background": background}
    return {"kind": "image", **how, "resample": resample, "layout": "NCHW, RGB, [0,1]"}


class Recipe(Reader, Generic[SettingsT, PhaseT, NetworkT]):
    """The base class of recipes. One that trains defines `build`, `inputs`, `loss` and `validate`.

    The type parameters, for the settings, the phases and the network, are optional.
    """

    metric: str = "loss"
    """The key in `validate`'s result that picks the best checkpoint."""
    higher_is_better: bool = False
    keeps: Literal["best", "last", "average"] = "best"
    """Which checkpoint becomes the model. `average` needs an `averaged_share`."""
    output: str | tuple[str, ...] = "output"
    """The name of the export's output, or a name for each tensor that the network returns."""
    shares_validation: bool = False
    """Whether every process calls `validate`, in which `over_batches` then shares out the work."""
    input_columns: tuple[str, ...] = ()
    """The columns that `inputs` reads. Naming them saves loading the others."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.settings = cast(SettingsT, context.settings)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        """Return the network's float32 arguments, keyed by their names in the export."""
        raise self._undefined("inputs")

    def example_inputs(self) -> dict[str, Tensor]:
        """Return a few rows of the network's arguments, to check the export of a model with no data."""
        raise self._undefined("example_inputs")

    def _undefined(self, method: str) -> UserError:
        return UserError(f"models.{self.context.name}: its recipe must define `{method}`.")

    # The network

    def build(self, state: State | None) -> NetworkT:
        """Return a new network. `state`, if given, is loaded into it later, and can set its shapes."""
        raise self._undefined("build")

    def network(self, state: State | None = None, origin: object = "the checkpoint") -> NetworkT:
        own = self.settings
        if isinstance(own, OwnNetwork) and own.network:
            network = cast(NetworkT, self.own_network(own.network, own.network_args))
        else:
            network = self.build(state)
        if state is not None:
            weights.load(network, state, origin)
        return network.to(self.hardware.device).eval()

    def given_network(self, key: str) -> NetworkT:
        """Return the network with the user's weights from the input `key`: `weights` or `init_from`."""
        with self.context.opened(key) as path:
            return self.network(self.read_weights(path), path)

    def finished_network(self) -> NetworkT:
        """Load the finished model's network, for a later stage such as an export."""
        path = self.context.inputs["model"].file("model.safetensors")
        return self.network(safetensors.torch.load_file(path), path)

    def own_network(self, reference: str, arguments: Mapping[str, Any]) -> nn.Module:
        """Call the user's `file.py:factory` with `arguments`, and return the network that it builds."""
        with self.context.opened("network") as path:
            factory = usercode.load(path, reference.rpartition(":")[2])
        try:
            inspect.signature(factory).bind(**arguments)
        except TypeError as fault:
            raise UserError(
                f"models.{self.context.name}.network_args do not fit {reference}: {fault}."
            ) from None
        network = factory(**arguments)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"{reference} returned {type(network).__name__}, not a torch.nn.Module."
            )
        return network

    def read_weights(self, path: Path) -> State:
        """Read the state dict from the file that `weights` or `init_from` names."""
        return weights.read(path)[0]

    def _output_names(self) -> tuple[str, ...]:
        return (self.output,) if isinstance(self.output, str) else tuple(self.output)

    def named_predictions(self, network: NetworkT, batch: Batch) -> dict[str, Tensor]:
        """Run the network on a batch, and return its float32 outputs by name."""
        with self.hardware.autocast():
            found = network(*self.inputs(batch).values())
        return {
            name: each.float() for name, each in named_outputs(found, self._output_names()).items()
        }

    def predict(self, network: NetworkT, batch: Batch) -> Tensor:
        """Return the network's first output for a batch. A teacher stores this output."""
        return next(iter(self.named_predictions(network, batch).values()))

    # Training

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        """Set a new network's weights from the data, before the first step of its first phase."""

    def choices(self, network: NetworkT, phase: PhaseT) -> dict[str, Any]:
        """Return the values that the training data gives to the phase's `auto` settings."""
        return {}

    def training_rows(self, phase: PhaseT) -> Table:
        return self.table("train")

    def rate_scales(self, network: NetworkT, phase: PhaseT) -> Mapping[nn.Parameter, float]:
        """Map parameters to multiples of the phase's learning rate. The default is 1, and 0 freezes."""
        return {}

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: PhaseT) -> optim.Optimizer:
        return optim.Adam(parameters, weight_decay=phase.weight_decay, fused=True)

    def averaged_share(self, phase: PhaseT) -> float:
        """Return the share of the phase's steps that a moving average of the weights spans, or 0 for none."""
        return 0

    def loss(self, network: NetworkT, batch: Batch, step: Step[PhaseT]) -> dict[str, Tensor]:
        """Return named scalars for metrics.csv. Training minimises the scalar named `loss`."""
        raise self._undefined("loss")

    def compiles_faster_on_cpu(self, phase: PhaseT) -> bool:
        """Return whether `compile: auto` should compile a long phase on a CPU."""
        return False

    def validate(self, network: NetworkT, phase: PhaseT | None) -> dict[str, float]:
        """Return the network's metrics on `held_out`. `phase` is None for the finished model."""
        raise self._undefined("validate")

    def previews(self, network: NetworkT, phase: PhaseT | None) -> dict[str, Array]:
        """Return (H,W,3) uint8 preview pictures by name."""
        return {}

    def fit(self) -> tuple[NetworkT, dict[str, Any]]:
        """Make the network of a model with no phases, and return it with entries for the summary."""
        return self.given_network("weights"), {}

    def finalise(self, network: NetworkT) -> None:
        """Adjust the network in place once training has ended, for example to calibrate it."""

    def report(self, network: NetworkT, folder: Path) -> dict[str, Any]:
        """Return the finished model's summary. Files written to `folder` are published with the model."""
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
        """Count the parameters that the network uses at inference."""
        return sum(each.numel() for each in network.parameters())

    def beside_teacher(self, network: NetworkT, summary: Summary, teacher_score: float) -> Summary:
        """Return the summary entry that compares a student with its teacher and the baseline."""
        key, cost = summary["metric"], self.context.inputs["teacher_val"].meta.summary["teacher"]
        own = {"parameters": self.parameters(network), "latency_ms": summary["latency_ms"]}
        student = {"name": "student", key: summary[key], **own}
        teacher = {"name": "teacher", key: teacher_score, **cost}
        baseline = {"name": summary["baseline"]["name"], key: summary["baseline"][key]}
        baseline |= {"parameters": 0, "latency_ms": None}
        return {"comparison": [student, teacher, baseline]}

    def latency_ms(self, network: NetworkT) -> float:
        batch = self.sample(self.held_out, 1)
        return round(runner.latency_ms(lambda: self.predict(network, batch).cpu()), 3)

    # Export

    def preprocessing(self) -> dict[str, Any]:
        """Describe how a user's file becomes the export's input."""
        data = self.context.inputs.get("data")
        if data is None or data.meta.stage != "images":
            return {"kind": "arrays"}
        batch = self.sample(self.held_out, 8)
        plain = to_unit(batch["images"])
        first, *others = self.inputs(batch).values()
        if others or first.shape != plain.shape or not first.float().allclose(plain, atol=1e-6):
            return {"kind": "arrays"}  # `inputs` transforms photos in a way that we cannot describe
        how = Preprocessing.of_cache(data.meta.settings)
        return image_preprocessing(how.fit, how.size, how.background) | self.recorded_levels()

    def recorded_levels(self) -> dict[str, Any]:
        """Return the metadata that says how to scale a picture of more than 8 bits, if the dataset has any."""
        return {"levels": self.layout["levels"]} if "levels" in self.layout else {}

    def arrays(self, table: Table, count: int) -> NamedArrays:
        """Return the export's inputs for `count` rows of the table, or fewer if the rows are large."""
        count = min(count, rows_that_fit(4 * table.bytes // len(table)))
        return {
            name: np.ascontiguousarray(values.numpy())
            for name, values in self.inputs(self.sample(table, count)).items()
        }

    def quality(self) -> Quality | None:
        return None

    def training_quality(self) -> Quality | None:
        return self.on_training_sample(_TRIAL_ROWS).quality()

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
            training_quality=self.training_quality,
        )

    def deployable_part(self, network: NetworkT, part: str) -> Deployable:
        """Describe the export of `part`, one of the `parts` that the recipe's settings declare."""
        raise NotImplementedError
