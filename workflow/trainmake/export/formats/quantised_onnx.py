"""An ONNX graph in int8, through ONNX Runtime's quantiser."""

import logging
from pathlib import Path

import onnx
from onnxruntime import quantization

from trainmake.tables.rows import NamedArrays, in_batches

_QUANTISED = ["Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool"]
"""The operators to quantise. A listed activation is fused with the one before, so no levels are wasted."""


class _Rows(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, rows: NamedArrays) -> None:
        self._batches = iter(in_batches(rows))

    def get_next(self) -> NamedArrays | None:
        return next(self._batches, None)


def quantised(
    graph: onnx.ModelProto, calibration: NamedArrays | None, scratch: Path
) -> onnx.ModelProto:
    """Return the graph in int8. Without calibration rows, quantise only matrix products, dynamically."""
    source, result = scratch / "fp32.onnx", scratch / "int8.onnx"
    onnx.save(graph, source)
    # Weights take 7 bits, since 8 overflow the sums of a CPU without VNNI.
    int8 = quantization.QuantType.QInt8
    options = {"per_channel": True, "reduce_range": True, "weight_type": int8}
    logging.disable(logging.WARNING)  # hide advice about a step that the exporter has taken
    try:
        if calibration is None:
            quantization.quantize_dynamic(
                source, result, op_types_to_quantize=["MatMul"], **options
            )
        else:
            quantization.quantize_static(
                source,
                result,
                _Rows(calibration),
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=_QUANTISED,
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
                **options,
            )
    finally:
        logging.disable(logging.NOTSET)
    # Fused activations leave unused constants behind, and a runtime would warn about each.
    whole = onnx.load(result)
    used = {name for node in whole.graph.node for name in node.input}
    for node in list(whole.graph.node):
        if node.op_type == "Constant" and node.output[0] not in used:
            whole.graph.node.remove(node)
    return whole
