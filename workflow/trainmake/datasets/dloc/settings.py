from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from trainmake.datasets.base import ArrayDataset
from trainmake.datasets.files import DatasetFiles
from trainmake.settings import UserPath
from trainmake.tables.index import Contents, Item
from trainmake.tables.rows import Outcome


class DLocMaps(ArrayDataset):
    file_keys = ("train", "val")
    scoring_keys = ("metres_per_pixel",)
    export_keys = ("origin",)

    train: list[UserPath] = Field(["a.mat", "b.mat"], min_length=1)
    """The training split's `.mat` files, in row order."""
    val: list[UserPath] = Field(["c.mat"], min_length=1)
    """The held-out split's `.mat` files."""
    metres_per_pixel: float = Field(0.1, gt=0)
    """The side of one cell of the maps."""
    origin: tuple[float, float] | None = None
    """The [x, y] of the maps' first cell in your own frame, in metres. Without it, positions count from that cell."""

    @field_validator("train", "val", mode="before")
    @classmethod
    def _one_file_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    def _splits(self) -> list[tuple[str, str]]:
        lists = {"train": self.train, "val": self.val}
        return [(name.replace("\\", "/"), split) for split in lists for name in lists[split]]

    def scanned(self, root: Path) -> Iterable[str]:
        return [name for name, _ in self._splits()]

    def index(self, files: DatasetFiles, wanted: Collection[str]) -> Contents:
        from trainmake.datasets.dloc import reader

        return reader.index(files, self._splits())

    def array_names(self) -> tuple[str, ...]:
        return "features", "location", "offset_free"

    def rows(
        self, root: Path, items: Iterable[Item], layout: dict[str, Any], scratch: Path, threads: int
    ) -> Iterator[Outcome]:
        from trainmake.datasets.dloc import reader

        return reader.rows(root, items, layout, scratch, threads)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.dloc import demo

        demo.draw(root, self.demo_items or 2400, self.train, self.val)
