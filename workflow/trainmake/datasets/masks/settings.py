import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from trainmake.datasets.files import inside
from trainmake.datasets.patterns import Pattern, Places
from trainmake.settings import Settings, UserPath
from trainmake.userfiles.listing import user_path

AUTO = "auto"


def _value(text: str) -> str:
    """Return an id as its digits, and a colour as `#rrggbb`."""
    if re.fullmatch(r"\d{1,5}|#[0-9a-fA-F]{6}", text):
        return text.lower()
    levels = re.fullmatch(r"\(?(\d{1,3}), *(\d{1,3}), *(\d{1,3})\)?", text)
    if not levels or max(map(int, levels.groups())) > 255:
        raise ValueError(f'{text} is neither an id, such as 3, nor a colour, such as "#ff0000"')
    return "#" + bytes(map(int, levels.groups())).hex()


Value = Annotated[str, AfterValidator(_value)]


class MaskSettings(Settings):
    masks: Places | None = AUTO
    """The photos' [masks](annotations.md#mask-files), as [patterns](inputs.md#patterns), or as a folder relative to the work folder or to `path`. `auto` takes the files inside `path` that look like masks, and `null` ignores those."""
    mask_values: Literal["classes", "objects"] | None = None
    """Whether a mask's values are classes or [number its objects](annotations.md#masks-that-number-objects), which gives boxes too. By default the masks show which."""
    label_maps: list[UserPath] | None = None
    """The files that name the masks' values, relative to `path`."""
    mask_classes: dict[Value, str] = {}
    """The class of each of the masks' ids or colours, as in `{0: sky, 1: road}` or `{"#ff0000": car}`. A list names the ids from 0 on."""
    mask_ignore: list[Value] | None = None
    """The ids or colours whose pixels are neither learnt nor scored. 255 beside small ids is ignored too, unless this is `[]` or `mask_classes` names it."""
    exact_masks: bool = False
    """Take a thin band between two classes as a class of its own, and not as the trace of smooth resizing."""
    tile: int | None = Field(None, ge=32)
    """For a detector or a segmenter, [cut each photo](annotations.md#very-large-photos) into squares of this many pixels a side."""

    @field_validator(
        "mask_classes", mode="before", json_schema_input_type=dict[str, str] | list[str]
    )
    @classmethod
    def _by_place(cls, value: Any) -> Any:
        return dict(enumerate(value)) if isinstance(value, list) else value

    @field_validator(
        "mask_ignore", mode="before", json_schema_input_type=int | str | list[int | str] | None
    )
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list) else [value]

    def mask_folder(self, root: Path) -> str | None:
        """Return the folder that `masks` names, relative to `root`, if it is a folder and no pattern."""
        if not isinstance(self.masks, str) or self.masks == AUTO:
            return None
        given = user_path(self.masks)
        if (root / given).is_dir() and not given.is_absolute():
            return inside(root, self.masks)
        if given.is_dir():
            return inside(root, str(given.resolve()))
        return inside(root, self.masks) if Pattern(self.masks).is_plain else None
