"""ONNX: one file at opset 17, with its metadata as properties."""

from __future__ import annotations

import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainmake.config.models import ExportSettings
from trainmake.export import runner
from trainmake.export.formats.base import Format, Int8Format, Runtime, output_shapes
from trainmake.export.int8.methods import Method
from trainmake.tables.rows import NamedArrays, rows_of

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import nn

    from trainmake.export.deployable import Deployable

_TEXT_PROPERTIES = ("fingerprint", "recipe", "task", "output", "activation")
"""Properties that hold plain text. The others hold JSON."""


class Onnx(Format):
    name = "onnx"
    limit_keys: ClassVar[tuple[str, ...]] = ("opencv_python",)
    dynamic_batch = True

    def write(self, model: Deployable, path: Path, metadata: Mapping[str, Any]) -> dict[str, Any]:
        import onnx

        example = model.real_rows(2 if model.dynamic_batch else 1)
        module = model.written("onnx")
        inner = model.inner_outputs(example) if model.after else {}
        graph = _traced(
            module, example, [*inner] or model.outputs, dynamic_batch=model.dynamic_batch
        )
        graph = self._converted(graph, model, path.parent)
        graph = _between_ends(graph, model, inner)
        self._pack(graph)
        # The exporter leaves sizes after a reshape symbolic; viewers read them to size their buffers.
        for output, shape in zip(graph.graph.output, output_shapes(metadata).values(), strict=True):
            batch, *dimensions = output.type.tensor_type.shape.dim or [None]
            for dimension, side in zip(dimensions, shape, strict=False):
                if side is not None:
                    dimension.dim_value = side
            if batch and model.front:
                batch.dim_value = 1
        properties = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in metadata.items()
        }
        onnx.helper.set_model_props(graph, properties)
        path.write_bytes(graph.SerializeToString())
        return {}

    def _converted(self, graph: ModelProto, model: Deployable, scratch: Path) -> ModelProto:
        return graph

    def _pack(self, graph: ModelProto) -> None:
        """Change how the whole graph's weights are stored."""

    def runtime(self) -> Runtime:
        return Runtime(runner.onnxruntime)

    def runtimes(self, model: Deployable, settings: ExportSettings) -> list[Runtime]:
        runtimes = [Runtime(runner.opencv, required=model.opencv is True)] if model.opencv else []
        if settings.opencv_python:
            # OpenCV 4 fixes the batch at 1 in such steps as a detector's merging of boxes.
            python = os.path.expanduser(settings.opencv_python)
            runtimes.append(Runtime(runner.opencv, python, takes_batches=not model.after))
        return [self.runtime(), *runtimes]

    def read_metadata(self, path: Path) -> dict[str, Any]:
        import onnx

        return {
            entry.key: _value(entry.key, entry.value) for entry in onnx.load(path).metadata_props
        }


class Int8Onnx(Onnx, Int8Format):
    name = "int8.onnx"
    limit_keys = ("int8_max_loss",)
    calibrated_methods = (Method.CALIBRATED, Method.CLIPPED, Method.MIXED, Method.WEIGHTS)
    uncalibrated_methods = (Method.DYNAMIC, Method.WEIGHTS)

    def _converted(self, graph: ModelProto, model: Deployable, scratch: Path) -> ModelProto:
        from trainmake.export.int8.onnx_arithmetic import quantised

        return quantised(graph, self.method, model.calibration, scratch)

    def _pack(self, graph: ModelProto) -> None:
        from trainmake.export.int8.onnx_weights import shrink

        shrink(graph.graph)


class EncoderOnnx(Onnx):
    name = "encoder.onnx"
    part = "encoder"


class SamplerOnnx(Onnx):
    name = "sampler.onnx"
    part = "sampler"


def _value(key: str, text: str) -> Any:
    try:
        return text if key in _TEXT_PROPERTIES else json.loads(text)
    except ValueError:
        return text  # a property that a user's recipe or another tool added


def _between_ends(network: ModelProto, model: Deployable, inner: NamedArrays) -> ModelProto:
    """Join `front` and `after` on to a network that may be quantised, so that they compute in float."""
    import torch

    passed, axes = NamedArrays(), dict[str, dict[int, str]]()
    front = model.front
    if front and front.passes_on:
        _, *found = front(*map(torch.from_numpy, front.example().values()))
        passed = {name: each.numpy() for name, each in zip(front.passes_on, found, strict=True)}
        axes = {name: {0: axis} for name, axis in front.passes_on.items()}
        inner = rows_of(inner, slice(1))
    if model.after:
        back = _traced(model.after, inner | passed, model.outputs, dynamic_batch=True, axes=axes)
        network = _joined(network, _prefixed(back, "after/", network))
    if not front:
        return network
    sides = {"photo": {1: "height", 2: "width"}} if front.resizes else None
    names = ["resized", *(f"photo_{name}" for name in passed)]
    first = _traced(front, front.example(), names, axes=sides)
    return _joined(_prefixed(first, "resize/", network), network)


def _traced(
    module: nn.Module,
    example: NamedArrays,
    outputs: Sequence[str],
    *,
    dynamic_batch: bool = False,
    axes: dict[str, dict[int, str]] | None = None,
) -> ModelProto:
    import onnx
    import torch

    written: Any = io.BytesIO()  # the exporter takes a buffer, despite its annotation
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The dynamo exporter turns indexing into a Gather that OpenCV 4 refuses.
        batches = {name: {0: "batch"} for name in [*example, *outputs]}
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            written,
            dynamo=False,
            opset_version=17,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=batches | (axes or {}) if dynamic_batch else axes,
        )
    return onnx.load_from_string(written.getvalue())


def _prefixed(part: ModelProto, prefix: str, network: ModelProto) -> ModelProto:
    """Prefix the part's names and match its IR version, so that it can be merged with the network."""
    from onnx import compose

    part = compose.add_prefix(part, prefix, rename_inputs=False, rename_outputs=False)
    part.ir_version = network.ir_version
    return part


def _joined(first: ModelProto, second: ModelProto) -> ModelProto:
    from onnx import compose

    # An input of `second` that is left over becomes an input of the whole.
    pairs = zip(first.graph.output, second.graph.input, strict=False)
    return compose.merge_models(first, second, [(made.name, taken.name) for made, taken in pairs])
