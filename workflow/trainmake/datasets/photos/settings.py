import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveInt, field_validator, model_validator

from trainmake.datasets.base import Split
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.masks.settings import AUTO, MaskSettings
from trainmake.datasets.patterns import Pattern, Places, by_split
from trainmake.datasets.splitting import SplitPictures
from trainmake.datasets.survey.words import LABEL_MAPS
from trainmake.settings import UserPath
from trainmake.tables.index import NORMAL, TAUGHT, Contents

KINDS = (
    *("images", "coco", "voc", "yolo", "labelme"),
    *("cvat", "labelstudio", "via", "createml", "tfcsv", "kitti", "mot"),
)
"""Each kind but the first is a form of annotation. They differ only in the form that the survey looks for."""
_WITH_DEMO = KINDS[:5]
_MAY_GIVE_A_TEST = re.compile(r"te?st|\.(ya?ml|[ct]sv|txt|json\w*|ndjson|parquet)$", re.IGNORECASE)


class Photos(MaskSettings, BoxSettings, LabelSettings, SplitPictures):
    """Photos and videos, with whatever labels, values, boxes and masks they have."""

    photos: Places | None = None
    """The photos, as [patterns](inputs.md#patterns) relative to `path`, such as `"{split}/{label}/*"`."""
    splits: dict[Split, list[UserPath]] | None = None
    """Each split's folders, or the text files that list its photos, as in `{train: a, val: b.txt}`. `{}` says that no folder is a split."""
    ignore: list[UserPath] = []
    """Folders and files to leave out, by their paths inside `path`. `*` stands for any characters."""
    frame_stride: PositiveInt | None = None
    """Take one frame in this many from a video. By default 10, or 1 where the frames have annotations. With a published teacher it is lowered to leave 500 frames."""
    demo_photos: Literal["scenes", "parts"] = "scenes"
    """What to draw when `path` is `null`: landscapes, or good and defective washers."""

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
        if self.path is None and self.kind not in _WITH_DEMO:
            raise ValueError(f"needs `path`, since there is no demo data of the kind {self.kind}")
        if self.manifest and self.path is None:
            raise ValueError("a `manifest` needs `path`, the folder of its photos")
        if self.masks not in (None, AUTO) and self.path is None:
            raise ValueError("`masks` needs `path`, the folder of their photos")
        if self.masks is None and (self.mask_classes or self.mask_ignore):
            raise ValueError("`mask_classes` and `mask_ignore` need `masks`, the masks' folder")
        return self

    def index_settings(self) -> dict[str, Any]:
        return {key: each for key, each in super().index_settings().items() if key != "demo_photos"}

    def demo_name(self) -> str:
        return "parts" if self.demo_photos == "parts" else self.kind

    def may_name_a_test_split(self, names: Iterable[str]) -> bool:
        stated = self.only("photos", "annotations", "splits", "split_values", "manifest", "test")
        is_stated = bool(self.manifest) or "test" in str(list(stated.values()))
        return self.may_make_a_test_split or is_stated or any(map(_MAY_GIVE_A_TEST.search, names))

    def scanned(self, root: Path) -> Iterable[str]:
        folder = self.mask_folder(root)
        stated = (self.photos, self.annotations, None if folder else self.masks, self.splits)
        named = [Pattern(text).folder for places in stated for _, text in by_split(places)]
        named += [*self.manifests(root).values(), *(self.label_maps or ()), self.corrections]
        named += [self.box_classes] if isinstance(self.box_classes, str) else []
        if folder:
            named += [folder, *(os.path.normpath(f"{folder}/../{name}") for name in LABEL_MAPS)]
        names = (inside(root, name) for name in named if name)
        return ["", *(name for name in names if name.startswith("../"))]

    def read(self, files: DatasetFiles, wanted: Collection[str]) -> tuple[dict[str, Any], Contents]:
        """Return the keys that a survey adds to these settings, and the items in the splits that the data gives."""
        from trainmake.datasets.indexing import reader
        from trainmake.datasets.survey.steps import Surveyor

        surveyor = Surveyor(files, self, wanted)
        survey = surveyor.survey
        reader.follow(files, survey.reading, survey.contents)
        surveyor.review()
        return survey.found, survey.contents

    def index(self, files: DatasetFiles, wanted: Collection[str]) -> Contents:
        from trainmake.datasets import tiling
        from trainmake.datasets.indexing import evidence

        found, contents = self.read(files, wanted)
        contents.reading = found
        self.split(contents, files, is_scored=NORMAL in wanted or TAUGHT in wanted)
        evidence.of_groups(contents)
        tiling.cut(contents, files, self.tile)
        return contents

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.photos import demo, parts_demo
        from trainmake.datasets.photos import things_demo as things

        if self.demo_photos == "parts":
            parts_demo.draw(root, self.demo_items or 200)
        elif self.kind in things.WRITERS:
            things.WRITERS[self.kind](root, things.scenes(self.demo_items or 400))
        else:
            demo.draw(root, self.demo_items or 900)


class Coco(Photos):
    file_keys = ("train", "val")

    train: UserPath = "train2017"
    """The name of the training split in the files' names. At the default, the labelling tools' usual names are tried too."""
    val: UserPath = "val2017"
    """The same for the val split."""
    test: UserPath | None = None
    """The same for the test split."""
    images: UserPath | None = None
    """The folder of the images, relative to `path`."""

    def scanned(self, root: Path) -> Iterable[str]:
        if not (self.annotations and self.images) or inside(root, self.images) == ".":
            return [*super().scanned(root), *([inside(root, self.images)] if self.images else [])]
        # `path` may then be a folder of many datasets, which would take long to list.
        named = [Pattern(text).folder for _, text in by_split(self.annotations)]
        named += [self.images, *filter(None, [self.unlabelled, self.mask_folder(root)])]
        named += [self.corrections] * (root / self.corrections).is_dir()
        return [inside(root, name) if name else "" for name in named]

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.photos import coco_demo

        coco_demo.draw(root, self.demo_items or 400, self.train, self.val)
