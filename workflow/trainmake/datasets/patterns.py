"""Patterns that state a dataset's layout, such as `{split}/images/{name}.jpg`, and pairing files by them."""

import difflib
import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from posixpath import basename, splitext
from typing import Annotated, Any, NamedTuple

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from trainmake.datasets.base import Split
from trainmake.datasets.lines import line
from trainmake.datasets.names import folded
from trainmake.errors import UserError
from trainmake.settings import UserPath
from trainmake.tables.index import SPLITS, UNSPLIT

_ROLES = ("split", "label", "group", "name", "class")
"""The wildcards that say what a part of a path is. Any other only pairs files."""
_TOKEN = re.compile(
    r"\{(?P<wildcard>[^\W\d]\w*)(?:,(?P<constraint>(?:[^{}]|\{[\d,]+\})+))?\}"
    r"|(?P<stars>\*\*/?|\*)|(?P<extension>\.\w+\Z)|\{\{|\}\}|[^{}*.]+|.",
    re.DOTALL,
)
_STARS = {"**/": "(?:.+/)?", "**": ".*", "*": "[^/]*"}


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self.wildcards: list[str] = []
        self.exactness = 0
        """How many characters it spells out. Of the patterns that match a file, the most exact counts."""
        self.is_plain = True
        """Whether it is only a path, which matches that file or everything in that folder."""
        regex = "".join(map(self._translate, _TOKEN.finditer(text.removeprefix("./").rstrip("/"))))
        self.regex = re.compile(regex + "(?:/.+)?" * self.is_plain, re.DOTALL)

    def _translate(self, token: re.Match[str]) -> str:
        name = token["wildcard"]
        self.is_plain &= not (name or token["stars"])
        if token["stars"]:
            return _STARS[token["stars"]]
        if name in self.wildcards:
            return f"(?P={name})"
        if name:
            self.wildcards.append(name)
            return f"(?P<{name}>{token['constraint'] or '[^/]+'})"
        text = token[0][0] if token[0] in ("{{", "}}") else token[0]
        self.exactness += len(text)
        forms = {text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))}
        either = "|".join(re.escape(form).replace("\\\\", r"[\\/]") for form in sorted(forms))
        return f"(?{'i' * bool(token['extension'])}:{either})"

    @property
    def folder(self) -> str:
        """The folder that holds every file which it can match. A plain path is its own."""
        start = re.split(r"[{*]", self.text.removeprefix("./"))[0]
        return self.text.rstrip("/") if self.is_plain else start.rpartition("/")[0]


def escape(text: str) -> str:
    """Return a pattern for exactly that text. A character that a config cannot hold becomes `*`."""
    return re.sub(r"[\ud800-\udfff\0-\x1f]+", "*", text.replace("{", "{{").replace("}", "}}"))


def by_split(places: Any) -> list[tuple[str, str]]:
    """Return each path or pattern in a value of the type `Places`, after its split or `UNSPLIT`."""
    if isinstance(places, dict):
        return [(split, text) for split in SPLITS for _, text in by_split(places.get(split))]
    return [(UNSPLIT, text) for text in ([places] if isinstance(places, str) else places or ())]


def _checked(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        places = handler(value)
    except ValidationError:
        raise ValueError(
            "needs a path or a pattern in quotes, a list of those, or either under each of train, val and test"
        ) from None
    for _, text in by_split(places):
        try:
            others = [name for name in Pattern(text).wildcards if name not in _ROLES]
        except re.error as fault:
            raise ValueError(f"a wildcard's regular expression is wrong: {fault}") from None
        for name in others:
            for meant in difflib.get_close_matches(name.lower(), _ROLES, 1, 0.7):
                raise ValueError(f"has the wildcard {{{name}}}. Did you mean {{{meant}}}?")
    return places


Places = Annotated[
    UserPath | list[UserPath] | dict[Split, UserPath | list[UserPath]], WrapValidator(_checked)
]


class Match(NamedTuple):
    pattern: Pattern
    split: str
    wildcards: dict[str, str]


def matches(
    names: Iterable[str], places: Any, split_values: Mapping[str, str], key: str
) -> dict[str, Match]:
    """Return the files that any of the patterns matches. `key` is their place in the config."""
    patterns = [(split, Pattern(text)) for split, text in by_split(places)]
    patterns.sort(key=lambda each: -each[1].exactness)
    splits, found = {split: split for split in SPLITS} | dict(split_values), {}
    for name in names:
        for split, pattern in patterns:
            match = pattern.regex.fullmatch(name)
            if not match:
                continue
            wildcards = match.groupdict()
            written = wildcards.pop("split", None)
            if written is not None and written not in splits:
                raise UserError(
                    f"{key}: in {name}, '{written}' is no split. Say which it is, as in "
                    f"{line('split_values', {**split_values, written: 'train'})}, or leave it out with `ignore`."
                )
            found[name] = Match(pattern, split or splits.get(written or "", UNSPLIT), wildcards)
            break
    return found


def _keys(name: str, match: Match) -> dict[str, str]:
    """Return what pairs a file with another. Without `{name}`, its own name does."""
    keys = {"name": splitext(basename(name))[0], **match.wildcards, "split": match.split}
    return {key: folded(value) for key, value in keys.items() if value and key != "class"}


def photos_of(companions: Mapping[str, Match], photos: Mapping[str, Match]) -> dict[str, list[str]]:
    """Return the photos of each mask or annotation file: those that agree with it in every wildcard that both have."""
    kinds: dict[frozenset[str], dict[str, dict[str, str]]] = defaultdict(dict)
    for name, match in photos.items():
        keys = _keys(name, match)
        kinds[frozenset(keys)][name] = keys
    usable = frozenset().union(*kinds)

    @functools.cache
    def grouped(kind: frozenset[str], shared: tuple[str, ...]) -> dict[object, list[str]]:
        groups = defaultdict[object, list[str]](list)
        for name, keys in kinds[kind].items():
            groups[tuple(keys[key] for key in shared)].append(name)
        return groups

    def agreeing(keys: Mapping[str, str]) -> list[str]:
        shared = tuple(sorted(usable & keys.keys()))
        values = tuple(keys[key] for key in shared)
        fitting = sorted((kind for kind in kinds if kind.issuperset(shared)), key=len)
        return next(filter(None, (grouped(kind, shared).get(values) for kind in fitting)), [])

    paired = {}
    for name, match in companions.items():
        keys = _keys(name, match)
        paired[name] = agreeing(keys)
        # In a folder for each photo, the masks may have any names.
        if not paired[name] and "name" not in match.wildcards and match.wildcards.keys() & usable:
            alone = agreeing({key: value for key, value in keys.items() if key != "name"})
            paired[name] = alone if len(alone) == 1 else []
    return paired
