"""A drawn input and the file's outputs for it, with which an app can test its own code. It has no user's data."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainmake.datasets.photos.demo import landscape
from trainmake.decoders import imagefile
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array
from trainmake.tasks.predictor import Example, PredictOptions
from trainmake.tasks.registry import task_of

_WIDTH, _HEIGHT = 320, 240


@dataclass(frozen=True)
class Sample:
    files: dict[str, bytes]
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    """Each tensor's `name`, `type` and `shape`, and the `file` that has its bytes."""


def of(exported: Exported) -> Sample:
    # The test is of one run of the file, so its photo is never cut into tiles.
    about = {key: value for key, value in exported.about.items() if key != "tile"}
    predictor = task_of(about).predictor(exported._replace(about=about), PredictOptions())
    random, contents = np.random.default_rng(0), dict[str, bytes]()
    if predictor.takes_pictures:
        png = io.BytesIO()
        landscape(random, "day", _WIDTH, _HEIGHT).save(png, "PNG")
        contents["photo.png"] = png.getvalue()
        row = predictor.from_picture(imagefile.read(png.getvalue()))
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
    return Sample(
        contents | {"expected.json": json.dumps(expected, indent=2).encode()}, inputs, outputs
    )
