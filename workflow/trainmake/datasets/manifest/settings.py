"""The settings that say where a photo's label comes from."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trainmake.datasets.base import Split
from trainmake.datasets.files import inside
from trainmake.datasets.split_names import UNSPLIT
from trainmake.settings import Capturing, Settings, UserPath

Column = Annotated[int, Field(strict=True, ge=1)] | str


class LabelSettings(Settings):
    label_folder: Literal["first", "last", "auto"] = "auto"
    """In nested folders, the `first` or the `last` is the class. `auto` takes the first, and stops a classifier where that is in doubt."""
    label_pattern: Capturing | None = None
    """A regular expression. Its first capture in a file's path is the class, in place of the folder's name."""
    keep_case: bool = False
    """Keep classes apart whose names differ only in letter case."""
    manifest: UserPath | dict[Split, UserPath] | None = None
    """A [table of files and labels](inputs.md#manifests), relative to `path`, or one for each split."""
    columns: dict[
        Literal["file", "label", "value", "group", "split"], Column | list[Column] | None
    ] = {}
    """The manifest's `file`, `label`, `value`, `group` and `split` columns, by name or by number from 1. `null` leaves one unread, and `value: auto` takes the only column of numbers."""
    split_values: dict[str, Split] = {}
    """The split that each value of the manifest's split column means, as in `{0: train, 1: val, 2: test}`."""
    multilabel: bool | None = None
    """Whether a photo in the manifest can have several labels. By default its cells decide."""
    label_separator: str | None = Field(None, min_length=1)
    """What stands between the labels in one cell."""

    @model_validator(mode="after")
    def _columns_need_a_manifest(self) -> Self:
        for key in ("columns", "split_values", "multilabel", "label_separator"):
            if getattr(self, key) and not self.manifest:
                raise ValueError(f"`{key}` describes a `manifest`, and none is named")
        if any(
            isinstance(value, list) and key not in ("label", "value")
            for key, value in self.columns.items()
        ):
            raise ValueError("under `columns`, only `label` and `value` can be a list")
        return self

    def label_in(self, name: str) -> str | None:
        """Return the class that `label_pattern` finds in a file's path."""
        found = re.search(self.label_pattern, name) if self.label_pattern else None
        return found[1] if found else None

    def manifests(self, root: Path) -> dict[str, str]:
        """Return each manifest's path relative to `root` by its split, or by `UNSPLIT` for a single one."""
        named = {UNSPLIT: self.manifest} if isinstance(self.manifest, str) else self.manifest or {}
        return {split: inside(root, name) for split, name in sorted(named.items())}
