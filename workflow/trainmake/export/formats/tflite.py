"""LiteRT's `.tflite`, with fixed shapes at batch 1, in fp32 or int8."""

from __future__ import annotations

import importlib.util
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainmake.export import runner
from trainmake.export.formats.base import Format, Int8Format, Runtime
from trainmake.export.int8.methods import Method

if TYPE_CHECKING:
    from trainmake.export.deployable import Deployable

_METADATA_NAME = b"trainmake"


class Tflite(Format):
    name = "tflite"
    any_size = False

    def missing_library(self) -> str | None:
        return self.missing_runtime() or _missing("litert_torch")

    def missing_runtime(self) -> str | None:
        return _missing("ai_edge_litert")

    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        import numpy as np
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.tools import flatbuffer_utils

        from trainmake.export.formats import litert

        # Converting is slow, so each int8 method starts from the same file.
        in_float = path.with_name("float.tflite")
        if not in_float.exists():
            litert.convert(model, in_float)
        whole = flatbuffer_utils.read_model_from_bytearray(self._content(in_float, model))
        for graph in whole.subgraphs:
            # The converter names each inner tensor after its whole module path, which adds up to a tenth of a file.
            for number in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
                graph.tensors[number].name = str(number).encode()
        text = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
        entry = schema.MetadataT(name=_METADATA_NAME, buffer=len(whole.buffers))
        whole.metadata = [*(whole.metadata or ()), entry]
        whole.buffers.append(schema.BufferT(data=text))
        flatbuffer_utils.write_model(whole, str(path))
        return {}

    def _content(self, in_float: Path, model: Deployable) -> bytearray:
        return bytearray(in_float.read_bytes())

    def why_unwritten(self, fault: Exception) -> str:
        operator = re.search(r"Lowering not found: (\S+)", str(fault))
        if not operator:
            return super().why_unwritten(fault)
        return (
            f"LiteRT's converter lacks the operator {operator[1]}. Take that step out of the network "
            "and let the app do it, before or after it runs the file, or ship an .onnx or a .pte"
        )

    def runtime(self) -> Runtime:
        return Runtime(runner.litert)

    def read_metadata(self, path: Path) -> dict[str, Any]:
        from ai_edge_litert.tools import flatbuffer_utils

        whole = flatbuffer_utils.read_model(str(path))
        places = {entry.name: entry.buffer for entry in whole.metadata}
        return json.loads(bytes(whole.buffers[places[_METADATA_NAME]].data))


class Int8Tflite(Tflite, Int8Format):
    name = "int8.tflite"
    limit_keys = ("int8_max_loss",)
    calibrated_methods = (Method.CALIBRATED, Method.DYNAMIC, Method.WEIGHTS)
    uncalibrated_methods = (Method.DYNAMIC, Method.WEIGHTS)

    def _content(self, in_float: Path, model: Deployable) -> bytearray:
        from trainmake.export.formats import litert

        return litert.quantised(in_float, model, self.method)


def _missing(module: str) -> str | None:
    if importlib.util.find_spec(module):
        return None
    return (
        "a .tflite file needs LiteRT, which is not installed. Install it with "
        "`pip install litert-torch==0.10.0` (the `tflite` extra of trainmake), on Python 3.13 or older, and not on Linux on Arm."
    )
