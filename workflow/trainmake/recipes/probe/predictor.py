"""`trainmake predict` for a classifier: the likeliest classes of each input."""

from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from trainmake import console
from trainmake.recipes.predicting import Predictor
from trainmake.tables.rows import Array

_TOP = 5


class ClassPredictor(Predictor):
    def show(self, path: Path, outputs: Array, stem: Path) -> None:
        for label, logits in zip(self.labels(path, outputs), outputs, strict=True):
            chances = expit(logits) if self.about["activation"] == "sigmoid" else softmax(logits)
            likely = [
                f"{console.printable(self.about['classes'][place])} {chances[place]:.3f}"
                for rank, place in enumerate(np.argsort(-chances))
                if rank < _TOP or chances[place] >= 0.5
            ]
            print(label, *likely, sep="\t")
