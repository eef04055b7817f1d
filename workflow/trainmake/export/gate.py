"""Export to a temporary file, run it in each runtime, compare with PyTorch, and only then keep it."""

import errno
import shutil
import signal
import subprocess
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainmake import console
from trainmake.artifact import files
from trainmake.config.models import ExportSettings
from trainmake.decoders import area
from trainmake.errors import UserError, explain, first_line
from trainmake.export import judging, runner
from trainmake.export.deployable import Deployable, named_outputs
from trainmake.export.formats.base import Format, Runtime
from trainmake.export.judging import Quality, differences
from trainmake.tables.rows import Array, NamedArrays, concatenated, in_batches

_PHOTO_SIZES = ((17, 31), (480, 640), (1001, 333))


class Refusal(UserError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} was refused, and no file was written: {reason}.")
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class Gate:
    name: str
    """The file's name, for messages."""
    model: Deployable
    format: Format
    settings: ExportSettings
    work: Path
    threads: int

    def export(self, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Write `path`, or raise and write nothing. Returns what was measured."""
        if missing := self.format.missing_library():
            raise UserError(missing)
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)
        try:
            candidate = self.work / f"model.{self.format.name}"
            summary = self._checked(candidate, metadata)
            files.rename(candidate, path)
        finally:
            shutil.rmtree(self.work, ignore_errors=True)
        return summary

    def _checked(self, candidate: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        model, cases = self.model, self._cases()
        wanted, seconds = [], []
        for inputs in cases.values():
            start = time.perf_counter()
            wanted.append(self._eager(inputs))
            seconds.append(time.perf_counter() - start)
        first = next(iter(cases.values()))
        eager_ms = (
            runner.latency_ms(lambda: self._eager(first)) if seconds[0] < 2 else 1000 * seconds[0]
        )
        shapes = {name: list(rows.shape[1:]) for name, rows in model.inputs.items()}
        outputs = {name: list(rows.shape[1:]) for name, rows in wanted[0].items()}
        described = {
            **metadata,
            **model.metadata,
            "input_shapes": {"photo": [None, None, 3]} if model.resize else shapes,
            "output": model.outputs[0],
            "output_shape": outputs[model.outputs[0]],
            **({"output_shapes": outputs} if len(outputs) > 1 else {}),
        }
        if model.resize and self.format.longest_side:
            described["longest_side"] = self.format.longest_side
        dynamic = self.format.dynamic_batch and model.dynamic_batch and not model.resize
        summary: dict[str, Any] = {"metadata": described, "batch": "dynamic" if dynamic else 1}
        summary["eager_ms"] = round(eager_ms, 3)
        summary |= self._write(candidate, described)
        if self.format.quantised:
            summary |= self._judge(candidate, first, wanted[0])
        else:
            summary |= self._parity(candidate, cases, wanted)
            summary |= self._from_files(candidate) if model.resize else {}
        return summary | {"runtimes": list(summary["parity"])}

    def _cases(self) -> dict[str, NamedArrays]:
        """Return the inputs on which the runtimes must give PyTorch's answer, by their names in messages."""
        model = self.model
        if model.resize:
            random = np.random.default_rng(0)
            drawn = [
                random.integers(256, size=(*sides, 3), dtype=np.uint8) for sides in _PHOTO_SIZES
            ]
            cases = {
                f"a {source} photo of {photo.shape[1]}x{photo.shape[0]}": self._photo(photo)
                for source, photos in (("real", self._quality().photos or ()), ("random", drawn))
                for photo in photos[:3]
            }
        else:
            cases = {
                f"{source} inputs at batch {size}": rows(size)
                for size in sorted({1, *model.batches})
                for source, rows in (("real", model.real_rows), ("random", model.random_rows))
                if model.dynamic_batch or size == 1
            }
        alone = self.format.quantised or not model.dynamic_batch
        return dict([next(iter(cases.items()))]) if alone else cases

    def _photo(self, pixels: Array) -> NamedArrays:
        return {"photo": area.within(pixels, self.format.longest_side)[None]}

    def _quality(self) -> Quality:
        assert self.model.quality is not None
        quality = self.model.quality()
        assert quality is not None
        return quality

    def _parity(
        self, file: Path, cases: Mapping[str, NamedArrays], wanted: list[NamedArrays]
    ) -> dict[str, Any]:
        parity, failures, all_wanted = {}, {}, concatenated(wanted)
        largest = {name: float(np.abs(rows).max()) for name, rows in all_wanted.items()}
        for runtime in self.format.runtimes(self.model, self.settings):
            try:
                found, report = self._run(runtime, file, list(cases.values()))
                label = f"{runtime.name} {report.pop('version')}"
                for case, got, expected in zip(cases, found, wanted, strict=True):
                    for name in expected:
                        which = f"{label} on {case}" + f", in {name}," * (len(expected) > 1)
                        self._compare(which, got[name], expected[name], largest[name])
            except Refusal as refusal:
                if runtime.required:
                    raise
                failures[runtime.name] = refusal.reason
                continue
            parity[label] = differences(concatenated(found), all_wanted) | report
            console.log(f"{label}: {parity[label]}")
        return {
            "tolerance": self.model.tolerance,
            "batches_checked": sorted({len(each[self.model.outputs[0]]) for each in wanted}),
            "parity": parity,
            **({"not_run_by": failures} if failures else {}),
        }

    def _from_files(self, file: Path) -> dict[str, Any]:
        """Check that the file, given held-out photos, agrees with PyTorch on their cached rows."""
        quality = self._quality()
        found, _ = self._run(
            self.format.runtime(), file, list(map(self._photo, quality.photos or ()))
        )
        wanted = concatenated([self._eager(part) for part in in_batches(quality.inputs)])
        counts = quality.agreement(wanted, concatenated(found))
        if objection := judging.too_few_agree(**counts):
            raise self._refusal(objection)
        return {"from_files": counts}

    def _eager(self, inputs: NamedArrays) -> NamedArrays:
        model, tensors = self.model, [torch.from_numpy(rows.copy()) for rows in inputs.values()]
        with torch.no_grad():
            if model.resize and "photo" in inputs:
                tensors = [model.resize(*tensors)]
            found = model.module.eval()(*tensors)
            named = named_outputs(model.rescale(found) if model.rescale else found, model.outputs)
            return {name: each.contiguous().numpy() for name, each in named.items()}

    def _write(self, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        try:
            written = self.format.write(self.model, path, metadata)
        except Exception as fault:
            if explain(fault):
                raise
            console.log(*traceback.format_exc().splitlines())
            raise self._refusal(
                f"the network could not be lowered ({type(fault).__name__}: {first_line(fault)})"
            ) from None
        if (limit := self.settings.max_size_mb) and (size := path.stat().st_size / 1e6) > limit:
            raise self._refusal(f"it takes {size:.2f} MB, and export.max_size_mb is {limit:g}")
        if objection := self.format.objection(written, self.settings):
            raise self._refusal(objection)
        return written

    def _run(
        self, runtime: Runtime, file: Path, cases: Sequence[NamedArrays]
    ) -> tuple[list[NamedArrays], dict[str, Any]]:
        shutil.rmtree(folder := self.work / "cases", ignore_errors=True)
        folder.mkdir()
        for number, inputs in enumerate(cases):
            np.savez(folder / f"in-{number}.npz", **inputs)  # type: ignore[arg-type]
        names = self.model.outputs
        command = runner.command(runtime.python, runtime.load, file, folder, self.threads, *names)
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode == -signal.SIGKILL:
            raise MemoryError
        if ran.returncode:
            console.log(*ran.stderr.splitlines())
            if "No space left" in ran.stderr:
                raise OSError(errno.ENOSPC, "No space left on device")
            said = [line for line in ran.stderr.splitlines() if line.strip("> ")] or [
                f"exit status {ran.returncode}"
            ]
            raise self._refusal(f"{runtime.name} could not run it: {said[-1][:400]}")
        saved = (np.load(folder / f"out-{number}.npz").values() for number in range(len(cases)))
        found = [dict(zip(names, arrays, strict=True)) for arrays in saved]
        return found, files.read_json(folder / "report.json")

    def _compare(self, case: str, found: Array, wanted: Array, largest: float) -> None:
        if found.shape != wanted.shape:
            raise self._refusal(f"{case} gives shape {found.shape}, and PyTorch {wanted.shape}")
        allowed = judging.allowed_difference(self.model.tolerance, wanted, largest)
        if not (gap := float(np.abs(found - wanted).max())) <= allowed:
            raise self._refusal(
                f"{case} differs from PyTorch by {gap:.3g}, and the tolerance is {allowed:.3g}"
            )

    def _judge(self, file: Path, first: NamedArrays, first_wanted: NamedArrays) -> dict[str, Any]:
        quality = self.model.quality() if self.model.quality else None
        rows = quality.inputs if quality else self.model.inputs
        parts = in_batches(rows)
        alone = quality is None and len(next(iter(rows.values()))) == 1
        wanted = first_wanted if alone else concatenated([self._eager(part) for part in parts])
        if quality and quality.photos:
            parts = list(map(self._photo, quality.photos))
        runtime = self.format.runtime()
        outputs, report = self._run(runtime, file, [first] if alone else [first, *parts])
        found = outputs[0] if alone else concatenated(outputs[1:])
        figures, objection = judging.int8(quality, wanted, found, self.settings.int8_max_loss)
        if objection:
            raise self._refusal(objection)
        label = f"{runtime.name} {report.pop('version')}"
        summary = {"quality": figures, "parity": {label: differences(found, wanted) | report}}
        if quality and quality.photos:
            summary["from_files"] = quality.agreement(wanted, found)
        return summary

    def _refusal(self, reason: str) -> Refusal:
        return Refusal(self.name, reason)
