"""`outputs.pt`: a teacher's outputs as the one tensor that existing scripts load."""

from typing import Any

import numpy as np
import torch

from trainmake.artifact import files
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.pipeline.jobs.worker import Worker


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    outputs = np.load(worker.inputs(stage)["outputs"].file("outputs.npy"), mmap_mode="c")
    files.require_room(entry.folder, 2 * outputs.nbytes, stage.target)
    with files.replacing(entry.folder / "outputs.pt") as temporary, temporary.open("wb") as file:
        torch.save(torch.from_numpy(outputs), file)
    return {"shape": list(outputs.shape), "dtype": str(outputs.dtype)}
