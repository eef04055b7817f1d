"""Whether a phase runs under `torch.compile`, and the kernels that its chunks share."""

import os
import shutil
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import torch
from torch import nn

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.store import Entry
from trainmake.config.models import Phase, TrainedSettings
from trainmake.errors import UserError, first_line
from trainmake.train.trainable import Trainable

_LONG_RUN = 5000
"""The fewest steps worth compiling for: compiling takes about a minute and saves up to 1/6 of a step."""


def repays(recipe: Trainable, phase: Phase) -> bool:
    """Return whether to compile. A fixed rule, unlike a timing, gives the same weights on every run."""
    device = recipe.hardware.device.type
    faster = device == "cuda" or (device == "cpu" and recipe.compiles_faster_on_cpu(phase))
    return faster and phase.steps >= _LONG_RUN


def is_applied(network: nn.Module) -> bool:
    """Whether `Kernels.apply` has compiled the network."""
    return "forward" in vars(network)


def _fault(device: torch.device) -> str | None:
    """Compile a trivial function, as a compiler may lack its headers. Return the error, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except RuntimeError as fault:
        return first_line(fault)
    return None


def _uses_graphs(settings: TrainedSettings, device: torch.device) -> bool:
    """Return whether to use CUDA graphs, which replay the kernels with the step's own random state.

    A graph reuses its buffers, so graphs are used only for steps that make one plain pass.
    """
    plain = (
        settings.all_processes == settings.accumulate == 1 and not settings.activation_checkpointing
    )
    return device.type == "cuda" and plain


class Kernels:
    """A run's compiled kernels, cached in its store entry. `owned` is true in the process with the lock."""

    def __init__(self, entry: Entry, *, owned: bool) -> None:
        self._choice = entry.work / "compile.json"
        self._cache = entry.work / "compiled"
        self._unfinished = self._cache / "unfinished"
        self._owned = owned
        self.in_use = False

    def apply(
        self, settings: TrainedSettings, recipe: Trainable, phase: Phase, network: nn.Module
    ) -> None:
        if self._owned:
            self._choose(settings.compile, recipe, phase)
        else:
            self.in_use = files.read_json(self._choice)
        if self.in_use:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self._cache.absolute())
            mode = "reduce-overhead" if _uses_graphs(settings, recipe.hardware.device) else None
            # `Module.compile` skips a network whose class is one of torch's, such as Sequential.
            network.forward = torch.compile(network.forward, mode=mode)

    def _choose(self, wanted: bool | Literal["auto"], recipe: Trainable, phase: Phase) -> None:
        """Compiled kernels round differently, so `auto` keeps the first chunk's choice."""
        pinned = files.read_json(self._choice)
        if wanted == "auto":
            self.in_use = repays(recipe, phase) if pinned is None else pinned
        else:
            self.in_use = wanted
        if self.in_use and (fault := self._open(recipe.hardware.device)):
            if wanted is True:
                raise UserError(
                    f"`compile: true` needs a working C++ compiler ({fault}). Install g++, or set `compile: auto`."
                )
            (console.warn if pinned else console.log)(f"going on without compiling ({fault})")
            self.in_use = False
        if self.in_use != pinned:
            files.write_json(self._choice, self.in_use)

    def _open(self, device: torch.device) -> str | None:
        if self._unfinished.exists():
            self.remove()  # the linker writes in place, so a kill can leave half a library
        files.write(self._unfinished, b"")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self._cache.absolute())
        console.say("compiling the network, or loading its kernels")
        return _fault(device)

    def begin_step(self) -> None:
        if self.in_use:
            torch.compiler.cudagraph_mark_step_begin()

    def settle(self) -> None:
        """Mark the kernel cache as complete. Call this after the first step, which builds every kernel."""
        if self.in_use and self._owned:
            self._unfinished.unlink()

    def set_aside(self) -> AbstractContextManager[object]:
        """Return a context that runs eagerly, so that validation's other shapes are not each compiled."""
        return torch.compiler.set_stance("force_eager") if self.in_use else nullcontext()

    def remove(self) -> None:
        shutil.rmtree(self._cache, ignore_errors=True)
