"""`trainmake predict` for a detector: counts, a table of boxes, drawn pictures, and COCO's JSON."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from trainmake import console
from trainmake.artifact import files
from trainmake.decoders import imagefile, video
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.drawing import clips
from trainmake.drawing.boxes import class_marks, drawn
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables import spreadsheet
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.rows import Array
from trainmake.tasks.detection import matching
from trainmake.tasks.detection.review import CORNER_NAMES, in_pixels
from trainmake.tasks.predictor import Predictor, Request, picture_input


def spelt_counts(names: Sequence[str], labels: Array) -> list[str]:
    counts = np.bincount(labels.astype(int), minlength=len(names))
    return [f"{names[n]} {counts[n]}" for n in np.flatnonzero(counts).tolist()] or ["nothing"]


class _Result(NamedTuple):
    path: Path
    frame: int | None
    size: tuple[int, int]
    found: Array


class BoxPredictor(Predictor):
    def __init__(
        self, exported: Exported, request: Request, classes: Sequence[str], threshold: float
    ) -> None:
        super().__init__(exported, request)
        self._classes = classes
        self._threshold = threshold if request.threshold is None else request.threshold
        self._results: list[_Result] = []

    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | video.SUFFIXES

    def predict(self) -> None:
        if not 0 <= self._threshold <= 1:
            raise UserError("--threshold needs a score between 0 and 1.")
        if (coco := self.request.coco) and coco.exists():
            raise UserError(
                f"--coco: {coco} exists, and may hold corrected boxes. Give another name."
            )
        super().predict()
        self._write_table(table := self.request.out / f"{self.exported.path.stem}.boxes.csv")
        console.say(f"the boxes are in {table}, and the drawn pictures beside it")
        if coco:
            self._write_coco(coco)

    def predict_one(self, path: Path, stem: Path) -> None:
        if path.suffix.lower() in video.SUFFIXES:
            if (first := next(frames := self._drawn_frames(path), None)) is None:
                raise Undecodable("it has no frames")
            clips.save(
                Path(f"{stem}.mp4"), itertools.chain([first], frames), video.frame_rate(path)
            )
            return
        picture = imagefile.read(path.read_bytes(), background=self.preprocessing["background"])
        with files.replacing(Path(f"{stem}.jpg")) as partial:
            Image.fromarray(self._drawn(picture, path, None)).save(partial, "JPEG", quality=90)

    def _drawn_frames(self, path: Path) -> Iterator[Array]:
        for number, picture in enumerate(video.frames(path)):
            if picture is None:
                console.warn(f"{path}:{number} is skipped: the frame is damaged")
            else:
                yield self._drawn(picture, path, number)

    def _drawn(self, picture: Picture, path: Path, frame: int | None) -> Array:
        """Find the picture's boxes, print their counts, and return the picture with them drawn."""
        inputs = {self.names[0]: picture_input(picture, self.about)[None]}
        outputs = matching.BoxComparison().comparable(inputs, self.exported.run(inputs))
        found, size = (
            matching.found_in(outputs, 0, self._threshold),
            (picture.width, picture.height),
        )
        found[:, CORNERS] = found[:, CORNERS].clip(0, np.tile(size, 2) / max(size))
        self._results.append(_Result(path, frame, size, found))
        name = str(path) if frame is None else f"{path}:{frame}"
        print(
            *map(console.printable, [name, *spelt_counts(self._classes, found[:, CLASS])]), sep="\t"
        )
        return drawn(picture.pixels, class_marks(self._classes, found, scored=True))

    def _write_table(self, path: Path) -> None:
        rows = (
            [
                str(file),
                frame,
                self._classes[int(box[CLASS])],
                round(box[SCORE], 4),
                *in_pixels(box, max(size)),
            ]
            for file, frame, size, found in self._results
            for box in found
        )
        spreadsheet.write(path, ["file", "frame", "class", "score", *CORNER_NAMES], rows)

    def _write_coco(self, path: Path) -> None:
        """Write the photos' boxes as annotations, with each photo's name relative to the file's folder."""
        photos = [each for each in self._results if each.frame is None]
        if len(photos) < len(self._results):
            console.warn(f"{path} leaves out the videos' frames, which have no files of their own")
        images, annotations = [], list[dict[str, Any]]()
        for number, (file, _, (width, height), found) in enumerate(photos, 1):
            name = Path(os.path.relpath(file, path.parent)).as_posix()
            images.append({"id": number, "file_name": name, "width": width, "height": height})
            sides = (matching.as_coco(found) * max(width, height)).round(1).tolist()
            for box, bbox in zip(found.tolist(), sides, strict=True):
                ids = {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": int(box[CLASS]) + 1,
                }
                more = {
                    "area": round(bbox[2] * bbox[3], 1),
                    "iscrowd": 0,
                    "score": round(box[SCORE], 4),
                }
                annotations.append(ids | {"bbox": bbox} | more)
        content = {
            "info": {"description": f"Boxes from the model {self.exported.path.name}"},
            "images": images,
            "annotations": annotations,
            "categories": [{"id": n, "name": name} for n, name in enumerate(self._classes, 1)],
        }
        files.write(path, json.dumps(content).encode())
