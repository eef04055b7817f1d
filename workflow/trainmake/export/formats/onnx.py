"""ONNX: one file at opset 17, with its metadata as properties."""

from __future__ import annotations

import io
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainmake.config.models import ExportSettings
from trainmake.export.formats.base import Format, Runtime

if TYPE_CHECKING:
    from trainmake.export.deployable import Deployable

_TEXT_PROPERTIES = ("fingerprint", "recipe", "output", "activation")
"""Properties that hold plain text. The others hold JSON."""


class Onnx(Format):
    name = "onnx"
    limit_keys = ("opencv_python",)
    dynamic_batch = True

    def limits(self, settings: ExportSettings) -> dict[str, Any]:
        if settings.opencv_python is None:
            return {"second_opencv": False}  # as edition 1's fingerprints spell it
        return super().limits(settings)

    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        import onnx

        graph = onnx.load_from_string(_traced(model))
        # The exporter leaves sizes after a reshape symbolic; viewers read them to size their buffers.
        sides = graph.graph.output[0].type.tensor_type.shape.dim[1:]
        for dimension, side in zip(sides, metadata["output_shape"], strict=False):
            dimension.dim_value = side
        properties = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in metadata.items()
        }
        onnx.helper.set_model_props(graph, properties)
        path.write_bytes(graph.SerializeToString())
        return {}

    def runtime(self) -> Runtime:
        from trainmake.export import runner

        return Runtime(runner.onnxruntime)

    def other_runtimes(self, model: Deployable, settings: ExportSettings) -> list[Runtime]:
        from trainmake.export import runner

        runtimes = [Runtime(runner.opencv)] if model.opencv else []
        if settings.opencv_python:
            runtimes.append(Runtime(runner.opencv, os.path.expanduser(settings.opencv_python)))
        return runtimes

    def read_metadata(self, path: Path) -> dict[str, Any]:
        import onnx

        return {
            entry.key: _value(entry.key, entry.value) for entry in onnx.load(path).metadata_props
        }


class EncoderOnnx(Onnx):
    name = "encoder.onnx"
    part = "encoder"


def _value(key: str, text: str) -> Any:
    try:
        return text if key in _TEXT_PROPERTIES else json.loads(text)
    except ValueError:
        return text  # a property that a user's recipe or another tool added


def _traced(model: Deployable) -> bytes:
    import torch

    example = model.real_rows(2 if model.dynamic_batch else 1)
    batch_axes = {name: {0: "batch"} for name in [*model.inputs, model.output]}
    written: Any = io.BytesIO()  # the exporter takes a buffer, though it is not annotated so
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The dynamo exporter turns indexing into a Gather that OpenCV 4 refuses.
        torch.onnx.export(
            model.written("onnx"),
            tuple(map(torch.from_numpy, example.values())),
            written,
            dynamo=False,
            opset_version=17,
            input_names=list(model.inputs),
            output_names=[model.output],
            dynamic_axes=batch_axes if model.dynamic_batch else None,
        )
    return written.getvalue()
