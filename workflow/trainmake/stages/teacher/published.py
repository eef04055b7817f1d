"""The rows of a published teacher's cache, which come from whole photos and need no image cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry
from trainmake.cache.reading import open_table, open_unfinished_array
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.datasets.base import PictureDataset
from trainmake.decoders import imagefile, loader
from trainmake.decoders.picture import Undecodable
from trainmake.drawing import boxes, sheets
from trainmake.drawing import masks as drawing
from trainmake.errors import UserError
from trainmake.pipeline.worker import Worker
from trainmake.recipes.dense import teaching
from trainmake.recipes.published.base import reopen
from trainmake.recipes.published.detector import MOST_BOXES
from trainmake.recipes.published.settings import CHOICES
from trainmake.tables import masks
from trainmake.tables.boxes import SCORE
from trainmake.tables.index import Item, key_of
from trainmake.tables.rows import Array, Outcome, Table
from trainmake.targets.boxes import BoxTarget, box_array
from trainmake.targets.masks import MaskTarget

if TYPE_CHECKING:
    from trainmake.stages.teacher.stage import Teacher

_SHOWN, _SHOWN_SIDE = 12, 400
_LEAST_DECODED = 1024
"""A large JPEG is decoded with sides of at least this, which is as much as published models take."""


class PublishedOutputs(ABC):
    block_items: int
    """So many photos take about a minute on a CPU."""

    def __init__(self, worker: Worker, stage: "Teacher") -> None:
        threads.keep_freed_memory()
        self._worker, self._stage = worker, stage
        self._model, index = worker.result(stage.model), worker.result(stage.index)
        stage.index.require_targets(index, stage.model.spec.name)
        self._layout = index.json("layout.json")
        self._items: list[Any] = [
            i for i in index.lines("items.jsonl") if i["split"] == stage.split
        ]
        dataset = stage.index.dataset
        assert isinstance(dataset, PictureDataset)
        self._dataset = dataset

    @abstractmethod
    def _array(self) -> tuple[tuple[int, ...], str]:
        """Return the shape and the dtype of a row."""

    @abstractmethod
    def _row(self, model: Any, pixels: Array, item: Item) -> Array: ...

    @abstractmethod
    def _drawn(self, square: Array, row: Array, item: Item) -> Array:
        """Return a padded photo with its row drawn on it."""

    def _content(self, position: int) -> str:
        return loader.content(self._items[position])

    def summary(self) -> Summary:
        return {}

    def rows(self) -> RowSpec:
        model = self._worker.wanted(self._stage).inputs["model"].files
        return RowSpec(
            title=self._stage.target,
            records=self._items,
            arrays={"outputs": self._array()},
            compute=self._compute,
            block_items=self.block_items,
            family=self._stage.family(self._worker, model),
            content=self._content,
        )

    def _compute(self, positions: Sequence[int]) -> Iterator[Outcome]:
        model = reopen(self._model.folder, self._worker.hardware(self._stage))
        items, root = [self._items[position] for position in positions], self._stage.index.root()
        pictures = loader.pictures(root, items, _LEAST_DECODED, **self._dataset.decoding())
        for item, picture in zip(items, pictures, strict=True):
            if isinstance(picture, Undecodable):
                yield Outcome(reason=str(picture))
            else:
                yield Outcome({"outputs": self._row(model, picture.pixels, item)})

    def draw(self, entry: Entry) -> None:
        """Save sheet.png, with the answers for some photos, once the cache has all its rows."""
        by_key = {key_of(item): item for item in self._items}
        kept = [by_key[key_of(row)] for row in files.read_lines(entry.folder / "rows.jsonl")]
        places = sheets.spread(len(kept), _SHOWN)
        if not places:
            return
        photos, items = self._stage.model.spec.photos(self._worker), [kept[n] for n in places]
        assert photos is not None
        squares = photos.squares(items, imagefile.Preprocessing(fit="pad", size=_SHOWN_SIDE))
        rows = open_unfinished_array(entry, "outputs")[places]
        drawn = np.stack(list(map(self._drawn, squares, rows, items)))
        sheets.save(entry.folder / "sheet.png", sheets.grid(drawn, 4))


class Boxes(PublishedOutputs):
    block_items = 32

    def _array(self) -> tuple[tuple[int, ...], str]:
        return (MOST_BOXES, 6), self._stage.options.dtype

    def _row(self, model: Any, pixels: Array, item: Item) -> Array:
        return np.asarray(model(pixels))

    def _drawn(self, square: Array, row: Array, item: Item) -> Array:
        about = self._model.meta.summary
        found = row[row[:, SCORE] >= about["score_threshold"]]
        return boxes.drawn(square, boxes.class_marks(about["classes"], found, scored=True))


class Outlines(PublishedOutputs):
    """Only photos with boxes or a mask have a row. A student takes the true mask where there is one."""

    block_items = 4

    def __init__(self, worker: Worker, stage: "Teacher") -> None:
        super().__init__(worker, stage)
        self._side: int = self._model.json(CHOICES)["choices"]["image_size"]
        names = BoxTarget(self._layout).class_names
        if "boxes" in stage.inputs:
            stored = worker.inputs(stage)["boxes"]
            about, table = stored.meta.summary, Table(self._items, {}).join(open_table(stored))
            self._items = teaching.with_boxes(
                table, names, about["classes"], about["score_threshold"]
            )
            names = about["classes"]
        elif not BoxTarget.is_in(self._layout):
            raise UserError(
                f"models.{stage.model.spec.name} outlines boxes, and datasets.{stage.index.name} has none. "
                "Name their files under `annotations`, or give the model a detector as its `teacher`."
            )
        if len(names) >= masks.IGNORED:
            raise UserError(f"{stage.target}: a mask can hold {masks.IGNORED - 1} classes of box.")
        self._names = [masks.BACKGROUND, *names]
        self._items = [each for each in self._items if BoxTarget.has(each) or MaskTarget.has(each)]

    def summary(self) -> Summary:
        return {"classes": self._names}

    def _array(self) -> tuple[tuple[int, ...], str]:
        return (self._side, self._side), "uint8"

    def _content(self, position: int) -> str:
        return f"{super()._content(position)} {box_array(self._items[position]).tolist()}"

    def _row(self, model: Any, pixels: Array, item: Item) -> Array:
        return masks.on_canvas(model(pixels, box_array(item)), self._side)

    def _drawn(self, square: Array, row: Array, item: Item) -> Array:
        return drawing.on_canvas(square, teaching.taught_mask(row, item, self._side), self._names)


def outputs_of(worker: Worker, stage: "Teacher") -> PublishedOutputs:
    return (Boxes if stage.model.spec.task == "detection" else Outlines)(worker, stage)
