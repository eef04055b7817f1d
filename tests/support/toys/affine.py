"""A toy export format: a network as one matrix and one offset, in JSON."""

import json

from trainmake.export.formats.base import Format, Runtime


def numpy(path, threads, outputs):
    import numpy as np

    saved = json.loads(path.read_bytes())

    def run(inputs):
        (rows,) = inputs.values()
        return {outputs[0]: (rows @ np.array(saved["matrix"]) + saved["offset"]).astype(np.float32)}

    return run, np.__version__


class Affine(Format):
    name = "affine"

    def write(self, model, path, metadata):
        import torch

        ((width,),) = metadata["input_shapes"].values()
        offset = model.module(torch.zeros(width))
        matrix = model.module(torch.eye(width)) - offset
        saved = {"matrix": matrix.tolist(), "offset": offset.tolist(), "metadata": metadata}
        path.write_text(json.dumps(saved))
        return {}

    def runtime(self):
        return Runtime(numpy)

    def read_metadata(self, path):
        return json.loads(path.read_bytes())["metadata"]
