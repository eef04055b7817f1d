"""Keeping this machine's folders out of what is made to be handed on."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)


def hider(values: object) -> Callable[[str], str]:
    """Return a function that shortens paths to their last part, as in …/photos.

    It knows the work folder, the home folder, and the absolute paths anywhere in the JSON `values`.
    """
    paths = [Path(text) for text in _texts(values) if text.startswith(("/", "~"))]
    folders = {
        str(each.parent) for path in paths for each in (path, Path(os.path.expanduser(path)))
    }
    folders |= {str(Path.cwd()), str(Path.home())}
    longest_first = sorted(folders - {"/", "."}, key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w./])(?:{'|'.join(map(re.escape, longest_first))})(?![^\s/])")
    return lambda text: pattern.sub("…", text) if longest_first else text
