"""A vision encoder, which gives the features of a page."""

import numpy as np
from PIL import Image

from trainmake.decoders.picture import Picture
from trainmake.export.loading import Exported
from trainmake.export.pictures import to_planes
from trainmake.tasks.base import Task
from trainmake.tasks.predictor import Example, PredictOptions, Predictor


class PagePredictor(Predictor):
    @property
    def takes_pictures(self) -> bool:
        return True

    def from_picture(self, picture: Picture) -> Example:
        how, page = self.preprocessing, Image.fromarray(picture.pixels)
        resized = np.asarray(page.resize((how["width"], how["height"]), Image.Resampling.BICUBIC))
        mean, deviation = (np.reshape(how[key], (3, 1, 1)) for key in ("mean", "deviation"))
        return Example({self.names[0]: (to_planes(resized) - mean) / deviation})


class Encoding(Task):
    def predictor(self, exported: Exported, options: PredictOptions) -> Predictor:
        return PagePredictor(exported)
