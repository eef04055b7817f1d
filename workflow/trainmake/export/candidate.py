"""A file that is not yet trusted: writing it, running it, and asking PyTorch for the same answers."""

import errno
import shutil
import signal
import subprocess
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainmake import console
from trainmake.artifact import files
from trainmake.config.models import ExportSettings
from trainmake.errors import UserError, explain
from trainmake.export import pictures, runner
from trainmake.export.deployable import Deployable, Whole, named_outputs
from trainmake.export.formats.base import Format, Runtime
from trainmake.tables.rows import Array, NamedArrays, concatenated

_PART_BYTES = 256 << 20


def _filling(cases: Iterator[NamedArrays], room: int) -> list[NamedArrays]:
    """Take cases until they fill `room` bytes, or none is left."""
    taken = []
    for case in cases:
        taken.append(case)
        room = room - sum(each.nbytes for each in case.values())
        if room <= 0:
            break
    return taken


class Refusal(UserError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} was refused, and no file was written: {reason}.")
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class Candidate:
    name: str
    """The file's name, for messages."""
    model: Deployable
    format: Format
    settings: ExportSettings
    work: Path
    threads: int

    @property
    def path(self) -> Path:
        return self.work / f"model.{self.format.name}"

    def refusal(self, reason: str) -> Refusal:
        return Refusal(self.name, reason)

    def photo(self, pixels: Array) -> NamedArrays:
        """Return the inputs that give one (H,W,3) photo to a file that has a `front`."""
        how, longest = self.model.metadata["preprocessing"], self.format.longest_side(self.settings)
        return {how["kind"]: pictures.as_bytes(pixels, how, longest)[None]}

    def eager(self, *cases: NamedArrays) -> NamedArrays:
        """Return PyTorch's outputs for the rows of all the cases."""
        model, found = self.model, []
        for inputs in cases:
            front = model.front if model.front and model.front.takes in inputs else None
            whole = Whole(front, model.module, model.after)
            with torch.no_grad():
                outputs = whole.eval()(*(torch.from_numpy(rows.copy()) for rows in inputs.values()))
            named = named_outputs(outputs, model.outputs)
            arrays = {name: each.contiguous().numpy() for name, each in named.items()}
            found.append(model.comparison.comparable(inputs, arrays))
        return concatenated(found)

    def write(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Write the file, check it against the settings' limits, and return entries for the summary."""
        try:
            written = self.format.write(self.model, self.path, metadata)
        except Exception as fault:
            if explain(fault):
                raise
            console.log(*traceback.format_exc().splitlines())
            raise self.refusal(self.format.why_unwritten(fault)) from None
        size = self.path.stat().st_size / 1e6
        limit = self.settings.max_size_mb
        if limit and size > limit:
            raise self.refusal(f"it takes {size:.2f} MB, and export.max_size_mb is {limit:g}")
        reason = self.format.why_refused(written, self.settings)
        if reason:
            raise self.refusal(reason)
        return written

    def outputs(self, rows: Iterable[Array | NamedArrays]) -> NamedArrays:
        """Run the file on any number of photos or batches of inputs, with only a part of them in memory."""
        cases = (row if isinstance(row, dict) else self.photo(row) for row in rows)
        found = []
        while part := _filling(cases, _PART_BYTES):
            found += self.run(part)[0]
        return concatenated(found)

    def run(
        self, cases: Sequence[NamedArrays], runtime: Runtime | None = None
    ) -> tuple[list[NamedArrays], dict[str, Any]]:
        """Run the file in another process. Return each case's outputs, and the runtime's version and cost."""
        runtime, names = runtime or self.format.runtime(), self.model.outputs
        folder = self.work / "cases"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for number, inputs in enumerate(cases):
            np.savez(folder / f"in-{number}.npz", **inputs)  # type: ignore[arg-type]
        words = (self.path, folder, self.threads, *names)
        command = runner.command(runtime.python, runtime.load, *words)
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode == -signal.SIGKILL:
            raise MemoryError
        if ran.returncode:
            console.log(*ran.stderr.splitlines())
            if "No space left" in ran.stderr:
                raise OSError(errno.ENOSPC, "No space left on device")
            said = [line for line in ran.stderr.splitlines() if line.strip("> ")]
            last = said[-1][:400] if said else f"exit status {ran.returncode}"
            raise self.refusal(f"{runtime.name} could not run it: {last}")
        saved = (np.load(folder / f"out-{number}.npz").values() for number in range(len(cases)))
        found = [dict(zip(names, arrays, strict=True)) for arrays in saved]
        found = list(map(self.model.comparison.comparable, cases, found))
        return found, files.read_json(folder / "report.json")
