"""`trainmake predict` for a detector: counts, a table of boxes, drawn pictures, and COCO's JSON."""

import dataclasses
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainmake import console
from trainmake.answers import Box
from trainmake.artifact import files
from trainmake.decoders import video
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.drawing import clips, sheets
from trainmake.drawing.boxes import class_marks, drawn
from trainmake.errors import UserError
from trainmake.tables import spreadsheet
from trainmake.tables.boxes import CLASS
from trainmake.tables.rows import Array
from trainmake.tasks.detection.predictor import BoxPredictor
from trainmake.tasks.detection.review import CORNER_NAMES
from trainmake.tasks.inspection.scores import words
from trainmake.tasks.writer import PredictRequest, Writer


def format_counts(names: Sequence[str], labels: Array) -> list[str]:
    counts = np.bincount(labels.astype(int), minlength=len(names))
    return [f"{names[n]} {counts[n]}" for n in np.flatnonzero(counts).tolist()] or ["nothing"]


class _Detections(NamedTuple):
    path: Path
    frame: int | None
    size: tuple[int, int]
    boxes: list[Box]


class BoxWriter(Writer[BoxPredictor]):
    options = ("coco",)

    def __init__(self, predictor: BoxPredictor, request: PredictRequest) -> None:
        super().__init__(predictor, request)
        self._classes = predictor.classes
        self._results: list[_Detections] = []

    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | video.SUFFIXES

    def run(self) -> None:
        coco = self.request.coco
        if coco and coco.exists():
            raise UserError(
                f"--coco: {coco} exists, and may hold corrected boxes. Give another name."
            )
        super().run()
        table = self.request.out / f"{self.model_path.stem}.boxes.csv"
        self._write_table(table)
        console.say(f"the boxes are in {table}, and the drawn pictures beside it")
        if coco:
            self._write_coco(coco)
        self.log.written += map(str, filter(None, (table, coco)))

    def write_one(self, path: Path, stem: Path) -> None:
        if path.suffix.lower() in video.SUFFIXES:
            frames = self._drawn_frames(path)
            first = next(frames, None)
            if first is None:
                raise Undecodable("it has no frames")
            saved = Path(f"{stem}.mp4")
            clips.save(saved, itertools.chain([first], frames), video.frame_rate(path))
        else:
            picture = self.predictor.decode(path)
            saved = Path(f"{stem}.jpg")
            sheets.save_jpeg(saved, self._drawn(picture, path, None))
        self.log.written.append(str(saved))

    def _drawn_frames(self, path: Path) -> Iterator[Array]:
        for number, picture in enumerate(video.frames(path)):
            if picture is None:
                self.skip(f"{path}:{number}", Undecodable("the frame is damaged"))
            else:
                yield self._drawn(picture, path, number)

    def _drawn(self, picture: Picture, path: Path, frame: int | None) -> Array:
        """Find the picture's boxes, print their counts, and return the picture with them drawn."""
        example = self.predictor.from_picture(picture)
        answer = self.predictor.answer(example, path)
        found = self.predictor.kept_boxes(answer, example)
        self._results.append(
            _Detections(path, frame, (picture.width, picture.height), answer.boxes)
        )
        counts = format_counts(self._classes, found[:, CLASS])
        self.print_answer(path, frame, answer, [*words(answer.outputs), *counts])
        return drawn(picture.pixels, class_marks(self._classes, found, scored=True))

    def _write_table(self, path: Path) -> None:
        rows = (
            [str(file), frame, *dataclasses.astuple(box)]
            for file, frame, _, boxes in self._results
            for box in boxes
        )
        spreadsheet.write(path, ["file", "frame", "class", "score", *CORNER_NAMES], rows)

    def _write_coco(self, path: Path) -> None:
        """Write the photos' boxes as annotations. A photo is named by its path inside the folder that has all the inputs."""
        folders = (each if each.is_dir() else each.parent for each in self.request.inputs)
        home = os.path.commonpath([each.absolute() for each in folders])
        photos = [each for each in self._results if each.frame is None]
        if len(photos) < len(self._results):
            console.warn(f"{path} leaves out the videos' frames, which have no files of their own")
        images, annotations = [], list[dict[str, Any]]()
        for number, (file, _, (width, height), boxes) in enumerate(photos, 1):
            name = Path(os.path.relpath(file, home)).as_posix()
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            for box in boxes:
                bbox = [
                    box.left,
                    box.top,
                    round(box.right - box.left, 1),
                    round(box.bottom - box.top, 1),
                ]
                ids = {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": self._classes.index(box.label) + 1,
                }
                more = {
                    "area": round(bbox[2] * bbox[3], 1),
                    "iscrowd": 0,
                    "score": box.score,
                }
                annotations.append(ids | {"bbox": bbox} | more)
        content = {
            "info": {"description": f"Boxes from the model {self.model_path.name}"},
            "images": images,
            "annotations": annotations,
            "categories": [{"id": n, "name": name} for n, name in enumerate(self._classes, 1)],
        }
        files.write(path, json.dumps(content).encode())
