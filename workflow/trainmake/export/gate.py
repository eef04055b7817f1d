"""Export to a temporary file, run it in each runtime, compare with PyTorch, and only then keep it."""

import errno
import json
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
from trainmake.data.rows import Array
from trainmake.errors import UserError, explain
from trainmake.export import runner
from trainmake.export.deployable import Deployable, Inputs, Quality
from trainmake.export.formats.base import Format, Runtime


def cosine(a: Array, b: Array) -> float:
    a, b = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))


def differences(found: Array, wanted: Array) -> dict[str, float]:
    gap = np.abs(found.astype(np.float64) - wanted)
    return {
        "max_difference": float(gap.max()),
        "mean_difference": float(gap.mean()),
        "cosine": cosine(found, wanted),
    }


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
        model = self.model
        batches = sorted({1, *model.batches}) if model.dynamic_batch else [1]
        cases = {
            f"{source} inputs at batch {size}": rows(size)
            for size in batches
            for source, rows in (("real", model.real_rows), ("random", model.random_rows))
        }
        if self.format.quantised or not model.dynamic_batch:
            cases = dict([next(iter(cases.items()))])
        wanted, seconds = [], []
        for inputs in cases.values():
            start = time.perf_counter()
            wanted.append(self._eager(inputs))
            seconds.append(time.perf_counter() - start)
        first = model.real_rows(1)
        eager_ms = (
            runner.latency_ms(lambda: self._eager(first)) if seconds[0] < 2 else 1000 * seconds[0]
        )
        described = {
            **metadata,
            **model.metadata,
            "input_shapes": {name: list(rows.shape[1:]) for name, rows in model.inputs.items()},
            "output": model.output,
            "output_shape": list(wanted[0].shape[1:]),
        }
        summary = {
            "metadata": described,
            "batch": "dynamic" if self.format.dynamic_batch and model.dynamic_batch else 1,
            "eager_ms": round(eager_ms, 3),
        }
        summary |= self._write(candidate, described)
        if self.format.quantised:
            return summary | self._judge(candidate, first, wanted[0])
        parity = {}
        for runtime in [self.format.runtime(), *self.format.other_runtimes(model, self.settings)]:
            found, report = self._run(runtime, candidate, list(cases.values()))
            label = f"{runtime.name} {report.pop('version')}"
            for case, got, expected in zip(cases, found, wanted, strict=True):
                self._compare(f"{label} on {case}", got, expected)
            parity[label] = differences(np.concatenate(found), np.concatenate(wanted)) | report
            console.log(f"{label}: {parity[label]}")
        return summary | {
            "tolerance": model.tolerance,
            "batches_checked": batches,
            "parity": parity,
        }

    def _eager(self, inputs: Inputs) -> Array:
        with torch.no_grad():
            return np.asarray(
                self.model.module.eval()(*map(torch.from_numpy, inputs.values()))
                .contiguous()
                .numpy()
            )

    def _write(self, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        try:
            written = self.format.write(self.model, path, metadata)
        except Exception as fault:
            if explain(fault):
                raise
            console.log("".join(traceback.format_exception(fault)))
            cause = str(fault).strip().partition("\n")[0][:400]
            raise self._refusal(
                f"the network could not be lowered ({type(fault).__name__}: {cause})"
            ) from None
        if objection := self.format.objection(written, self.settings):
            raise self._refusal(objection)
        return written

    def _run(
        self, runtime: Runtime, file: Path, cases: Sequence[Inputs]
    ) -> tuple[list[Array], dict[str, Any]]:
        shutil.rmtree(folder := self.work / "cases", ignore_errors=True)
        folder.mkdir()
        for number, inputs in enumerate(cases):
            np.savez(folder / f"{number}.npz", allow_pickle=False, **inputs)
        command = runner.command(runtime.python, runtime.load, file, folder, self.threads)
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ran.returncode == -signal.SIGKILL:
            raise MemoryError
        if ran.returncode:
            console.log(ran.stderr)
            if "No space left" in ran.stderr:
                raise OSError(errno.ENOSPC, "No space left on device")
            said = [line for line in ran.stderr.splitlines() if line.strip("> ")] or [
                f"exit status {ran.returncode}"
            ]
            raise self._refusal(f"{runtime.name} could not run it: {said[-1][:400]}")
        return [np.load(folder / f"{number}.npy") for number in range(len(cases))], json.loads(
            (folder / "report.json").read_text()
        )

    def _compare(self, case: str, found: Array, wanted: Array) -> None:
        if found.shape != wanted.shape:
            raise self._refusal(f"{case} gives shape {found.shape}, and PyTorch {wanted.shape}")
        allowed = self.model.tolerance * max(float(np.abs(wanted).max()), 1)
        if not (gap := float(np.abs(found - wanted).max())) <= allowed:
            raise self._refusal(
                f"{case} differs from PyTorch by {gap:.3g}, and the tolerance is {allowed:.3g}"
            )

    def _judge(self, file: Path, first: Inputs, first_wanted: Array) -> dict[str, Any]:
        quality = self.model.quality() if self.model.quality else None
        rows = quality.inputs if quality else self.model.inputs
        count = len(next(iter(rows.values())))
        parts = [
            {name: values[start : start + 8] for name, values in rows.items()}
            for start in range(0, count, 8)
        ]
        alone = quality is None and count == 1
        wanted = first_wanted if alone else np.concatenate([self._eager(part) for part in parts])
        runtime = self.format.runtime()
        outputs, report = self._run(runtime, file, [first] if alone else [first, *parts])
        found = outputs[0] if alone else np.concatenate(outputs[1:])
        centre = wanted.mean()
        quality = quality or Quality(
            name="cosine",
            inputs=rows,
            score=lambda values: cosine(values - centre, wanted - centre),
            max_loss=0.01,
        )
        before, after = quality.score(wanted), quality.score(found)
        loss = before - after if quality.higher_is_better else after - before
        limit = (
            quality.max_loss if self.settings.int8_max_loss is None else self.settings.int8_max_loss
        )
        if not loss <= limit + 1e-9:
            raise self._refusal(
                f"in int8 its {quality.name} goes from {before:.4g} to {after:.4g}, and export.int8_max_loss is {limit:g}"
            )
        return {
            "quality": {
                "measure": quality.name,
                "fp32": before,
                "int8": after,
                "max_loss": limit,
                "rows": count,
            },
            "parity": {
                f"{runtime.name} {report.pop('version')}": differences(found, wanted) | report
            },
        }

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"{self.name} was refused, and no file was written: {reason}.")
