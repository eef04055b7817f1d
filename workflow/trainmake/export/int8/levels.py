"""A weight as 8-bit levels and their scales."""

import numpy as np

from trainmake.tables.rows import Array


def is_dense(weight: Array) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) > 1


def factored(weight: Array) -> tuple[Array, Array, Array]:
    """Return int8 levels, and a scale along each of the first two axes, whose product is near `weight`."""

    def largest(values: Array, axis: int) -> Array:
        others = tuple(each for each in range(values.ndim) if each != axis)
        found = np.abs(values).max(others, keepdims=True)
        return np.where(found > np.finfo(np.float32).tiny, found, np.float32(1))

    rows = largest(weight, 0)
    columns = largest(weight / rows, 1)
    return np.rint(weight / rows / columns * 127).astype(np.int8), rows, columns / np.float32(127)


def rounded(weight: Array) -> Array:
    """Return the nearest weight of a convolution or a linear layer that an int8 ONNX file holds without loss.

    Folding a norm into it scales its rows, which changes no level.
    """
    if not is_dense(weight):
        return weight
    # The file holds a linear layer's weight transposed.
    levels, rows, columns = factored(weight.T if weight.ndim == 2 else weight)
    product = np.asarray(levels * rows * columns)
    return np.ascontiguousarray(product.T) if weight.ndim == 2 else product
