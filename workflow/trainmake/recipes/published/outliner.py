"""SAM (Kirillov et al., 2023), which outlines the object in each of a photo's boxes."""

from pathlib import Path

import numpy as np
import torch
import transformers

from trainmake.compute.hardware import Hardware
from trainmake.errors import UserError
from trainmake.recipes.published import folders
from trainmake.recipes.published.base import PublishedModel
from trainmake.tables import boxes, canvas
from trainmake.tables.boxes import CLASS, CORNERS, STANDING, Standing
from trainmake.tables.masks import IGNORED
from trainmake.tables.rows import Array

_BOXES_A_PASS = 16


class Outliner(PublishedModel):
    def __init__(self, folder: Path, hardware: Hardware, image_size: int) -> None:
        with folders.loading(folder):
            family = transformers.AutoConfig.from_pretrained(folder).model_type
            if family != "sam":
                raise UserError(
                    f"{folder} is a {family} model, and a segmenter's `weights` must be a SAM, such as facebook/sam-vit-base."
                )
            processor = transformers.SamProcessor.from_pretrained(folder)
            model = folders.pretrained(transformers.SamModel, folder)
        super().__init__(model, processor, hardware)
        self._side = image_size

    def __call__(self, pixels: Array, rows: Array) -> Array:
        """Return the mask of a photo's (n,6) boxes, whose longer side is `image_size`. Class c is c + 1.

        Where objects overlap, the smaller wins. A crowd, or the box of a difficult object, is ignored.
        """
        width, height = canvas.fitted_sides(self._side, pixels.shape[1::-1])
        mask = np.zeros((height, width), np.uint8)
        for row in rows[rows[:, STANDING] != Standing.ORDINARY]:
            left, top, right, bottom = (row[CORNERS] * self._side).round().astype(int)
            mask[top:bottom, left:right] = IGNORED
        ordinary = boxes.ordinary(rows)
        if len(ordinary):
            shapes = self._shapes(pixels, ordinary[:, CORNERS], (height, width))
            for place in np.argsort(-shapes.sum((1, 2)), kind="stable"):
                mask[shapes[place]] = ordinary[place, CLASS] + 1
        return mask

    @torch.inference_mode()
    def _shapes(self, pixels: Array, corners: Array, shape: tuple[int, int]) -> Array:
        """Return (n,H,W) booleans of that shape."""
        inputs = self._processor(
            images=torch.tensor(pixels).permute(2, 0, 1),
            input_boxes=[(corners * max(pixels.shape[:2])).tolist()],
            input_data_format="channels_first",
            return_tensors="pt",
        )
        maps = self._model.get_image_embeddings(inputs["pixel_values"].to(self._device))
        shapes = []
        for some in inputs["input_boxes"].float().to(self._device).split(_BOXES_A_PASS, 1):
            found = self._model(image_embeddings=maps, input_boxes=some, multimask_output=False)
            (enlarged,) = self._processor.post_process_masks(
                found.pred_masks.cpu(), [shape], inputs["reshaped_input_sizes"]
            )
            shapes.append(enlarged[:, 0].numpy())
        return np.concatenate(shapes)
