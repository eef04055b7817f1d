"""The checks and the speed measurement of one doctor case, run in the current folder."""

import functools
import time
from collections.abc import Callable, Iterator

import torch

from trainmake.compute.hardware import Hardware
from trainmake.doctor import cases, values
from trainmake.errors import UserError
from trainmake.export.runner import peak_memory_mb
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Chunk
from trainmake.workspace import Workspace, stepping

_TIMED_SECONDS = 2.0


class Examination:
    def __init__(self, case: str, hardware: Hardware) -> None:
        self._case = case
        self._hardware = hardware
        self._space = functools.partial(cases.workspace, case, str(hardware.device))

    def checks(self) -> dict[str, Callable[[], None]]:
        """Return this case's checks by name. Each raises if it fails."""
        special = {
            **{
                case: {"values": self._features, "export": self._export} for case in cases.UNTRAINED
            },
            "compiled": {"resume": self._resume},
            "processes": {"values": self._processes},
        }
        usual = {"values": self._values, "resume": self._resume, "export": self._export}
        return special.get(self._case, usual)

    def _precisions(self) -> Iterator[Workspace]:
        return map(self._space, dict.fromkeys(["fp32", self._hardware.precision]))

    def _values(self) -> None:
        for space in self._precisions():
            values.of_steps(space, self._case)

    def _features(self) -> None:
        for space in self._precisions():
            values.of_features(self._case, space, cases.workspace(self._case, "cpu", "fp32"))

    def _processes(self) -> None:
        """Check that two processes match one process that accumulates the same two half batches."""
        losses = []
        for processes in (2, 1):
            space = self._space("fp32", processes=processes, accumulate=2 // processes)
            run = space.training(self._case).run_in(space.worker)
            space.run_apart(space.graph.job(Chunk, self._case, cases.STEPS))
            losses.append(torch.tensor([run.history()[-1][key] for key in ("loss", "grad_norm")]))
            run.entry.remove()
        for found, wanted in zip(*losses, strict=True):
            values.require_near("two processes' training", found, wanted, 0.01)

    def _resume(self) -> None:
        space, ends = self._space(self._hardware.precision, deterministic=True), set()
        stage = space.training(self._case)
        for stops in ([cases.STEPS], [cases.STEPS // 2, cases.STEPS]):
            stage.run_in(space.worker).entry.remove()
            for stop in stops:
                run = stage.advance(space.worker, stop)
            ends.add((run.entry.folder / "last.safetensors").read_bytes())
        if len(ends) > 1:
            raise UserError("a run that was saved and continued ends with other weights")

    def _export(self) -> None:
        space = self._space(self._hardware.precision)
        space.build(space.graph.job(Export, self._case, "onnx"))

    def speed(self) -> dict[str, float]:
        """Measure rows a second and peak memory: the GPU's on CUDA, and otherwise the process's."""
        if self._case == "processes":
            return {}  # `trainmake bench processes` times this case
        work, device = self._timed(), self._hardware.device
        for _ in range(3):
            work()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        rows, start = 0.0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < _TIMED_SECONDS:
            rows += work()
        on_card = device.type == "cuda" and torch.cuda.max_memory_allocated(device) / 1e6
        return {"rows_per_second": rows / seconds, "peak_memory_mb": on_card or peak_memory_mb()}

    def _timed(self) -> Callable[[], float]:
        if self._case not in cases.UNTRAINED:
            space = self._space(self._hardware.precision, steps=10**6, val_steps=10**6)
            return stepping(space.trainer(self._case), 2)
        rows = values.cache_rows(self._case, self._space(self._hardware.precision))
        return lambda: len(list(rows.compute(range(16))))
