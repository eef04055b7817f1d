"""An ONNX graph with int8 arithmetic, through ONNX Runtime's quantiser."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization

from trainmake.export.int8.methods import Method
from trainmake.export.int8.onnx_sensitivity import sensitive_nodes
from trainmake.tables.rows import NamedArrays, in_batches

_QUANTISED = ["Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool"]
"""The operators to quantise. A listed activation is fused with the one before, so no levels are wasted."""


class _Rows(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, rows: NamedArrays, batch: int) -> None:
        self._batches = iter(in_batches(rows, batch))

    def get_next(self) -> NamedArrays | None:
        return next(self._batches, None)


def quantised(
    graph: onnx.ModelProto,
    method: Method,
    calibration: Callable[[], NamedArrays] | None,
    scratch: Path,
) -> onnx.ModelProto:
    """Return the graph with the arithmetic of `method`. Layers that stay in float keep float weights."""
    if method is Method.WEIGHTS:
        return graph
    if method is Method.DYNAMIC or calibration is None:
        return _through(
            quantization.quantize_dynamic, graph, scratch, op_types_to_quantize=["MatMul"]
        )
    rows, clipped = calibration(), method is not Method.CALIBRATED

    def static(in_float: Sequence[str]) -> onnx.ModelProto:
        return _through(
            quantization.quantize_static,
            graph,
            scratch,
            calibration_data_reader=_Rows(rows, 1 if clipped else 8),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=list(in_float),
            # Despite its name, the option takes the plain mean of the batches' extremes.
            extra_options={
                "OpTypesToExcludeOutputQuantization": ["Gemm"],
                "CalibMovingAverage": clipped,
            },
        )

    whole = static([])
    return static(sensitive_nodes(graph, whole, rows)) if method is Method.MIXED else whole


def _through(
    quantiser: Callable[..., None], graph: onnx.ModelProto, scratch: Path, **options: object
) -> onnx.ModelProto:
    source, result = scratch / "fp32.onnx", scratch / "int8.onnx"
    onnx.save(graph, source)
    logging.disable(logging.WARNING)  # hide advice about a step that the exporter has taken
    try:
        # Weights take 7 bits, since 8 overflow the sums of a CPU without VNNI.
        int8 = quantization.QuantType.QInt8
        quantiser(source, result, per_channel=True, reduce_range=True, weight_type=int8, **options)
    finally:
        logging.disable(logging.NOTSET)
    # Fused activations leave unused constants behind, and a runtime would warn about each.
    whole = onnx.load(result)
    used = {name for node in whole.graph.node for name in node.input}
    for node in list(whole.graph.node):
        if node.op_type == "Constant" and node.output[0] not in used:
            whole.graph.node.remove(node)
    return whole
