from pathlib import Path

from pydantic import Field, PositiveInt

from trainmake.data.index import Contents
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.files import DatasetFiles


class ImageFolder(PictureDataset):
    val_fraction: float = Field(0.1, ge=0, lt=1)
    """The share that is held out, chosen by content hash. `train/` and `val/` folders override it."""
    frame_stride: PositiveInt = 10
    """Take every this-many-th frame of a video."""

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.folders import reader

        return reader.index(files, self.val_fraction, self.frame_stride)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.folders import demo

        demo.draw(root, self.demo_items or 900)
