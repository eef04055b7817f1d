"""What the gate and `trainmake predict` ask of an export format."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainmake.config.models import ExportSettings
from trainmake.export.runner import Loaded

if TYPE_CHECKING:
    from trainmake.export.deployable import Deployable


@dataclass(frozen=True)
class Runtime:
    """A way to run a file, and the Python in which the gate tries it."""

    load: Callable[[Path, int, list[str]], Loaded]
    """Given the file, a thread count and the outputs' names. The gate calls it in a process of its own."""
    python: str = sys.executable
    required: bool = True
    """Without this, its failure is recorded and the file is kept."""

    @property
    def name(self) -> str:
        return self.load.__name__


def output_shapes(metadata: Mapping[str, Any]) -> dict[str, list[int]]:
    """A row's shape in each of a file's outputs. A file with one output records only that one."""
    return metadata.get("output_shapes") or {metadata["output"]: metadata["output_shape"]}


class Format(ABC):
    name: ClassVar[str]
    """The end of the file's name, after the model's name and a dot."""
    part: ClassVar[str | None] = None
    """The part of the model that the file holds, if that is not the recipe's usual one."""
    limit_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of a model's `export` that this format obeys. It is given no others."""
    dynamic_batch: ClassVar[bool] = False
    quantised: ClassVar[bool] = False
    """Whether the file is judged by the quality that it keeps, and not by its differences."""
    longest_side: ClassVar[int | None] = None
    """The limit on the height and width of a photo that the file takes."""

    def limits(self, settings: ExportSettings) -> dict[str, Any]:
        """What the format adds to the export's fingerprint."""
        return settings.fingerprinted(self.limit_keys)

    def missing_library(self) -> str | None:
        """A message that says what to install, if the format cannot be used here."""
        return None

    @abstractmethod
    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Write the file with the metadata inside it, and return what to add to its summary."""

    def objection(self, written: Mapping[str, Any], settings: ExportSettings) -> str | None:
        """Why a file is past a limit, given what `write` returned."""
        return None

    @abstractmethod
    def runtime(self) -> Runtime:
        """The runtime in which an app would usually run the file."""

    def runtimes(self, model: Deployable, settings: ExportSettings) -> list[Runtime]:
        """Every runtime that must give PyTorch's answer."""
        return [self.runtime()]

    @abstractmethod
    def read_metadata(self, path: Path) -> dict[str, Any]:
        """The metadata that `write` put inside the file."""
