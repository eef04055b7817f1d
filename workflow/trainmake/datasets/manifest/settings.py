"""The settings that say where a photo's label comes from."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from trainmake.datasets.base import Split
from trainmake.datasets.files import inside
from trainmake.settings import Capturing, Settings, UserPath
from trainmake.tables.index import SPLITS, UNSPLIT

Column = Annotated[int, Field(strict=True, ge=1)] | str
Role = Literal["file", "label", "value", "group", "split"]
Named = Column | list[Column] | None


class LabelSettings(Settings):
    label_folder: Literal["first", "last", "auto"] = "auto"
    """In nested folders, the `first` or the `last` is the class. `auto` takes the first, and stops a classifier where that is in doubt."""
    label_pattern: Capturing | None = None
    """A regular expression. Its first capture in a file's path is the class, in place of the folder's name."""
    placeholders: list[str] | None = None
    """The names of folders, columns and cells that stand for no label or no group, such as `NA`. By default the usual ones."""
    keep_case: bool = False
    """Keep classes apart whose names differ only in letter case."""
    manifest: UserPath | dict[Split, UserPath] | None = None
    """A [table of files and labels](inputs.md#manifests), relative to `path`, or one for each split."""
    columns: dict[Literal[Role, Split], Named | dict[Role, Named]] = {}
    """The manifest's `file`, `label`, `value`, `group` and `split` columns, by name or by number from 1. `null` leaves one unread, and `value: auto` takes the only column of numbers. A split's own manifest can have others, as in `{test: {label: null}}`."""
    split_values: dict[str, Split] = {}
    """The split that each value of `{split}` or of the split column means, as in `{0: train, 1: val, 2: test}`."""
    multilabel: bool | None = None
    """Whether a photo can have several labels. By default a manifest's cells decide."""
    label_separator: str | None = Field(None, min_length=1)
    """What stands between the labels in one cell."""
    uncertain: Literal["absent", "present", "unlabelled"] | None = None
    """What -1 means beside 1 and 0, in a manifest with a column for each class. `unlabelled` takes all of that photo's labels away."""
    group_tables: dict[UserPath, tuple[Column, Column]] | None = None
    """Tables that give groups without being the manifest, each with its column of files and its column of groups."""

    @model_validator(mode="after")
    def _columns_are_named(self) -> Self:
        for key, value in self.columns.items():
            if isinstance(value, dict) != (key in SPLITS):
                wanted = "a mapping, such as {label: 2}" if key in SPLITS else "a name or a number"
                raise ValueError(f"`columns.{key}` needs {wanted}")
        for split in (UNSPLIT, *SPLITS):
            if any(isinstance(self.columns_of(split).get(key), list) for key in ("file", "split")):
                raise ValueError("under `columns`, only `label`, `value` and `group` can be a list")
        return self

    def columns_of(self, split: str) -> dict[str, Any]:
        """Return the columns that the config names for the manifest of that split."""
        named: dict[Any, Any] = self.columns
        return {key: value for key, value in named.items() if key not in SPLITS} | named.get(
            split, {}
        )

    def manifests(self, root: Path) -> dict[str, str]:
        """Return each manifest's path relative to `root` by its split, or by `UNSPLIT` for a single one."""
        named = {UNSPLIT: self.manifest} if isinstance(self.manifest, str) else self.manifest or {}
        return {split: inside(root, name) for split, name in sorted(named.items())}
