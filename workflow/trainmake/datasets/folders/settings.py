import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from trainmake.data.index import Contents
from trainmake.data.listing import Listing
from trainmake.datasets.base import PictureDataset, Split
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.splitting import OPEN, Fractions, split_named
from trainmake.settings import NEW, UserPath

MASK_WORDS = "masks?|seg|segs|segmentations?|gt|labels?|annotations?|trimaps?|alpha|matte"
_PLAIN_FILE = re.compile(
    rf"(?!.*\b(?:{MASK_WORDS})(?:\b|\d)).*\.(?:jpe?g|png|webp|bmp|heic|txt|md|json|csv)"
)
_FIRST_SPLITS = {"train", "val", "valid", "validation", "test"}
"""The folders that the first release knew as splits."""

Column = Annotated[int, Field(strict=True, ge=1)] | str


class ImageFolder(Fractions, PictureDataset):
    frame_stride: PositiveInt = 10
    """Take every this-many-th frame of a video."""
    label_folder: Annotated[Literal["first", "last", "auto"] | None, NEW] = None
    """In nested folders, the `first` or the `last` is the class. `null` takes the first, and so does `auto` unless that is in doubt."""
    splits: Annotated[dict[Split, list[UserPath]] | None, NEW] = None
    """Each split's folder or folders, as in `{train: a, val: b}`. `{}` says that no folder is a split."""
    ignore: Annotated[list[UserPath], NEW] = []
    """Folders and files to leave out, by their paths inside `path`. `*` stands for any characters."""
    keep_case: Annotated[bool, NEW] = False
    """Keep classes apart whose names differ only in letter case."""
    group_pattern: Annotated[str | None, NEW] = None
    """A regular expression. Files whose paths give the same first capture stay in one split."""
    manifest: Annotated[UserPath | dict[Split, UserPath] | None, NEW] = None
    """A [table of files and labels](inputs.md#manifests), from `path`, or one for each split."""
    columns: Annotated[
        dict[Literal["file", "label", "group", "split"], Column | list[Column] | None], NEW
    ] = {}
    """The manifest's `file`, `label`, `group` and `split` columns, by name or by number from 1. `null` leaves one unread."""
    multilabel: Annotated[bool | None, NEW] = None
    """Whether a photo in the manifest can have several labels. By default its cells decide."""
    label_separator: Annotated[str | None, NEW] = Field(None, min_length=1)
    """What stands between the labels in one cell."""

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

    @field_validator("group_pattern")
    @classmethod
    def _captures(cls, value: str | None) -> str | None:
        try:
            if value is not None and not re.compile(value).groups:
                raise ValueError("needs a part in parentheses, which is the group's name")
        except re.error as fault:
            raise ValueError(f"is not a regular expression: {fault}") from None
        return value

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("columns", "multilabel", "label_separator"):
            if getattr(self, key) and not self.manifest:
                raise ValueError(f"`{key}` describes a `manifest`, and none is named")
        if self.manifest and self.splits:
            raise ValueError("with a `manifest`, the splits come from it and not from `splits`")
        if self.manifest and self.path is None:
            raise ValueError("a `manifest` needs `path`, the folder of its photos")
        if any(isinstance(value, list) and key != "label" for key, value in self.columns.items()):
            raise ValueError("under `columns`, only `label` can be a list")
        return self

    def manifests(self, root: Path) -> dict[str, str]:
        """Each manifest's name from `root`, by the split that it gives."""
        named = {OPEN: self.manifest} if isinstance(self.manifest, str) else self.manifest or {}
        return {split: inside(root, name) for split, name in sorted(named.items())}

    def has_test(self) -> bool:
        named = "test" in (self.splits or {})
        return bool(named or self.test_folder or self.test_fraction or self.manifest)

    def scanned(self, root: Path) -> Iterable[str]:
        return ["", *(name for name in self.manifests(root).values() if name.startswith("../"))]

    def is_plain(self, listing: Listing, *, for_labels: bool) -> bool:
        names = [name.lower() for name, *_ in listing.files]
        folders = {tuple(name.split("/")[:-1]) for name in names} - {()}
        tops = {path[0] for path in folders}
        words = {word for path in folders for part in path for word in re.split(r"[\W_]", part)}
        if "train" in tops and tops <= _FIRST_SPLITS:
            plain = not for_labels
        else:
            plain = not any(map(split_named, words)) and not (
                for_labels and any(path[1:] for path in folders)
            )
        return plain and all(_PLAIN_FILE.fullmatch(name.replace("_", " ")) for name in names)

    def index(self, files: DatasetFiles) -> Contents:
        from trainmake.datasets.folders import reader

        return reader.index(files, self)

    def draw_demo(self, root: Path) -> None:
        from trainmake.datasets.folders import demo

        demo.draw(root, self.demo_items or 900)
