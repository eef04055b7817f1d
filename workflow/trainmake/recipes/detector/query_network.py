"""One of transformers' detectors, such as DETR or D-FINE, in which each of a few queries gives one box."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from torchvision.ops import box_convert

from trainmake.datasets.names import places_among
from trainmake.errors import UserError
from trainmake.recipes.dense.network import Deciding
from trainmake.recipes.finetuning import class_names
from trainmake.recipes.published import folders


class Queries(NamedTuple):
    """What each of Q queries says, as `FinalBoxes` takes it. Places are fractions of the image's longer side."""

    corners: Tensor
    """(B,Q,4)"""
    scores: Tensor
    """(B,Q,classes)"""

    @property
    def centres(self) -> Tensor:
        return (self.corners[..., :2] + self.corners[..., 2:]) / 2

    def chances(self) -> Tensor:
        return self.scores


class QueryHead(nn.Module):
    """From the model's logits and its boxes, in fractions of the canvas's sides, to `Queries`."""

    extent: Tensor

    def __init__(self, classes: int, sides: tuple[int, int]) -> None:
        super().__init__()
        self._classes = classes
        self.register_buffer("extent", torch.tensor(sides) / max(sides), persistent=False)

    def forward(self, outputs: Sequence[Tensor]) -> Queries:
        logits, boxes = outputs
        has_background = int(logits.shape[2]) > self._classes
        chances = logits.softmax(2)[..., : self._classes] if has_background else logits.sigmoid()
        centres, halves = boxes[..., :2] * self.extent, boxes[..., 2:] * self.extent / 2
        return Queries(torch.cat([centres - halves, centres + halves], 2), chances)


def _class_rows(published: Any) -> list[str]:
    """Return the keys of the weights that have a row for each class: those that one more class would change."""
    config = copy.deepcopy(published.config)
    config.num_labels += 1
    with torch.device("meta"):
        grown = type(published)(config).state_dict()
    return [key for key, each in published.state_dict().items() if each.shape != grown[key].shape]


def _for_classes(folder: Path, classes: Sequence[str]) -> tuple[Any, list[str]]:
    """Load the model for other classes. One that it knows by name keeps its weights, and a new one starts from their mean."""
    kind, names = transformers.AutoModelForObjectDetection, dict(enumerate(classes))
    published = folders.pretrained(kind, folder)
    known = [published.config.id2label.get(n, "") for n in range(published.config.num_labels)]
    places, keys, state = (
        places_among(known, classes, -1),
        _class_rows(published),
        published.state_dict(),
    )
    for key in keys:
        rows, others = state[key][: len(known)], state[key][len(known) :]
        state[key] = torch.cat([torch.cat([rows, rows.mean(0, keepdim=True)])[places], others])
    numbers = {name: number for number, name in names.items()}
    model = kind.from_pretrained(
        folder, dtype=torch.float32, id2label=names, label2id=numbers, ignore_mismatched_sizes=True
    )
    model.load_state_dict(state)
    return model, keys


class QueryNetwork(Deciding):
    """From (B,3,H,W) images in [0,1] to the model's logits and boxes."""

    mean: Tensor
    deviation: Tensor
    threshold: Tensor

    def __init__(self, folder: Path, classes: Sequence[str], sides: tuple[int, int]) -> None:
        super().__init__()
        with folders.loading(folder):
            config = transformers.AutoConfig.from_pretrained(folder)
            if type(config) not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
                raise UserError(
                    f"a detector's `network` must be one of timm's, or one of transformers' object detectors, and {folder} is a {config.model_type} model."
                )
            self.model, keys = _for_classes(folder, classes)
            processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self.class_rows = tuple(f"model.{key}" for key in keys)
        self.head = QueryHead(len(classes), sides)
        statistics = (
            (processor.image_mean, processor.image_std) if processor.do_normalize else ((0,), (1,))
        )
        for name, values in zip(("mean", "deviation"), statistics, strict=True):
            self.register_buffer(
                name, torch.tensor(values).float()[:, None, None], persistent=False
            )
        self.register_buffer(class_names.KEY, class_names.encoded(classes))
        self.register_buffer("threshold", torch.zeros(()))

    @property
    def body(self) -> nn.Module:  # type: ignore[override]
        return folders.image_encoder(self.model) or self.model.base_model

    def trunk(self) -> nn.Module:
        return self

    def run(self, images: Tensor, **more: Any) -> Any:
        return self.model(pixel_values=(images - self.mean) / self.deviation, **more)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        found = self.run(images)
        return found.logits, found.pred_boxes

    def own_loss(self, images: Tensor, boxes: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """Return the loss that the model was published with, given each image's classes and (n,4) corners."""
        labels = [
            {"class_labels": classes, "boxes": box_convert(corners, "xyxy", "cxcywh")}
            for classes, corners in boxes
        ]
        return self.run(images, labels=labels).loss
