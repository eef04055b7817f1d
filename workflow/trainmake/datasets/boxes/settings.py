from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from trainmake.datasets.files import inside
from trainmake.datasets.masks.settings import DrawnOnPhotos
from trainmake.datasets.split_names import has_test_folder
from trainmake.datasets.splitting import SplitPictures
from trainmake.settings import UserPath


class BoxSettings(DrawnOnPhotos):
    unlabelled: UserPath | None = None
    """A folder inside `path` whose photos have no boxes or outlines yet. Only a detector with a `teacher` learns from them."""

    def unlabelled_folder(self, root: Path) -> str | None:
        return self.unlabelled and inside(root, self.unlabelled)


class AnnotatedPhotos(BoxSettings, SplitPictures):
    """A folder in which each photo has an annotation file of its own."""

    list_suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of the files that can give a photo its split."""

    def may_name_a_test_split(self, names: Iterable[str]) -> bool:
        names = list(names)
        is_listed = any(name.lower().endswith(self.list_suffixes) for name in names)
        return self.may_make_a_test_split or is_listed or has_test_folder(names)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.boxes import demo

        demo.WRITERS[self.kind](root, demo.scenes(self.demo_items or 400))
