"""Writing an ONNX: one file, opset 17."""

import io
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch

from trainmake.export.deployable import Deployable


def write(model: Deployable, path: Path, metadata: Mapping[str, Any]) -> None:
    example = tuple(
        map(torch.from_numpy, model.real_rows(2 if model.dynamic_batch else 1).values())
    )
    dynamic = (
        {name: {0: "batch"} for name in [*model.inputs, model.output]}
        if model.dynamic_batch
        else None
    )
    written: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The dynamo exporter turns indexing into a Gather that OpenCV 4 refuses.
        torch.onnx.export(
            model.written("onnx"),
            example,
            written,
            dynamo=False,
            opset_version=17,
            input_names=list(model.inputs),
            output_names=[model.output],
            dynamic_axes=dynamic,
        )
    graph = onnx.load_from_string(written.getvalue())
    del written
    # The exporter leaves sizes after a reshape symbolic; viewers read them to size their buffers.
    for dimension, side in zip(
        graph.graph.output[0].type.tensor_type.shape.dim[1:], metadata["output_shape"], strict=False
    ):
        dimension.dim_value = side
    onnx.helper.set_model_props(
        graph,
        {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in metadata.items()
        },
    )
    path.write_bytes(graph.SerializeToString())
