"""ONNX: one file at opset 17, with its metadata as properties."""

from __future__ import annotations

import io
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainmake import older_releases
from trainmake.config.models import ExportSettings
from trainmake.export.formats.base import Format, Runtime

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import nn

    from trainmake.export.deployable import Deployable, Inputs

_TEXT_PROPERTIES = ("fingerprint", "recipe", "output", "activation")
"""Properties that hold plain text. The others hold JSON."""


class Onnx(Format):
    name = "onnx"
    limit_keys: ClassVar[tuple[str, ...]] = ("opencv_python",)
    dynamic_batch = True

    def limits(self, settings: ExportSettings) -> dict[str, Any]:
        return (
            super().limits(settings) if settings.opencv_python else older_releases.NO_SECOND_OPENCV
        )

    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        import onnx

        example = model.real_rows(2 if model.dynamic_batch else 1)
        axes = {name: {0: "batch"} for name in [*model.inputs, model.output] if model.dynamic_batch}
        graph = self._converted(
            _traced(model.written("onnx"), example, model.output, axes), model, path.parent
        )
        if model.resize:
            graph = _after_resizing(graph, model)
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

    def _converted(self, graph: ModelProto, model: Deployable, scratch: Path) -> ModelProto:
        return graph

    def runtime(self) -> Runtime:
        from trainmake.export import runner

        return Runtime(runner.onnxruntime)

    def other_runtimes(self, model: Deployable, settings: ExportSettings) -> list[Runtime]:
        from trainmake.export import runner

        runtimes = [Runtime(runner.opencv, required=model.opencv is True)] if model.opencv else []
        if settings.opencv_python:
            runtimes.append(Runtime(runner.opencv, os.path.expanduser(settings.opencv_python)))
        return runtimes

    def read_metadata(self, path: Path) -> dict[str, Any]:
        import onnx

        return {
            entry.key: _value(entry.key, entry.value) for entry in onnx.load(path).metadata_props
        }


class Int8Onnx(Onnx):
    name = "int8.onnx"
    limit_keys = ("int8_max_loss",)
    quantised = True

    def limits(self, settings: ExportSettings) -> dict[str, Any]:
        return settings.fingerprinted(self.limit_keys)

    def _converted(self, graph: ModelProto, model: Deployable, scratch: Path) -> ModelProto:
        from trainmake.export.formats.quantised_onnx import quantised

        return quantised(graph, model.calibration() if model.calibration else None, scratch)


class EncoderOnnx(Onnx):
    name = "encoder.onnx"
    part = "encoder"


def _value(key: str, text: str) -> Any:
    try:
        return text if key in _TEXT_PROPERTIES else json.loads(text)
    except ValueError:
        return text  # a property that a user's recipe or another tool added


def _traced(
    module: nn.Module, example: Inputs, output: str, axes: dict[str, dict[int, str]]
) -> ModelProto:
    import onnx
    import torch

    written: Any = io.BytesIO()  # the exporter takes a buffer, though it is not annotated so
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The dynamo exporter turns indexing into a Gather that OpenCV 4 refuses.
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            written,
            dynamo=False,
            opset_version=17,
            input_names=list(example),
            output_names=[output],
            dynamic_axes=axes or None,
        )
    return onnx.load_from_string(written.getvalue())


def _after_resizing(graph: ModelProto, model: Deployable) -> ModelProto:
    """The two are joined only now, so that the resizing is never quantised."""
    import numpy as np
    from onnx import compose

    assert model.resize is not None
    example = {"photo": np.zeros((1, 48, 64, 3), np.uint8)}
    front = _traced(model.resize, example, "resized", {"photo": {1: "height", 2: "width"}})
    front = compose.add_prefix(front, "resize/", rename_inputs=False, rename_outputs=False)
    front.ir_version = graph.ir_version
    joined = compose.merge_models(front, graph, [("resized", next(iter(model.inputs)))])
    joined.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    return joined
