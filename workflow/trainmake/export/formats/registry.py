"""The export formats by name."""

from pathlib import Path

from trainmake.config.models import ModelSettings
from trainmake.export.formats.base import Format
from trainmake.export.formats.onnx import EncoderOnnx, Int8Onnx, Onnx, SamplerOnnx
from trainmake.export.formats.pte import Int8Pte, Pte
from trainmake.export.formats.tflite import Int8Tflite, Tflite

FORMATS: dict[str, Format] = {
    kind.name: kind()
    for kind in (Onnx, Int8Onnx, EncoderOnnx, SamplerOnnx, Pte, Int8Pte, Tflite, Int8Tflite)
}


def formats_for(model: ModelSettings) -> list[str]:
    parts = () if model.only_teaches else (None, *model.parts)
    return [name for name, kind in FORMATS.items() if kind.part in parts]


def format_of(path: Path) -> Format:
    """Return the format that a file's name ends in, or ONNX if the name matches no format."""
    endings = [name for name in FORMATS if path.name.endswith(f".{name}")]
    return FORMATS[max(endings, key=len, default=Onnx.name)]
