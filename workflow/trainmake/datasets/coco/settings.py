from collections.abc import Iterable
from pathlib import Path

from trainmake.data.index import Contents
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.files import DatasetFiles
from trainmake.settings import UserPath


class Coco(PictureDataset):
    file_keys = ("train", "val")

    train: UserPath = "train2017"
    """The name of the training split."""
    val: UserPath = "val2017"
    """The name of the held-out split."""

    def scanned(self) -> Iterable[str]:
        forms = ("annotations/instances_{}.json", "{}", "images/{}")
        return [form.format(split) for split in (self.train, self.val) for form in forms]

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.coco import reader

        return reader.index(files, {"train": self.train, "val": self.val})

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.coco import demo

        demo.draw(root, self.demo_items or 400, self.train, self.val)
