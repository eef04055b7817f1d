"""A drawn input and the file's outputs for it, with which an app can test its own code. It has no user's data."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from trainmake.bundle import telling
from trainmake.decoders.picture import Picture
from trainmake.export.formats.base import Int8Format
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array
from trainmake.tasks.predictor import Example, PredictOptions
from trainmake.tasks.registry import task_of

_FP32_ROUNDING, _INT8_ROUNDING = 1e-3, 0.02
"""The share by which another processor may change a file's outputs."""


@dataclass(frozen=True)
class Sample:
    files: dict[str, bytes]
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    """Each tensor's `name`, `type` and `shape`, and the `file` that has its bytes."""
    unseen: list[str]
    """The ways of giving the photo wrongly that leave the outputs as they are."""

    @property
    def seen(self) -> list[str]:
        return [each for each in telling.MISTAKES if each not in self.unseen]


def of(exported: Exported) -> Sample:
    # The test is of one run of the file, so its photo is never cut into tiles.
    about = {key: value for key, value in exported.about.items() if key != "tile"}
    predictor = task_of(about).predictor(exported._replace(about=about), PredictOptions())
    random, contents = np.random.default_rng(0), dict[str, bytes]()
    unseen = list[str]()

    def prepared(pixels: Array) -> Example:
        return predictor.from_picture(Picture(pixels, pixels.shape[1], pixels.shape[0]))

    if predictor.takes_pictures:
        is_int8 = isinstance(format_of(exported.path), Int8Format)
        pixels, unseen = telling.photo(
            lambda each: predictor.answer(prepared(each), "the test input").outputs,
            _INT8_ROUNDING if is_int8 else _FP32_ROUNDING,
        )
        png = io.BytesIO()
        Image.fromarray(pixels).save(png, "PNG")
        contents["photo.png"], row = png.getvalue(), prepared(pixels)
    else:
        shapes = exported.about["input_shapes"].items()
        row = Example({name: random.standard_normal(shape) for name, shape in shapes})
    answer = predictor.answer(row, "the test input")

    def described(kind: str, number: int, name: str, values: Array) -> dict[str, Any]:
        file = f"{kind}-{number}.bin"
        contents[file] = values.tobytes()
        return {"name": name, "type": values.dtype.name, "shape": [*values.shape], "file": file}

    given = predictor.to_batch(row.inputs, "the test input")
    inputs = [described("input", n, name, each) for n, (name, each) in enumerate(given.items())]
    outputs = [
        described("output", n, name, np.asarray(each)[None])
        for n, (name, each) in enumerate(answer.outputs.items())
    ]
    expected = {"inputs": inputs, "outputs": outputs, "answer": answer.as_json()}
    contents["expected.json"] = json.dumps(expected, indent=2).encode()
    return Sample(contents, inputs, outputs, unseen)
