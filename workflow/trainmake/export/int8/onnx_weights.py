"""Storing an ONNX graph's float weights in fewer bits, with no change to its arithmetic."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trainmake.export.int8.levels import factored, is_dense
from trainmake.tables.rows import Array

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_TINY = 1024
"""A weight with fewer values stays as it is, since the nodes to restore it would take the room saved."""
_SMALL, _SMALL_SHARE = 32_768, 0.2
"""Small layers do most of int8's harm, so they take float16, while they hold this share of all values."""


def shrink(graph: onnx.GraphProto) -> None:
    """Replace float weights with int8 or float16 values, and the nodes that restore them.

    A runtime folds Cast and Mul as it loads the file, where it would run DequantizeLinear for each input.
    """
    names = {node.input[1] for node in graph.node if node.op_type in _WEIGHTED}
    weights = [
        each
        for each in graph.initializer
        if each.name in names and each.data_type == each.FLOAT and math.prod(each.dims) >= _TINY
    ]
    room = _SMALL_SHARE * sum(math.prod(each.dims) for each in weights)
    for tensor in sorted(weights, key=lambda each: math.prod(each.dims)):
        values = numpy_helper.to_array(tensor)
        room -= values.size
        if is_dense(values) and (values.size >= _SMALL or room < 0):
            _replace(graph, tensor, *factored(values))
        elif np.abs(values).max() < np.finfo(np.float16).max:
            _replace(graph, tensor, values.astype(np.float16))


def _replace(graph: onnx.GraphProto, tensor: onnx.TensorProto, *factors: Array) -> None:
    """Store `factors` in place of `tensor`, which becomes their product. Only the first is not float32."""
    stored = [f"{tensor.name}.factor{number}" for number in range(len(factors))]
    products = [*(f"{tensor.name}.product{n}" for n in range(len(factors) - 1)), tensor.name]
    graph.initializer.remove(tensor)
    graph.initializer.extend(map(numpy_helper.from_array, factors, stored))
    graph.node.insert(0, helper.make_node("Cast", stored[:1], products[:1], to=tensor.FLOAT))
    for n in range(1, len(factors)):
        graph.node.insert(n, helper.make_node("Mul", [products[n - 1], stored[n]], [products[n]]))
