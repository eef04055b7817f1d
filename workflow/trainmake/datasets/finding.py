"""Finding the file that a manifest or an annotation means, among those that a dataset has."""

import functools
import re
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from posixpath import dirname, normpath, splitext
from typing import TypeVar

from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.names import folded

K = TypeVar("K")


def as_path(text: str) -> str:
    """A name as it was written, with forward slashes."""
    return normpath(text.strip().replace("\\", "/"))


def _bare(path: str) -> str:
    """Without its extension, or the leading zeros that a spreadsheet takes from a number."""
    stem = splitext(path)[0] if is_named_as_media(path) else path
    return re.sub(r"(^|/)0*(\d+)(?:\.0+)?$", r"\1\2", stem)


class Finder:
    """A name may differ from its file in letter case and Unicode form, lack its folders or its
    extension, have another machine's folders in front, or be a URL."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._endings = functools.cache(self._by_ending)
        self._deepest = max((name.count("/") + 1 for name in names), default=0)

    def _by_ending(self, depth: int, bare: bool) -> Mapping[str, list[str]]:
        """The files by their last `depth` parts."""
        found = defaultdict(list)
        for name in self._names:
            if len(parts := folded(name).split("/")) >= depth:
                ending = "/".join(parts[-depth:])
                found[_bare(ending) if bare else ending].append(name)
        return found

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {part for path in set(map(dirname, self._names)) for part in folded(path).split("/")}

    def candidates(self, text: str, folders: Iterable[str] = ("",)) -> list[str]:
        """The files that fit best. An exact path from one of `folders` is the best of all."""
        path = as_path(text)
        for folder in folders:
            if (exact := normpath(f"{folder or '.'}/{path}")) in self._names:
                return [exact]
        for form in dict.fromkeys([path, as_path(_from_url(text))]):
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
    """The file's path in a URL, which Label Studio keeps in `d`."""
    path, _, query = text.partition("?")
    inside = re.search(r"(?:^|&)d=([^&]+)", query)
    return urllib.parse.unquote(inside[1] if inside else path)


def uncontested(found: Mapping[K, str], written: Mapping[K, str]) -> dict[K, str]:
    """Where names from several folders led to one file, only one that is its own path keeps it."""
    folders = {key: folded(dirname(as_path(written[key]))) for key in found}
    claims = Counter(name for name, _ in {(name, folders[key]) for key, name in found.items()})
    return {
        key: name
        for key, name in found.items()
        if claims[name] == 1 or f"/{folded(dirname(name))}".endswith(f"/{folders[key]}".rstrip("/"))
    }
