from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from trainmake.config.models import ListsSuspects, TrainingData
from trainmake.config.schema import Config
from trainmake.recipes.dense.settings import LARGEST, DenseSettings
from trainmake.recipes.dense.sizing import FEW_PIXELS, MANY, rounded_up
from trainmake.tables import canvas
from trainmake.tables.index import Layout
from trainmake.targets.boxes import BoxTarget, boxes_of
from trainmake.tasks.inspection.classes import defects


class DetectorSettings(DenseSettings, ListsSuspects):
    recipe_class = "trainmake.recipes.detector.choice:recipe_for"
    usual_task = "detection"
    extra_files = ("classes.csv", "predictions.csv", "suspects.csv", "to_label.csv")
    finishing_keys = ("decide", "max_overlap")
    tuning_keys = ("max_overlap",)
    export_options = ("input", "max_detections")

    data: str
    """A dataset of photos with boxes."""
    teacher_threshold: float | None = Field(None, gt=0, lt=1)
    """The score from which a teacher's box is taught. By default it is the teacher's own threshold."""
    max_overlap: float = Field(0.6, gt=0, lt=1)
    """Boxes of one class whose intersection over union exceeds this are merged into one."""

    def training_data(self) -> TrainingData:
        return TrainingData((BoxTarget.key,), unlabelled=bool(self.teacher))

    def ignored(self, config: Config) -> dict[str, str]:
        unused = {} if self.teacher else {"teacher_threshold": "it has no `teacher`"}
        return super().ignored(config) | unused

    def check_against(self, layout: Layout) -> None:
        if self.decide:
            defects(BoxTarget(layout).class_names, self.decide, cover_the_photo=False)

    def data_advice(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        size = canvas.sides(self.image_size)
        sides = [
            sorted(
                each * canvas.scale_of(size, record["size"])
                for each in (right - left, bottom - top)
            )
            for record in records
            for _, left, top, right, bottom, _ in boxes_of(record)
        ]
        advice, many = [], int(MANY * len(sides))
        tiny = sum(shorter < FEW_PIXELS for shorter, _ in sides)
        if tiny > many:
            enough = rounded_up(max(size) * FEW_PIXELS / sorted(sides)[many][0])
            remedy = f"Raise it to {enough}, or cut" if enough <= LARGEST else "Cut"
            advice.append(
                f"{tiny} of its {len(sides)} boxes are under {FEW_PIXELS} px across at `image_size: {canvas.recorded(size)}`, "
                f"and will be hard to find. {remedy} the photos into tiles"
            )
        view = max(phase["train_size"] for phase in self.phase_values())
        large = sum(longer > view for _, longer in sides)
        if large > many:
            enough = min(rounded_up(sorted(longer for _, longer in sides)[-1 - many]), max(size))
            advice.append(
                f"{large} of its {len(sides)} boxes are larger than a training view, so they are seldom seen whole. "
                f"Lower `image_size`, or raise `train_size` to {enough}"
            )
        return advice
