"""Converting a network with litert-torch, and quantising the result with LiteRT's own quantiser."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainmake.export.deployable import Deployable, Whole, named_outputs
from trainmake.export.front import Pixels
from trainmake.export.int8.methods import Method
from trainmake.tables.rows import NamedArrays, in_batches

_SIGNATURE = "serving_default"
_SMALL = 4096
"""Without calibration, a layer with fewer weights stays in float. Small layers do most of the harm."""


class _Quantisable(nn.Module):
    """Marks the part that may become int8: the converter puts this class's name into its tensors' names."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> object:
        return self.network(*inputs)


class _Signed(nn.Module):
    """Takes and gives tensors by name, which become the names in the file's signature."""

    def __init__(self, whole: Whole, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__()
        self.whole, self.inputs, self.outputs = whole, inputs, outputs

    def forward(self, **given: Tensor) -> dict[str, Tensor]:
        return named_outputs(self.whole(*(given[name] for name in self.inputs)), self.outputs)


def convert(model: Deployable, path: Path) -> None:
    import litert_torch

    example = model.front.example() if model.front else model.real_rows(1)
    body = _Quantisable(copy.deepcopy(model.written("tflite")))
    body.to(memory_format=torch.contiguous_format)
    for buffer in (each for each in body.buffers() if each.dtype == torch.uint8):
        buffer.data = (
            buffer.int()
        )  # the converter fails on an unsigned constant, even an unused one
    module = _Signed(Whole(model.front, body, model.after), [*example], model.outputs).eval()
    given = {name: torch.from_numpy(rows) for name, rows in example.items()}
    litert_torch.convert(module, sample_kwargs=given).export(str(path))


def quantised(in_float: Path, model: Deployable, method: Method) -> bytearray:
    from ai_edge_quantizer import Quantizer, qtyping

    quantiser, names = Quantizer(str(in_float)), qtyping.TFLOperationName
    scope, ranges = _Quantisable.__name__, None
    if method is Method.CALIBRATED and model.calibration:
        quantiser.add_static_config(scope, names.ALL_SUPPORTED, 8, 8)
        rows = model.calibration()
        rows = model.front.giving(rows) if isinstance(model.front, Pixels) else rows
        ranges = _ranges(in_float, quantiser.get_quantization_recipe(), rows)
    else:
        in_integers, precision = method is Method.DYNAMIC, qtyping.ComputePrecision
        weights = qtyping.TensorQuantizationConfig(
            8, granularity=qtyping.QuantGranularity.CHANNELWISE
        )
        config = qtyping.OpQuantizationConfig(
            weight_tensor_config=weights,
            compute_precision=precision.INTEGER if in_integers else precision.FLOAT,
            explicit_dequantize=not in_integers,
            min_weight_elements=_SMALL,
        )
        for operator in (names.CONV_2D, names.CONV_2D_TRANSPOSE, names.FULLY_CONNECTED):
            quantiser.update_quantization_recipe(scope, operator, config)
    result = quantiser.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    return bytearray(result.quantized_model)


def _ranges(in_float: Path, recipe: Any, rows: NamedArrays) -> Any:
    """Return each tensor's range over all the rows. The default, a moving average, would clip half of them."""
    from ai_edge_quantizer import calibrator, recipe_manager
    from ai_edge_quantizer.utils import qsv_utils

    manager = recipe_manager.RecipeManager()
    manager.load_quantization_recipe(recipe)
    measuring = calibrator.Calibrator(str(in_float), 1, qsv_update_func=qsv_utils.min_max_update)
    measuring.calibrate({_SIGNATURE: in_batches(rows, 1)}, manager)
    return measuring.get_model_qsvs()
