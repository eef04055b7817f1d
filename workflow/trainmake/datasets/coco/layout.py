"""Where COCO's own download and the labelling tools keep annotations and images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname, normpath
from typing import TYPE_CHECKING

from trainmake.datasets.split_names import UNSPLIT
from trainmake.tables.index import SPLITS

if TYPE_CHECKING:
    from trainmake.datasets.coco.settings import Coco

FORMS = (
    "annotations/instances_{}.json",
    "{}/_annotations.coco.json",  # Roboflow
    "{}/labels.json",  # FiftyOne
    "annotations/{}.json",
    "{}.json",
    "annotations/panoptic_{}.json",
    "annotations/lvis_v1_{}.json",
)
ALONE = (
    "annotations/instances_default.json",  # CVAT
    "result.json",  # Label Studio
    "labels.json",  # FiftyOne
    "_annotations.coco.json",
    "annotations.json",
)
_USUAL_NAMES = {
    "train": ("train", "Train", "training", "Training"),
    "val": ("val", "valid", "validation", "Val", "Valid", "Validation"),
    "test": ("test", "testing", "Test"),
}


@dataclass(frozen=True)
class AnnotationFile:
    """One annotation file."""

    file: str
    split: str
    name: str
    """The split's name as it appears in folder names, such as `val2017`."""

    def image_folders(self, images: str | None) -> list[str]:
        """Return the folders that a `file_name` may be relative to, the likeliest first."""
        beside = dirname(self.file).removesuffix("annotations") or "."
        own = [self.name, f"images/{self.name}"] if self.name else []
        usual = [*own, ".", f"{beside}/data", f"{beside}/images", beside, "images", "data"]
        folders = usual if images is None else [f"{images}/{self.name}", images, "."]
        return list(dict.fromkeys(map(normpath, folders)))


def sources(settings: "Coco", root: Path, exists: Callable[[str], bool]) -> list[AnnotationFile]:
    """Find the annotation files. A file that the config names is returned even if it is missing."""
    named = settings.annotation_names(root)
    if named:
        return [
            AnnotationFile(named[split], split, split)
            for split in (UNSPLIT, *SPLITS)
            if split in named
        ]

    def first(split: str, names: Iterable[str]) -> list[AnnotationFile]:
        tried = (AnnotationFile(form.format(name), split, name) for name in names for form in FORMS)
        return [source for source in tried if exists(source.file)][:1]

    def of(split: str) -> list[AnnotationFile]:
        name = getattr(settings, split)
        if name == type(settings).model_fields[split].default:
            return first(split, [name, *_USUAL_NAMES[split]] if name else _USUAL_NAMES[split])
        return first(split, [name]) or [AnnotationFile(FORMS[0].format(name), split, name)]

    train = of("train")
    if train:
        return [*train, *of("val"), *of("test")]
    alone = [
        AnnotationFile(file, UNSPLIT, "default" * ("default" in file))
        for file in ALONE
        if exists(file)
    ]
    return alone[:1] or [AnnotationFile(FORMS[0].format(settings.train), "train", settings.train)]
