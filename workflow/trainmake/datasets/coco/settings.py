from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from trainmake.datasets.base import Split
from trainmake.datasets.boxes.settings import BoxSettings
from trainmake.datasets.coco import layout
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.split_names import UNSPLIT
from trainmake.datasets.splitting import SplitPictures
from trainmake.settings import UserPath
from trainmake.tables.index import Contents


class Coco(BoxSettings, SplitPictures):
    file_keys = ("train", "val")

    train: UserPath = "train2017"
    """The name of the training split. At the default, the labelling tools' usual names are tried too."""
    val: UserPath = "val2017"
    """The name of the held-out split. At the default, the labelling tools' usual names are tried too."""
    test: UserPath | None = None
    """The name of the test split."""
    annotations: UserPath | dict[Split, UserPath] | None = None
    """The annotation file, relative to `path`, or one for each split."""
    images: UserPath | None = None
    """The folder of the images, relative to `path`."""
    crowds: Literal["auto", "ignore", "objects"] = "auto"
    """Whether an `iscrowd` annotation is a region to ignore or one object. `auto` ignores them, but stops a detector if most annotations are such."""

    def annotation_names(self, root: Path) -> dict[str, str]:
        named = (
            {UNSPLIT: self.annotations} if isinstance(self.annotations, str) else self.annotations
        )
        return {split: inside(root, name) for split, name in (named or {}).items()}

    def image_folder(self, root: Path) -> str | None:
        return self.images and inside(root, self.images)

    def may_name_a_test_split(self, names: Iterable[str]) -> bool:
        sources = layout.sources(self, Path(self.path or ""), set(names).__contains__)
        return self.may_make_a_test_split or any(source.split == "test" for source in sources)

    def scanned(self, root: Path) -> Iterable[str]:
        yield from filter(None, [self.unlabelled_folder(root)])
        for source in layout.sources(self, root, lambda name: (root / name).is_file()):
            folders = source.image_folders(self.image_folder(root))
            there = [folder for folder in folders if folder != "." and (root / folder).is_dir()]
            likeliest = [folder for folder in there if folder in folders[:2]] or there[:1]
            yield from (source.file, *(likeliest if likeliest and self.images != "." else [""]))

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.coco import reader

        return reader.index(files, self)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.coco import demo

        demo.draw(root, self.demo_items or 400, self.train, self.val)
