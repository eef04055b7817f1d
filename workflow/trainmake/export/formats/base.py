"""What the gate and `trainmake predict` ask of an export format."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from trainmake.config.models import ExportSettings
from trainmake.errors import first_line
from trainmake.export.int8.methods import Method
from trainmake.export.runner import Loaded

if TYPE_CHECKING:
    from trainmake.export.deployable import Deployable


@dataclass(frozen=True)
class Runtime:
    """A way to run an exported file, and the Python interpreter in which the gate tries it."""

    load: Callable[[Path, int, list[str]], Loaded]
    """Loads the file, given a thread count and the outputs' names. The gate calls it in a subprocess."""
    python: str = sys.executable
    required: bool = True
    """If false, a failure in this runtime is only recorded, and the file is kept."""
    takes_batches: bool = True

    @property
    def name(self) -> str:
        return self.load.__name__


def needs_backbone(summary: Mapping[str, Any]) -> bool:
    """Whether the export with this summary takes a backbone's features."""
    return "protocol" in summary["metadata"].get("preprocessing", {})


def output_shapes(metadata: Mapping[str, Any]) -> dict[str, list[int | None]]:
    """Return the shape of a row of each output, with None for a side that follows the photo's."""
    # A file with one output has only `output_shape`.
    return metadata.get("output_shapes") or {metadata["output"]: metadata["output_shape"]}


class Format(ABC):
    name: ClassVar[str]
    """The end of the file's name, after the model's name and a dot."""
    part: ClassVar[str | None] = None
    """The part of the model that the file holds, such as `encoder`, or None for the recipe's main export."""
    limit_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of a model's `export` settings that this format obeys. The format is given no others."""
    dynamic_batch: ClassVar[bool] = False
    any_size: ClassVar[bool] = True
    """Whether a file can take photos of varying size. If not, `input: photo` gives it `pixels`."""

    def longest_side(self, settings: ExportSettings) -> int | None:
        """Return the limit on the height and width of a photo that the file takes."""
        return None

    def missing_library(self) -> str | None:
        """Return a message that says what to install, or None if the format can be used here."""
        return None

    def missing_runtime(self) -> str | None:
        """Return the same for only running a file, which may need less."""
        return self.missing_library()

    @abstractmethod
    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Write the file with the metadata inside it, and return what to add to its summary."""

    def why_unwritten(self, fault: Exception) -> str:
        """Return the reason for the refusal, given what `write` raised."""
        return f"the network could not be lowered ({type(fault).__name__}: {first_line(fault)})"

    def remarks(self, summary: Mapping[str, Any]) -> list[str]:
        """Return what the developer of an app should know about a file, from its summary."""
        return [
            "it takes a backbone's features, which its size and latency leave out. `export: {input: photo}` puts the backbone inside"
        ] * needs_backbone(summary)

    def why_refused(self, written: Mapping[str, Any], settings: ExportSettings) -> str | None:
        """Return why the file exceeds a limit in `settings`, or None. `written` is what `write` returned."""
        return None

    @abstractmethod
    def runtime(self) -> Runtime:
        """Return the runtime in which an app would usually run the file."""

    def runtimes(self, model: Deployable, settings: ExportSettings) -> list[Runtime]:
        """Return every runtime in which the gate compares the file with PyTorch."""
        return [self.runtime()]

    @abstractmethod
    def read_metadata(self, path: Path) -> dict[str, Any]:
        """Return the metadata that `write` put inside the file."""


class Int8Format(Format):
    """A format whose files the gate judges by the task's score, instead of by their difference from PyTorch."""

    calibrated_methods: ClassVar[tuple[Method, ...]]
    """The methods to try in turn, the last being the nearest to fp32."""
    uncalibrated_methods: ClassVar[tuple[Method, ...]]
    """The same for a model that gives no calibration rows."""

    def __init__(self, method: Method = Method.CALIBRATED) -> None:
        self.method = method

    def attempts(self, model: Deployable) -> Sequence[Self]:
        """Return this format with each of the methods that suit the model."""
        methods = self.calibrated_methods if model.calibration else self.uncalibrated_methods
        if model.keeps_float_arithmetic and Method.WEIGHTS in methods:
            methods = (Method.WEIGHTS,)
        return [type(self)(method) for method in methods]
