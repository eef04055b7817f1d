from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from trainmake.datasets.arrays import demo, reader
from trainmake.datasets.base import ArrayDataset, Split
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.splitting import Fractions
from trainmake.settings import Name, UserPath
from trainmake.tables.index import SPLITS, UNSPLIT, Contents, Item
from trainmake.tables.rows import Outcome


class Arrays(Fractions, ArrayDataset):
    block_items = 4096
    reads_rows_alone = True

    arrays: dict[Name, UserPath | dict[Split, UserPath]] = Field(
        {"x": "x.npy", "y": "y.npy"}, min_length=1
    )
    """Each array's name in a batch, with its `file.npy` or `file.npz:member`, or with one of those for each split."""
    group: UserPath | dict[Split, UserPath] | None = None
    """An array of numbers or text. Rows with the same value stay in one split."""

    @model_validator(mode="after")
    def _same_splits(self) -> Self:
        every = [*self.arrays.values(), *filter(None, [self.group])]
        splits = {tuple(sorted(_by_split(each))) for each in every}
        if len(splits) > 1 or not {UNSPLIT, "train"} & set(splits.pop()):
            raise ValueError(
                "give every array one file, or the same splits with `train` among them"
            )
        if self.path is None and (
            self.group or self.arrays != type(self).model_fields["arrays"].default
        ):
            raise ValueError("`arrays` and `group` need `path`, the folder of their files")
        return self

    def given_splits(self) -> list[str]:
        given = _by_split(next(iter(self.arrays.values())))
        return [split for split in (UNSPLIT, *SPLITS) if split in given]

    def source(self, name: str | None, split: str, root: Path) -> tuple[str, str | None]:
        """Return the file and any `.npz` member of the array `name`, or of `group` if `name` is None."""
        text = _by_split(self.arrays[name] if name else self.group or {})[split]
        if root.is_file():
            return "", text
        file, found, member = text.partition(".npz:")
        return (inside(root, f"{file}.npz"), member) if found else (inside(root, text), None)

    def has_test(self) -> bool:
        return (
            self.shares(is_labelled=len(self.arrays) > 1).test > 0 or "test" in self.given_splits()
        )

    def array_names(self) -> tuple[str, ...]:
        return tuple(sorted(self.arrays))

    def scanned(self, root: Path) -> Iterable[str]:
        names = [*self.arrays, *([None] if self.group else [])]
        return [
            self.source(name, split, root)[0] for name in names for split in self.given_splits()
        ]

    def index(self, files: DatasetFiles, wanted: Collection[str]) -> Contents:
        return reader.index(files, self)

    def rows(
        self, root: Path, items: Iterable[Item], layout: dict[str, Any], scratch: Path, threads: int
    ) -> Iterator[Outcome]:
        return reader.rows(root, self, items, layout)

    def draw_demo(self, root: Path) -> None:
        demo.draw(root, self.demo_items or 1200)


def _by_split(files: str | dict[Split, str]) -> dict[str, str]:
    return {UNSPLIT: files} if isinstance(files, str) else {str(k): v for k, v in files.items()}
