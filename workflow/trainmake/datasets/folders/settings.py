from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import PositiveInt, field_validator, model_validator

from trainmake.datasets.base import Split
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.masks.settings import AUTO, MaskFiles
from trainmake.datasets.split_names import has_test_folder
from trainmake.datasets.splitting import SplitPictures
from trainmake.settings import UserPath
from trainmake.tables.index import Contents


class ImageFolder(MaskFiles, LabelSettings, SplitPictures):
    frame_stride: PositiveInt = 10
    """Take one frame in this many from a video."""
    splits: dict[Split, list[UserPath]] | None = None
    """Each split's folder or folders, as in `{train: a, val: b}`. `{}` says that no folder is a split."""
    ignore: list[UserPath] = []
    """Folders and files to leave out, by their paths inside `path`. `*` stands for any characters."""

    @field_validator("ignore", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("splits", mode="before", json_schema_input_type=dict[Split, Any] | None)
    @classmethod
    def _one_or_several_each(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {split: cls._one_or_several(folders) for split, folders in value.items()}

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.manifest and self.splits:
            raise ValueError("with a `manifest`, the splits come from it and not from `splits`")
        if self.manifest and self.path is None:
            raise ValueError("a `manifest` needs `path`, the folder of its photos")
        if self.masks not in (None, AUTO) and self.path is None:
            raise ValueError("`masks` needs `path`, the folder of their photos")
        if self.masks is None and (self.mask_classes or self.mask_ignore):
            raise ValueError("`mask_classes` and `mask_ignore` need `masks`, the masks' folder")
        return self

    def may_name_a_test_split(self, names: Iterable[str]) -> bool:
        if isinstance(self.manifest, dict):
            return self.may_make_a_test_split or "test" in self.manifest
        if self.may_make_a_test_split or self.manifest or "test" in (self.splits or {}):
            return True
        return has_test_folder(names)

    def scanned(self, root: Path) -> Iterable[str]:
        named = [*self.manifests(root).values(), self.mask_folder(root), *self.label_maps(root)]
        return ["", *(name for name in named if name and name.startswith("../"))]

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.folders import reader

        return reader.index(files, self)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.folders import demo

        demo.draw(root, self.demo_items or 900)
