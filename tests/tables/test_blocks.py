import mmap

import numpy as np
import pytest

from trainmake.tables import blocks
from trainmake.tasks.base import Scored
from trainmake.tasks.classification import review
from trainmake.tasks.classification.task import Classification


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_scoring_from_a_file_in_blocks_gives_what_scoring_at_once_does(
    monkeypatch, tmp_path, activation
):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (50, 7)).astype(np.float32)
    noisy = logits + random.normal(0, 2, logits.shape)
    truth = noisy.argmax(1) if activation == "softmax" else (noisy > 0).astype(np.float32)
    task = Classification({"classes": list("abcdefg"), "activation": activation})

    def results():
        outputs = blocks.collected(({"logits": part} for part in np.array_split(logits, 4)), 50)
        scored = Scored([{"id": n, "split": "val"} for n in range(50)], truth, outputs)
        review.predictions(task.classes, [scored], tmp_path)
        return isinstance(outputs["logits"].base, mmap.mmap), [
            task.summary({"val": scored}),
            task.calibration(scored),
            task.doubt(outputs).tolist(),
            task.by_class(truth, outputs),
            (tmp_path / "predictions.csv").read_text(),
        ]

    was_mapped, at_once = results()
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 21)
    monkeypatch.setattr(blocks, "_MOST_IN_MEMORY", 100)
    assert (was_mapped, *results()) == (False, True, at_once)
