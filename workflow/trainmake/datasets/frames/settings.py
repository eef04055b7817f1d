from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from trainmake.datasets.base import ArrayDataset
from trainmake.datasets.files import DatasetFiles
from trainmake.tables.index import Contents, Item
from trainmake.tables.rows import Array, Outcome


class Frames(ArrayDataset):
    val_fraction: float = Field(0.1, gt=0, lt=1)
    """The share that is held out, in runs of neighbouring frames."""

    def scanned(self, root: Path) -> Iterable[str]:
        return ["frames.mem", "states.npy", "hint"]

    def index(self, files: DatasetFiles, wanted: Collection[str]) -> Contents:
        from trainmake.datasets.frames import reader

        return reader.index(files, self.val_fraction)

    def array_names(self) -> tuple[str, ...]:
        return "frame", "hint", "state"

    def rows(
        self, root: Path, items: Iterable[Item], layout: dict[str, Any], scratch: Path, threads: int
    ) -> Iterator[Outcome]:
        from trainmake.datasets.frames import reader

        return reader.rows(root, items, layout, threads)

    def pictures(self, rows: Array) -> Array:
        return rows

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.frames import demo

        demo.draw(root, self.demo_items or 400)
