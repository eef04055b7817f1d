"""The names of the upright JPEGs that a labelling tool gets in place of a video's frame or of a rare format."""

import re

from trainmake.datasets.media import is_named_as_media, is_video

_NAME = re.compile(r"(.+?)(?:\.(\d+))?\.jpg")


def name_for(file: str, row: int | None) -> str:
    return f"{file}.jpg" if row is None else f"{file}.{row:06d}.jpg"


def original_of(name: str) -> tuple[str, int | None] | None:
    """Return the file and the frame that a name stands for, or None if it is no such name."""
    found = _NAME.fullmatch(name)
    if not found or not is_named_as_media(found[1]) or is_video(found[1]) != bool(found[2]):
        return None
    return found[1], int(found[2]) if found[2] else None
