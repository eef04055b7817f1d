"""Lowering a network to XNNPACK, in fp32 or int8."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from trainmake.export.deployable import Deployable, Whole
from trainmake.export.int8.methods import Method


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
    int8: Method | None,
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
            from trainmake.export.int8.pt2e import quantised

            program = torch.export.export(quantised(program, int8, model.calibration), example)
        shapes = None
        if model.front:
            example = tuple(map(torch.from_numpy, model.front.example().values()))
        if model.front and model.front.resizes:
            shapes = ({n: torch.export.Dim(f"side{n}", min=2, max=longest_side) for n in (1, 2)},)
        if model.front or model.after:
            whole = Whole(model.front, program.module(), model.after)
            program = torch.export.export(whole, example, dynamic_shapes=shapes and (shapes,))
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
