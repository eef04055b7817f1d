"""Writing one batch: its photos, each with a draft, and both tools' files."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from trainmake import console, runnable
from trainmake.artifact import files
from trainmake.datasets import stand_ins
from trainmake.datasets.photos.settings import Photos
from trainmake.datasets.tiling import whole_photos
from trainmake.decoders import imagefile, loader
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.errors import UserError
from trainmake.labelling import choosing, tools
from trainmake.labelling.drafts import Draft, Scheme, Shape, add_answer
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.stage import Model
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.index import TAUGHT, Item, file_of, name_of
from trainmake.tables.masks import BACKGROUND
from trainmake.targets.boxes import BoxTarget, boxes_of
from trainmake.targets.classes import ClassTarget
from trainmake.targets.masks import MaskTarget
from trainmake.tasks.detection import matching
from trainmake.tasks.predictor import PredictOptions, Predictor, RuntimeFailure
from trainmake.tasks.registry import task_of

_ASKED: dict[str | None, tuple[Any, Any]] = {
    "classification": (ClassTarget, "tags"),
    "detection": (BoxTarget, "boxes"),
    "segmentation": (MaskTarget, "polygons"),
}
_SHOWN_AS_THEY_ARE = (".jpg", ".jpeg", ".png")


class Written(NamedTuple):
    photos: int
    for_the_score: int
    """How many of the photos are from the test split."""
    author: str | None
    """The model whose answers are filled in."""
    corrections: Path
    """The folder in which the tool's export belongs."""


class Batch:
    def __init__(self, graph: Graph, name: str, threads: int) -> None:
        self._graph, self._name, self._threads = graph, name, threads
        self._model = graph.job(Model, name)
        index, task = self._model.spec.index, self._model.spec.task
        if task not in _ASKED or index is None or not isinstance(index.dataset, Photos):
            raise UserError(
                f"{name} learns no classes, boxes or masks, so a labelling tool has nothing to ask for."
            )
        if index.dataset.path is None:
            raise UserError(
                f"datasets.{index.name} is drawn demo data. Point it at yours with `trainmake use DIR`."
            )
        index.examine(Worker.of(graph.plan, threads, publishes=False))
        self._index, self._dataset, self._root = index, index.dataset, index.root()
        self._target, self._kind = _ASKED[task]
        self._layout = index.contents.layout
        self._items = [
            item for item in whole_photos(index.contents.items, self._root) if item["sha256"]
        ]

    def _table(self, name: str) -> Path | None:
        """Return a table of the model as it was last finished. New labels since then only remove rows."""
        meta = State(self._graph).published(self._model)
        return self._model.path / name if meta and name in meta.files else None

    def _unlabelled(self) -> list[Item]:
        first = (
            choosing.for_a_score(self._items, self._target) if TAUGHT in self._index.wanted else []
        )
        table = self._table("to_label.csv")
        ranked = (
            [i for i in choosing.listed_in(table, self._items) if not self._target.has(i)]
            if table
            else []
        )
        found = first + (
            ranked or choosing.by_variety(self._root, self._items, self._target, self._threads)
        )
        if not found:
            raise UserError(
                f"every training photo of datasets.{self._index.name} has a label. `--suspects` takes those that look wrong."
            )
        return found

    def _suspects(self) -> list[Item]:
        table = self._table("suspects.csv")
        if table is None:
            raise UserError(
                f"{self._name} has no suspects.csv. A finished probe or detector has one."
            )
        found = choosing.listed_in(table, self._items)
        if not found:
            raise UserError(f"{table} lists no suspect.")
        return found

    def _answering(self) -> tuple[str, Predictor] | tuple[None, None]:
        """Return the model, or else the first of its teachers that can be run."""
        name: str | None = self._name
        while name and self._graph.job(Model, name).spec.task == self._model.spec.task:
            exported = runnable.of_model(self._graph, name, self._threads)
            if exported:
                return name, task_of(exported.about).predictor(exported, PredictOptions())
            name = self._graph.config.models[name].references().teacher
        return None, None

    def _photos(self, items: Sequence[Item]) -> Iterator[tuple[Item, Picture, str, bytes]]:
        """Yield each item with its picture, and with the name and the bytes of a file that any browser shows upright."""
        items = sorted(items, key=lambda item: (file_of(item), item.get("row", 0)))
        pictures = loader.pictures(self._root, items, None, **self._dataset.decoding())
        for item, picture in zip(items, pictures, strict=True):
            path, name = (
                self._root / file_of(item),
                file_of(item).replace("../", "") or self._root.name,
            )
            if isinstance(picture, Undecodable):
                console.warn(f"{name_of(item)} is skipped: {picture}")
            elif (
                name.lower().endswith(_SHOWN_AS_THEY_ARE)
                and not picture.span
                and imagefile.header(path)[2] == 1
            ):
                yield item, picture, name, path.read_bytes()
            else:
                encoded = io.BytesIO()
                Image.fromarray(picture.pixels).save(encoded, "JPEG", quality=95)
                yield item, picture, stand_ins.name_for(name, item.get("row")), encoded.getvalue()

    def _keep_own_labels(self, draft: Draft, item: Item) -> None:
        """A suspect keeps its labels, and gains only those of the model's boxes that lie on none of its own."""
        if self._kind == "tags":
            draft.tags = ClassTarget(self._layout).canonical(item)
            return
        own, names = np.reshape(boxes_of(item), (-1, 6)), BoxTarget(self._layout).class_names
        found = np.reshape([[0, *shape.points.ravel(), 0] for shape in draft.shapes], (-1, 6))
        is_new = matching.overlap(found, own).max(1, initial=0) < matching.SAME_THING
        kept = (
            Shape(names[int(row[CLASS])], row[CORNERS].reshape(2, 2))
            for row in own
            if not row[SCORE]
        )
        draft.shapes = [
            *kept,
            *(shape for shape, new in zip(draft.shapes, is_new, strict=True) if new),
        ]

    def _scheme(self, predictor: Predictor | None) -> Scheme:
        names = [
            *self._target(self._layout).class_names,
            *(predictor.about["classes"] if predictor else ()),
        ]
        if self._kind == "polygons":
            names += [*BoxTarget(self._layout).class_names * (not names), BACKGROUND]
        if not set(names) - {BACKGROUND}:
            console.warn(
                "no class is known yet, so replace `object` by your own classes in the tool"
            )
            names.insert(0, "object")
        return Scheme(self._kind, list(map(str, dict.fromkeys(names))), self._layout["multilabel"])

    def write(self, folder: Path, top: int, *, suspects: bool) -> Written:
        if folder.resolve().is_relative_to(self._root.resolve()):
            raise UserError(
                f"{folder} is inside the dataset, whose photos the batch would repeat. Give a new folder for the batch."
            )
        if folder.exists() and any(folder.iterdir()):
            raise UserError(
                f"{folder} is not empty. DIR is the new folder that the batch is written to."
            )
        items = (self._suspects() if suspects else self._unlabelled())[:top]
        (author, predictor), drafts = self._answering(), []
        with (
            files.replacing(folder / "cvat-photos.zip") as partial,
            zipfile.ZipFile(partial, "w") as archive,
            console.Progress(f"filling in {folder}", len(items), "photos") as progress,
        ):
            for item, picture, name, data in self._photos(items):
                files.write(folder / tools.PHOTOS / name, data)
                archive.writestr(f"{tools.PHOTOS}/{name}", data)
                draft = Draft(name, (picture.width, picture.height))
                try:
                    if predictor:
                        add_answer(
                            draft, predictor.answer(predictor.from_picture(picture), name_of(item))
                        )
                except RuntimeFailure as fault:
                    console.warn(f"{name} has no answer: {fault.reason}")
                if suspects:
                    self._keep_own_labels(draft, item)
                drafts.append((items.index(item), draft))
                progress.advance()
        ordered, scheme = (
            [draft for _, draft in sorted(drafts, key=lambda each: each[0])],
            self._scheme(predictor),
        )
        for name, data in (
            tools.label_studio(ordered, scheme, author or "labels") | tools.cvat(ordered, scheme)
        ).items():
            files.write(folder / name, data)
        tested = sum(item["split"] == "test" for item in items)
        return Written(len(drafts), tested, author, self._root / self._dataset.corrections)
