"""Export to a temporary file, run it in each runtime, compare with PyTorch, and only then keep it."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact import files
from trainmake.errors import UserError
from trainmake.export import int8_choice, judging, runner
from trainmake.export.candidate import Candidate, Refusal
from trainmake.export.formats.base import Int8Format, Runtime
from trainmake.export.judging import Quality, differences
from trainmake.export.requirements import Requirements
from trainmake.tables.rows import NamedArrays, concatenated, in_batches

_PHOTO_SIZES = ((17, 31), (480, 640), (1001, 333))


class Gate(Candidate):
    def export(
        self, path: Path, metadata: Mapping[str, Any], required: Requirements | None = None
    ) -> dict[str, Any]:
        """Write `path`, or raise and write nothing. Returns what was measured."""
        missing = self.format.missing_library()
        if missing:
            raise UserError(missing)
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)
        try:
            is_int8 = isinstance(self.format, Int8Format)
            usually = "up to three minutes" if is_int8 else "under a minute"
            with console.working(f"{self.name}: still being written and checked", usually):
                summary = self._checked(metadata) | self._own_scores()
            if required and (shortfall := required.shortfall(summary)):
                raise self.refusal(shortfall)
            files.rename(self.path, path)
        finally:
            shutil.rmtree(self.work, ignore_errors=True)
        return summary

    def _checked(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        model, cases = self.model, self._cases()
        wanted, seconds = [], []
        for inputs in cases.values():
            start = time.perf_counter()
            wanted.append(self.eager(inputs))
            seconds.append(time.perf_counter() - start)
        first = next(iter(cases.values()))
        eager_ms = (
            runner.latency_ms(lambda: self.eager(first)) if seconds[0] < 2 else 1000 * seconds[0]
        )
        any_size = bool(model.front and model.front.resizes)
        shapes = {name: list(rows.shape[1:]) for name, rows in first.items()}
        outputs = {
            name: model.comparison.row_shape(rows, any_size=any_size)
            for name, rows in wanted[0].items()
        }
        described = {
            **metadata,
            **model.metadata,
            "input_shapes": {"photo": [None, None, 3]} if any_size else shapes,
            "output": model.outputs[0],
            "output_shape": outputs[model.outputs[0]],
            **({"output_shapes": outputs} if len(outputs) > 1 else {}),
        }
        if any_size and (longest := self.format.longest_side(self.settings)):
            described["longest_side"] = longest
        dynamic = self.format.dynamic_batch and model.dynamic_batch and not model.front
        summary: dict[str, Any] = {"metadata": described, "batch": "dynamic" if dynamic else 1}
        summary["eager_ms"] = round(eager_ms, 3)
        if isinstance(self.format, Int8Format):
            attempts = self.format.attempts(model)
            summary |= int8_choice.write_best(self, attempts, described, (first, wanted[0]))
        else:
            summary |= self.write(described)
            summary |= self._parity(cases, wanted)
            summary |= self._from_files(any_size) if model.front else {}
        if model.front and not any_size:
            summary["warnings"] = self._resizing_harm()
        return summary | {"runtimes": list(summary["parity"])}

    def _cases(self) -> dict[str, NamedArrays]:
        """Return the inputs on which the runtimes must give PyTorch's answer, by their names in messages."""
        model = self.model
        if model.front:
            random = np.random.default_rng(0)
            drawn = [
                random.integers(256, size=(*sides, 3), dtype=np.uint8) for sides in _PHOTO_SIZES
            ]
            cases = {
                f"{source} photo {number}, of {photo.shape[1]}x{photo.shape[0]}": self.photo(photo)
                for source, photos in (("real", self._quality().photos or ()), ("random", drawn))
                for number, photo in enumerate(photos[:3], 1)
            }
        else:
            cases = {
                f"{source} inputs at batch {size}": rows(size)
                for size in sorted({1, *model.batches})
                for source, rows in (("real", model.real_rows), ("random", model.random_rows))
                if model.dynamic_batch or size == 1
            }
        alone = isinstance(self.format, Int8Format) or not model.dynamic_batch
        return dict([next(iter(cases.items()))]) if alone else cases

    def _quality(self) -> Quality:
        assert self.model.quality is not None
        quality = self.model.quality()
        assert quality is not None
        return quality

    def _parity(
        self, cases: Mapping[str, NamedArrays], wanted: list[NamedArrays]
    ) -> dict[str, Any]:
        parity, failures, all_wanted = {}, {}, concatenated(wanted)
        tolerances = {case: self._tolerance(inputs) for case, inputs in cases.items()}
        for runtime in self.format.runtimes(self.model, self.settings):
            try:
                found, report = self._run_cases(list(cases.values()), runtime)
                label = f"{runtime.name} {report.pop('version')}"
                for case, got, expected in zip(cases, found, wanted, strict=True):
                    self._compare(f"{label} on {case}", expected, got, all_wanted, tolerances[case])
            except Refusal as refusal:
                if runtime.required:
                    raise
                failures[runtime.name] = refusal.reason
                continue
            pairs = self.model.comparison.paired(all_wanted, concatenated(found))
            parity[label] = differences(*pairs) | report
            console.log(f"{label}: {parity[label]}")
        return {
            "tolerance": self.model.tolerance,
            "batches_checked": sorted({len(each[self.model.outputs[0]]) for each in wanted}),
            "parity": parity,
            **({"not_run_by": failures} if failures else {}),
        }

    def _run_cases(
        self, cases: list[NamedArrays], runtime: Runtime
    ) -> tuple[list[NamedArrays], dict[str, Any]]:
        if runtime.takes_batches:
            return self.run(cases, runtime)
        rows = [in_batches(case, 1) for case in cases]
        found, report = self.run([row for some in rows for row in some], runtime)
        answers = iter(found)
        return [concatenated([next(answers) for _ in some]) for some in rows], report

    def _tolerance(self, inputs: NamedArrays) -> float:
        """Allow for the rounding of both sides. A runtime's can be twice PyTorch's, and of the other sign."""
        rounding = self.model.rounding(inputs) if self.model.rounding else 0
        return self.model.tolerance + 3 * rounding

    def _from_files(self, resizes: bool) -> dict[str, Any]:
        """Check that the file, given held-out photos, agrees with PyTorch on their cached rows.

        A file that the app resizes for has no part in any difference, so it is not refused for one.
        """
        quality = self._quality()
        found, wanted = self.outputs(quality.photos or ()), self.eager(*in_batches(quality.inputs))
        counts = quality.agreement(wanted, found)
        if resizes and (reason := judging.too_few_agree(**counts)):
            raise self.refusal(reason)
        return {"from_files": counts}

    def _resizing_harm(self) -> list[str]:
        """PyTorch answers both sides, so that what int8 loses is not blamed on the app."""
        quality = self._quality()
        resized = self.eager(*map(self.photo, quality.photos or ()))
        return judging.resizing_harm(quality, self.eager(*in_batches(quality.inputs)), resized)

    def _own_scores(self) -> dict[str, Any]:
        if not self.model.held_out:
            return {}
        held_out = self.model.held_out()
        found = {split: self.outputs(rows) for split, rows in held_out.rows.items()}
        return {"scores": held_out.scores(found)}

    def _compare(
        self,
        case: str,
        wanted: NamedArrays,
        found: NamedArrays,
        ever: NamedArrays,
        tolerance: float,
    ) -> None:
        for name in (name for name in wanted if found[name].shape != wanted[name].shape):
            raise self.refusal(
                f"{case} gives shape {found[name].shape} for {name}, and PyTorch {wanted[name].shape}"
            )
        mismatch = self.model.comparison.mismatch(wanted, found, tolerance, ever)
        if mismatch:
            raise self.refusal(f"{case} {mismatch}")
