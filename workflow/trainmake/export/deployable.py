"""What the gate asks of a recipe."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.errors import UserError
from trainmake.export.comparison import Comparison
from trainmake.export.front import Front
from trainmake.export.judging import Quality
from trainmake.tables.rows import Array, NamedArrays

Lowering = Literal["onnx", "pte", "tflite"]


def _listed(found: object) -> list[Any]:
    return list(found) if isinstance(found, tuple | list) else [found]


def named_outputs(found: object, names: Sequence[str]) -> dict[str, Tensor]:
    """Check that a network returned one tensor for each of `names`, and return the tensors by name."""
    tensors = _listed(found)
    if len(tensors) != len(names) or not all(isinstance(each, Tensor) for each in tensors):
        raise UserError(
            f"the network returns ({', '.join(type(each).__name__ for each in tensors)}), and must return one "
            f"tensor for each of its outputs ({', '.join(names)}). A recipe of your own names those in `output`."
        )
    return dict(zip(names, tensors, strict=True))


class Whole(nn.Module):
    """A network between the parts of its file that are never quantised."""

    def __init__(self, front: nn.Module | None, body: nn.Module, after: nn.Module | None) -> None:
        super().__init__()
        self.front, self.body, self.after = front, body, after

    def forward(self, *inputs: Tensor) -> Any:
        about_photo = []
        if self.front:
            resized, *about_photo = _listed(self.front(*inputs))
            inputs = (resized,)
        found = self.body(*inputs)
        return self.after(*_listed(found), *about_photo) if self.after else found


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """The rows on which a finished file gets a score of its own."""

    rows: Mapping[str, Iterable[Array | NamedArrays]]
    """Each split's (H,W,3) photos for a file with a `front`, or else its inputs, one row at a time."""
    scores: Callable[[Mapping[str, NamedArrays]], dict[str, Any]]
    """Given each split's outputs, returns the scores under the keys of a model's summary."""


@dataclass(frozen=True, kw_only=True)
class Deployable:
    module: nn.Module
    inputs: NamedArrays
    """Real rows of each float32 input, by its name in the file and in `forward`'s order."""
    outputs: Sequence[str]
    """The name in the file of each tensor that `forward` returns, or that `after` does."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """What a program needs to use the file. `trainmake predict` prepares inputs by `preprocessing`."""
    batches: Sequence[int] = (1, 3)
    dynamic_batch: bool = True
    """Whether the batch size may vary. If not, the gate runs only one real row, as such networks are slow."""
    tolerance: float = 1e-4
    """See `comparison.allowed_difference`."""
    rounding: Callable[[NamedArrays], float] | None = None
    """Measures how far PyTorch's float32 outputs for some inputs are from the exact ones."""
    opencv: bool | Literal["if it can"] = False
    """Whether `cv2.dnn` must run the ONNX too."""
    front: Front | None = None
    """A module from a uint8 (1,H,W,3) picture to the network's only input. It is put first in the file."""
    after: nn.Module | None = None
    """A module from the network's outputs to the file's. Like `front`, it always computes in float.

    Its last arguments are what `front` passes on, if anything.
    """
    comparison: Comparison = field(default_factory=Comparison)
    random: Callable[[np.random.Generator, int], NamedArrays] | None = None
    """Draws a given number of random rows. By default they are uniform over the real rows' range."""
    calibration: Callable[[], NamedArrays] | None = None
    """Training rows that set int8's ranges. Without them the ranges are measured on each input."""
    keeps_float_arithmetic: bool = False
    """Whether an int8 file should only store its weights in 8 bits, if its format can."""
    quality: Callable[[], Quality | None] | None = None
    """Gives the test for an int8 file. By default, cosine similarity to the fp32 outputs may fall by 0.01."""
    training_quality: Callable[[], Quality | None] | None = None
    """Gives that test on training rows, which choose the int8 method. By default `calibration` does."""
    held_out: Callable[[], HeldOut] | None = None
    lowered: Callable[[Lowering], nn.Module] | None = None
    """Gives the module to write in a format, if the format needs another form of `module`."""

    def written(self, kind: Lowering) -> nn.Module:
        return (self.lowered(kind) if self.lowered else self.module).eval()

    def inner_outputs(self, inputs: NamedArrays) -> NamedArrays:
        """Return what the network gives to `after`, under names that no output of the file has."""
        with torch.no_grad():
            found = _listed(self.module.eval()(*map(torch.from_numpy, inputs.values())))
        return {f"inner_{number}": each.contiguous().numpy() for number, each in enumerate(found)}

    def real_rows(self, count: int) -> NamedArrays:
        return {
            name: np.ascontiguousarray(rows[np.arange(count) % len(rows)])
            for name, rows in self.inputs.items()
        }

    def random_rows(self, count: int) -> NamedArrays:
        random = np.random.default_rng(count)
        if self.random:
            return self.random(random, count)
        drawn = {
            n: random.uniform(v.min(), v.max(), (count, *v.shape[1:]))
            for n, v in self.inputs.items()
        }
        return {name: rows.astype(np.float32) for name, rows in drawn.items()}
