import numpy as np

from trainmake.answers import Answer, Drawn
from trainmake.export.judging import Quality
from trainmake.export.loading import Exported
from trainmake.export.pictures import from_planes
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.base import Task
from trainmake.tasks.generation.predictor import FramePredictor
from trainmake.tasks.generation.writer import PictureWriter, SplatWriter
from trainmake.tasks.predictor import PredictOptions, Predictor
from trainmake.tasks.writer import PredictRequest, Writer


class Generation(Task):
    has_page = True
    metric = "psnr"
    higher_is_better = True
    purpose = "Draws pictures"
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

    @property
    def _takes_hints(self) -> bool:
        return "hint" in self.about["input_shapes"]

    def answer(self, outputs: NamedArrays) -> Answer:
        (found,) = outputs.values()
        if found.ndim == 1:  # a splat's encoder gives a code
            return super().answer(outputs)
        return Drawn(outputs=outputs, picture=from_planes(found[None])[0])

    def predictor(self, exported: Exported, options: PredictOptions) -> Predictor:
        if self._takes_hints:
            return FramePredictor(exported, self.answer, options.state)
        return super().predictor(exported, options)

    def writer(self, exported: Exported, request: PredictRequest) -> Writer:
        kind = PictureWriter if self._takes_hints else SplatWriter
        return kind(self.predictor(exported, request), request)
