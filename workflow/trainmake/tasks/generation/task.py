import numpy as np

from trainmake.export.judging import Quality
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.base import Task
from trainmake.tasks.generation.frames import FramePredictor
from trainmake.tasks.generation.splat import SplatPredictor
from trainmake.tasks.predictor import Predictor, Request


class Generation(Task):
    metric = "psnr"
    higher_is_better = True
    captions = {
        "reconstructions": "Held-out photos above their reconstructions",
        "samples": "Samples from fixed codes",
        "nearest": "The samples that are most like one training photo, above those photos",
        "frames": "From the top: bicubic enlargement, this model, truth",
    }

    @classmethod
    def quality(cls, truth: Array, inputs: NamedArrays) -> Quality:
        """Return the gate's test for int8: lose at most 1 dB of mean PSNR against the (N,3,H,W) `truth`."""

        def psnr(outputs: NamedArrays) -> float:
            (drawn,) = outputs.values()
            errors = np.square(drawn.clip(0, 1) - truth).mean((1, 2, 3))
            return float(np.mean(-10 * np.log10(errors.clip(1e-10))))

        return Quality(name=cls.metric, inputs=inputs, score=psnr, max_loss=1.0)

    def predictor(self, exported: Exported, request: Request) -> Predictor:
        kind = FramePredictor if "hint" in self.about["input_shapes"] else SplatPredictor
        return kind(exported, request)
