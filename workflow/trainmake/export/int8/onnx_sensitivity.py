"""Finding the layers of an ONNX graph that int8 harms most."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from trainmake.export.int8.methods import SENSITIVITY_ROWS, most_harmful
from trainmake.export.judging import disturbance
from trainmake.tables.rows import Array, NamedArrays, rows_of

_SWITCH = "rounded_activation"
_FUSED = ("Relu", "Clip")


def sensitive_nodes(
    model: onnx.ModelProto, quantised: onnx.ModelProto, calibration: NamedArrays
) -> list[str]:
    """Return the names of the nodes to leave in float: those that write or read a harmful activation.

    Each activation is rounded alone, as `quantised` rounds it, to see how far that moves the outputs.
    """
    makers = {name: node for node in model.graph.node for name in node.output}
    roundings = {
        node.input[0]: node
        for node in quantised.graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] in makers
    }
    switched = _switched(model, quantised, roundings).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(switched, options, providers=["CPUExecutionProvider"])
    rows = rows_of(calibration, slice(SENSITIVITY_ROWS))
    feed = {each.name: rows[each.name] for each in model.graph.input}

    def outputs(number: int) -> list[Array]:
        return list(session.run(None, feed | {_SWITCH: np.array(number, np.int64)}))

    exact = outputs(-1)
    harm = {
        name: max(map(disturbance, exact, outputs(number))) for number, name in enumerate(roundings)
    }
    harmful = set(most_harmful(harm))
    harmful |= {makers[name].input[0] for name in harmful if makers[name].op_type in _FUSED}
    return [node.name for node in model.graph.node if harmful & {*node.input, *node.output}]


def _switched(
    model: onnx.ModelProto, quantised: onnx.ModelProto, roundings: dict[str, onnx.NodeProto]
) -> onnx.ModelProto:
    """Return the float graph with one more input, the number of the one activation to round."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, numbers = result.graph, {name: number for number, name in enumerate(roundings)}
    graph.input.append(helper.make_tensor_value_info(_SWITCH, onnx.TensorProto.INT64, []))
    ranges = {name for node in roundings.values() for name in node.input[1:]}
    graph.initializer.extend(each for each in quantised.graph.initializer if each.name in ranges)
    added = []
    for node in graph.node:
        for place, name in enumerate(node.output):
            if name not in roundings:
                continue
            exact, levels, rounded, number, chosen = (
                f"{name}/{part}" for part in ("exact", "levels", "rounded", "number", "chosen")
            )
            node.output[place], scale = exact, roundings[name].input[1:]
            graph.initializer.append(numpy_helper.from_array(np.array(numbers[name]), number))
            added += [
                helper.make_node("QuantizeLinear", [exact, *scale], [levels]),
                helper.make_node("DequantizeLinear", [levels, *scale], [rounded]),
                helper.make_node("Equal", [_SWITCH, number], [chosen]),
                helper.make_node("Where", [chosen, rounded, exact], [name]),
            ]
    graph.node.extend(added)  # ONNX Runtime sorts the nodes itself
    return result
