"""Lowering a network to XNNPACK, in fp32 or through ExecuTorch's quantiser."""

from collections import Counter, OrderedDict
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch

from trainmake.export.deployable import Deployable


class _Named(torch.nn.Module):
    """Prefixes parameter names, which ExecuTorch uses as identifiers: a Sequential's start with a digit."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.network(*inputs)


def lower(
    model: Deployable,
    path: Path,
    constants: Mapping[str, str],
    *,
    int8: bool,
    longest_side: int | None = None,
) -> dict[str, Any]:
    """Write a `.pte` with a method for each constant. Return its planned memory and delegation figures."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import (
        EdgeCompileConfig,
        ExecutorchBackendConfig,
        to_edge_transform_and_lower,
    )

    example = tuple(map(torch.from_numpy, model.real_rows(1).values()))
    # A channels-last weight would make the runtime expect channels-last values after it.
    module = _Named(model.written("pte")).to(memory_format=torch.contiguous_format)
    with torch.no_grad():
        program = torch.export.export(module, example)
        if int8:
            program = torch.export.export(_quantised(program.module(), model), example)
        shapes = None
        if model.resize:
            example = (torch.zeros((1, 48, 64, 3), dtype=torch.uint8),)
            shapes = ({n: torch.export.Dim(f"side{n}", min=2, max=longest_side) for n in (1, 2)},)
        if model.resize or model.rescale:
            parts = {"resize": model.resize, "body": program.module(), "rescale": model.rescale}
            joined = torch.nn.Sequential(OrderedDict((n, p) for n, p in parts.items() if p))
            program = torch.export.export(joined, example, dynamic_shapes=shapes)
    edge = to_edge_transform_and_lower(
        program,
        partitioner=[XnnpackPartitioner()],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
        constant_methods=dict(constants),
    )
    del program
    delegated, portable = _operators(edge.exported_program().graph_module)
    lowered = edge.to_executorch(ExecutorchBackendConfig(extract_delegate_segments=True))
    with path.open("wb") as file:
        lowered.write_to_file(file)
    methods = {method.name: method for method in lowered.executorch_program.execution_plan}
    return {
        "planned_arena_mb": sum(methods["forward"].non_const_buffer_sizes) / 1e6,
        "delegated_share": delegated / max(delegated + portable.total(), 1),
        "undelegated_operators": dict(portable),
    }


def _operators(graph: torch.fx.GraphModule) -> tuple[int, Counter[str]]:
    from executorch.devtools.backend_debug import get_delegation_info

    operators = get_delegation_info(graph).delegation_by_operator.values()
    counts = [count for count in operators if count.op_type != "getitem"]
    return sum(count.delegated for count in counts), +Counter(
        {count.op_type: count.non_delegated for count in counts}
    )


def _quantised(module: torch.nn.Module, model: Deployable) -> torch.nn.Module:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantiser = xnnpack.XNNPACKQuantizer()
    settings = xnnpack.get_symmetric_quantization_config(
        is_per_channel=True, is_dynamic=model.calibration is None
    )
    if model.calibration:
        quantiser.set_global(settings)
    else:
        quantiser.set_operator_type(torch.ops.aten.linear.default, settings)
    prepared = prepare_pt2e(module, quantiser)
    if model.calibration:
        for values in zip(*model.calibration().values(), strict=True):
            prepared(*(torch.from_numpy(value[None].copy()) for value in values))
    else:
        # Only the weights need observing, and a whole pass can take minutes.
        for node in prepared.graph.nodes:
            if node.op == "call_module" and node.args[0].op == "get_attr":
                prepared.get_submodule(node.target)(attrgetter(node.args[0].target)(prepared))
    return convert_pt2e(prepared)
