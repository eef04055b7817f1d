"""A published detector, run on a whole photo by its own processor."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torchvision.ops import batched_nms

from trainmake.artifact.meta import Summary
from trainmake.compute.hardware import Hardware
from trainmake.datasets.names import folded
from trainmake.errors import UserError
from trainmake.recipes.published import folders
from trainmake.recipes.published.base import PublishedModel
from trainmake.tables.boxes import LEAST_SCORE
from trainmake.tables.rows import Array

MOST_BOXES = 300
_PROMPTED = ("owlvit", "owlv2")
_UNUSED_NAME = "N/A"
_MAX_OVERLAP = 0.6
_LEAST_SCALE = 0.6
"""A model that takes any size was trained down to about this share of its published one."""
_THRESHOLDS = {"detr": 0.8, "yolos": 0.8, "table-transformer": 0.8} | dict.fromkeys(_PROMPTED, 0.15)
"""A softmax's scores run high and a prompt's low, beside the sigmoids of the other families."""
_USUAL_THRESHOLD = 0.5


def _numbers_of(wanted: Sequence[str], known: Mapping[int, str]) -> list[int]:
    numbers = {folded(name): number for number, name in known.items()}
    for name in (name for name in wanted if folded(name) not in numbers):
        near = difflib.get_close_matches(folded(name), numbers, n=5, cutoff=0.5)
        near += (each for each in numbers if folded(name) in each and each not in near)
        advice = "The nearest are" if near else "It has"
        raise UserError(
            f"`classes`: the model has no class '{name}'. {advice}: {', '.join(near or numbers)}."
        )
    return [numbers[folded(name)] for name in wanted]


class PublishedDetector(PublishedModel):
    def __init__(
        self,
        folder: Path,
        hardware: Hardware,
        classes: Sequence[Sequence[str]] | None = None,
        image_size: int | None = None,
    ) -> None:
        """`classes` pairs each wanted class's name with the model's name for it, or with its prompt."""
        with folders.loading(folder):
            config = transformers.AutoConfig.from_pretrained(folder)
            self._family, self._prompts = config.model_type, dict[str, Any]()
            if self._family in _PROMPTED:
                if not classes:
                    raise UserError("a text-prompted detector needs `classes`, its prompts.")
                processor = transformers.AutoProcessor.from_pretrained(folder)
                model = folders.pretrained(transformers.AutoModelForZeroShotObjectDetection, folder)
                texts = [prompt for _, prompt in classes]
                # These models learnt from captions, and score a bare name several times lower.
                captions = [
                    f"a photo of a {text}" if text == name else text for name, text in classes
                ]
                tokens = processor(text=[captions], return_tensors="pt", truncation=True)
                self._prompts, known = tokens.to(hardware.device), dict(enumerate(texts))
            elif type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
                processor = transformers.AutoImageProcessor.from_pretrained(folder)
                model = folders.pretrained(transformers.AutoModelForObjectDetection, folder)
                known = {n: name for n, name in config.id2label.items() if name != _UNUSED_NAME}
            else:
                raise UserError(
                    f"{folder} is a {self._family} model, and neither one of transformers' object detectors, OWL-ViT nor OWLv2."
                )
        super().__init__(model, processor, hardware)
        self._images, self._side = getattr(processor, "image_processor", processor), image_size
        classes = classes or [(name, name) for name in dict.fromkeys(known.values())]
        self.names = [name for name, _ in classes]
        self._numbers = torch.tensor(_numbers_of([theirs for _, theirs in classes], known))
        self.threshold = _THRESHOLDS.get(self._family, _USUAL_THRESHOLD)

    def summary(self) -> Summary:
        return super().summary() | {"classes": self.names, "score_threshold": self.threshold}

    def _resizing(self, pixels: Array) -> dict[str, Any]:
        """Enlarging a photo to the published size would cost time, and add no detail."""
        shortest, longest = (self._images.size.get(f"{k}_edge") for k in ("shortest", "longest"))
        if not (shortest and longest):
            return {}
        own = min(max(min(pixels.shape[:2]), round(_LEAST_SCALE * shortest)), shortest)
        side = self._side or own
        return {
            "size": {
                "shortest_edge": side,
                "longest_edge": longest * max(side, shortest) // shortest,
            }
        }

    @torch.inference_mode()
    def __call__(self, pixels: Array) -> Array:
        """Return an (H,W,3) photo's (MOST_BOXES,6) boxes, best first. An unused row scores 0."""
        height, width, _ = pixels.shape
        inputs = self._images(
            images=torch.tensor(pixels).permute(2, 0, 1),
            input_data_format="channels_first",
            return_tensors="pt",
            **self._resizing(pixels),
        )
        outputs = self._model(**inputs.to(self._device), **self._prompts)
        (found,) = self._images.post_process_object_detection(
            outputs, threshold=LEAST_SCORE, target_sizes=[(height, width)]
        )
        corners, scores, labels = (found[key].cpu() for key in ("boxes", "scores", "labels"))
        wanted, places = (labels[:, None] == self._numbers).nonzero().T
        corners = corners[wanted].clamp(min=0).minimum(torch.tensor([width, height] * 2))
        rows = torch.column_stack([places, corners / max(width, height), scores[wanted]])
        kept = batched_nms(corners, scores[wanted], places, _MAX_OVERLAP)[:MOST_BOXES]
        return np.pad(rows[kept].numpy(), [(0, MOST_BOXES - len(kept)), (0, 0)])
