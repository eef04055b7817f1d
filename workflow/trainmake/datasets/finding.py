"""Matching the file names in a manifest or an annotation to a dataset's actual files."""

import functools
import re
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from posixpath import commonprefix, dirname, normpath, splitext
from typing import TypeVar

from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.names import folded

K = TypeVar("K")
_UPLOADED = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")
"""What Label Studio puts before the name of a file that was uploaded to it."""


def as_path(text: str) -> str:
    """Normalise a written file name to a path with forward slashes."""
    return normpath(text.strip().replace("\\", "/"))


def _bare(path: str) -> str:
    """Strip a media extension, and a numeric name's leading zeros, which spreadsheets drop."""
    stem = splitext(path)[0] if is_named_as_media(path) else path
    return re.sub(r"(^|/)0*(\d+)(?:\.0+)?$", r"\1\2", stem)


class Finder:
    """Finds files despite differences of case, Unicode form, extension or leading folders, or by URL."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._endings = functools.cache(self._by_ending)
        self._deepest = max((name.count("/") + 1 for name in names), default=0)

    def _by_ending(self, depth: int, bare: bool) -> Mapping[str, list[str]]:
        """Group the files by their last `depth` path components, passed through `_bare` if `bare`."""
        found = defaultdict(list)
        for name in self._names:
            parts = folded(name).split("/")
            if len(parts) >= depth:
                ending = "/".join(parts[-depth:])
                found[_bare(ending) if bare else ending].append(name)
        return found

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {part for path in set(map(dirname, self._names)) for part in folded(path).split("/")}

    def knows(self, text: str) -> bool:
        return bool(text and self.candidates(text))

    def candidates(self, text: str, folders: Iterable[str] = ("",)) -> list[str]:
        """Return the files that best match `text`. An exact path relative to one of `folders` wins."""
        path = as_path(text)
        for folder in folders:
            exact = normpath(f"{folder or '.'}/{path}")
            if exact in self._names:
                return [exact]
        for form in dict.fromkeys([path, as_path(_from_url(text)), _UPLOADED.sub("", path)]):
            parts = folded(form).split("/")
            for depth in range(min(len(parts), self._deepest), 0, -1):
                ending = "/".join(parts[-depth:])
                found = self._endings(depth, False).get(ending, [])
                if not found and not is_named_as_media(ending):
                    found = self._endings(depth, True).get(_bare(ending), [])
                # Where dog/1.jpg is missing, cat/1.jpg is another photo.
                if depth < len(parts) and parts[-depth - 1] in self._folders:
                    found = [name for name in found if name.count("/") < depth]
                if found:
                    return found
        return []


def _from_url(text: str) -> str:
    """Return the file path in a URL. Label Studio puts it in the query parameter `d`."""
    path, _, query = text.partition("?")
    inside = re.search(r"(?:^|&)d=([^&]+)", query)
    return urllib.parse.unquote(inside[1] if inside else path)


def shared_depth(path: str, other: str) -> int:
    """Return how many folders two paths begin with in common."""
    return commonprefix([path, other]).count("/")


def nearest_to(file: str, candidates: list[str]) -> list[str]:
    """Return those of the namesakes that lie nearest to the file which names them."""
    most = max((shared_depth(file, name) for name in candidates), default=0)
    return [name for name in candidates if shared_depth(file, name) == most]


def uncontested(found: Mapping[K, str], written: Mapping[K, str]) -> dict[K, str]:
    """Filter `found`: if names in several folders match one file, keep only those in its real folder."""
    folders = {key: folded(dirname(as_path(written[key]))) for key in found}
    claims = Counter(name for name, _ in {(name, folders[key]) for key, name in found.items()})
    return {
        key: name
        for key, name in found.items()
        if claims[name] == 1 or f"/{folded(dirname(name))}".endswith(f"/{folders[key]}".rstrip("/"))
    }
