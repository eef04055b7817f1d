"""ExecuTorch's `.pte`, lowered to XNNPACK at batch 1, in fp32 or int8."""

from __future__ import annotations

import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainmake import console
from trainmake.config.models import ExportSettings
from trainmake.export import runner
from trainmake.export.formats.base import Format, Int8Format, Runtime
from trainmake.export.int8.methods import Method

if TYPE_CHECKING:
    from trainmake.export.deployable import Deployable

_METADATA_METHOD = "trainmake_metadata"


class Pte(Format):
    name = "pte"
    limit_keys: ClassVar[tuple[str, ...]] = ("max_memory_mb", "longest_side")

    def longest_side(self, settings: ExportSettings) -> int:
        return settings.longest_side

    def missing_library(self) -> str | None:
        if importlib.util.find_spec("executorch"):
            return None
        return (
            "a .pte file needs ExecuTorch, which is not installed. Install it with "
            "`pip install executorch==1.5.1 torch==2.14.1` (the `pte` extra of trainmake)."
        )

    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        from trainmake.export.formats import xnnpack

        constants = {_METADATA_METHOD: json.dumps(metadata)}
        method = self.method if isinstance(self, Int8Format) else None
        longest = metadata.get("longest_side")
        return xnnpack.lower(model, path, constants, int8=method, longest_side=longest)

    def remarks(self, summary: Mapping[str, Any]) -> list[str]:
        plan = f"it plans {console.size(1e6 * summary['planned_arena_mb'])} of working memory"
        longest = summary["metadata"].get("longest_side")
        if longest:
            plan += (
                f", for photos of up to {longest} px a side, and rejects larger ones. For a phone, "
                "`export: {input: pixels}` needs far less; `export.longest_side` moves the bound"
            )
        return [plan, *super().remarks(summary)]

    def why_refused(self, written: Mapping[str, Any], settings: ExportSettings) -> str | None:
        planned = written["planned_arena_mb"]
        limit = settings.max_memory_mb
        if limit and planned > limit:
            return f"it plans {planned:.1f} MB of working memory, and export.max_memory_mb is {limit:g}"
        return None

    def runtime(self) -> Runtime:
        return Runtime(runner.executorch)

    def read_metadata(self, path: Path) -> dict[str, Any]:
        import executorch.runtime

        program = executorch.runtime.Runtime.get().load_program(path)
        return json.loads(program.load_method(_METADATA_METHOD).execute([])[0])


class Int8Pte(Pte, Int8Format):
    name = "int8.pte"
    limit_keys = (*Pte.limit_keys, "int8_max_loss")
    # ExecuTorch's calibration clips by itself, and XNNPACK has no float convolution with int8 weights.
    calibrated_methods = (Method.CALIBRATED, Method.MIXED, Method.DYNAMIC)
    uncalibrated_methods = (Method.DYNAMIC,)
