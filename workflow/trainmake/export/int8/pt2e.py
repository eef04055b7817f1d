"""An exported PyTorch program in int8, through ExecuTorch's quantiser for XNNPACK."""

from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from trainmake.export.int8.methods import SENSITIVITY_ROWS, Method, most_harmful
from trainmake.export.judging import disturbance
from trainmake.tables.rows import Array, NamedArrays, in_batches

Inputs = list[Tensor]
_ATEN_BATCH_NORM = torch.ops.aten.batch_norm.default
_SMALL = 32_768
"""With dynamic ranges, a convolution with fewer weights stays in float. Small layers do most of the harm."""


def quantised(
    program: ExportedProgram, method: Method, calibration: Callable[[], NamedArrays] | None
) -> fx.GraphModule:
    if method is Method.DYNAMIC or calibration is None:
        return convert_pt2e(_dynamic(program))
    rows = [
        [torch.from_numpy(values.copy()) for values in row.values()]
        for row in in_batches(calibration(), 1)
    ]
    in_float = _sensitive_nodes(program, rows[:SENSITIVITY_ROWS]) if method is Method.MIXED else ()
    return convert_pt2e(_calibrated(program, rows, in_float))


def _prepared(
    program: ExportedProgram, wanted: Callable[[fx.Node], bool], *, dynamic: bool
) -> fx.GraphModule:
    settings = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=dynamic)
    quantiser = xnnpack.XNNPACKQuantizer().set_global(settings).set_filter_function(wanted)
    # torchao traces over a hundred patterns of quantisation-aware training, which takes half a minute
    # and finds nothing here. It does so for the patterns that the quantiser lists, and for any ATen
    # BatchNorm that no convolution has absorbed. Exporting the graph again restores that operator.
    quantiser.SUPPORTED_PATTERNS = [
        each for each in quantiser.SUPPORTED_PATTERNS if not each.is_qat
    ]
    prepared = prepare_pt2e(program.module(), quantiser)
    for node in prepared.graph.find_nodes(op="call_function", target=_ATEN_BATCH_NORM):
        node.target = torch.batch_norm
    return prepared


def _dynamic(program: ExportedProgram) -> fx.GraphModule:
    def wanted(node: fx.Node) -> bool:
        if node.target is not torch.ops.aten.conv2d.default:
            return True
        weight: Any = node.args[1]
        is_grouped = len(node.args) > 6 and node.args[6] != 1
        return not is_grouped and weight.meta["val"].numel() >= _SMALL

    prepared = _prepared(program, wanted, dynamic=True)
    # Only the weights need observing, and a whole pass can take minutes.
    for node in prepared.graph.find_nodes(op="get_attr"):
        for observer in (user for user in node.users if user.op == "call_module"):
            prepared.get_submodule(str(observer.target))(attrgetter(node.target)(prepared))
    return prepared


def _calibrated(
    program: ExportedProgram, rows: list[Inputs], in_float: Collection[str]
) -> fx.GraphModule:
    prepared = _prepared(program, lambda node: node.name not in in_float, dynamic=False)
    for row in rows:
        prepared(*row)
    return prepared


class _Rounding(fx.Interpreter):
    """Runs a calibrated graph in float, except that it rounds the activation of one observer."""

    def __init__(self, prepared: fx.GraphModule, observer: fx.Node | None) -> None:
        super().__init__(prepared)
        self._observer = observer
        if observer:
            scale, zero = prepared.get_submodule(str(observer.target)).calculate_qparams()  # type: ignore[operator]
            self._levels = float(scale), int(zero), -128, 127

    def run_node(self, n: fx.Node) -> Any:
        if not _is_observer(n):
            return super().run_node(n)
        (values,), _ = self.fetch_args_kwargs_from_env(n)
        if n is not self._observer:
            return values
        return torch.fake_quantize_per_tensor_affine(values, *self._levels)

    def outputs(self, rows: list[Inputs]) -> list[Array]:
        found = (tree_leaves(self.run(*row)) for row in rows)
        return [torch.cat(each).numpy() for each in zip(*found, strict=True)]


def _is_observer(node: fx.Node) -> bool:
    return node.op == "call_module" and str(node.target).startswith("activation_post_process")


def _sensitive_nodes(program: ExportedProgram, rows: list[Inputs]) -> set[str]:
    """Return the names of the nodes to leave in float: those that write or read a harmful activation."""
    prepared = _calibrated(program, rows, ())
    exact = _Rounding(prepared, None).outputs(rows)
    harm = {
        node: max(map(disturbance, exact, _Rounding(prepared, node).outputs(rows)))
        for node in prepared.graph.nodes
        if _is_observer(node) and node.all_input_nodes[0].op == "call_function"
    }
    return {
        each.name for node in most_harmful(harm) for each in (*node.all_input_nodes, *node.users)
    }
