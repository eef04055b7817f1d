"""Writing what a survey has found of each file as a few patterns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from posixpath import basename, dirname, splitext
from typing import Any, NamedTuple

from trainmake.datasets.names import folded, matcher
from trainmake.datasets.patterns import Match, escape
from trainmake.datasets.survey.pairing import Pair, common_ending
from trainmake.tables.index import SPLITS, UNSPLIT

_FEW = 4


class Roles(NamedTuple):
    """What the folders above some photos are. Each number is a folder's depth, from 0."""

    split: str = UNSPLIT
    fixed: tuple[int, ...] = ()
    """The folders that a pattern spells out, such as the split's."""
    label: int | None = None
    group: int | None = None


def parts_of(folder: str) -> list[str]:
    return folder.split("/") if folder else []


def as_places(patterns: Iterable[tuple[str, str]]) -> Any:
    """Return patterns, each given after its split, as the config has them. One that serves two splits serves all."""
    listed = sorted(set(patterns))
    texts = sorted({text for _, text in listed})
    if len(texts) < len(listed) or any(split == UNSPLIT for split, _ in listed):
        return texts[0] if len(texts) == 1 else texts
    owns = {split: [(UNSPLIT, text) for own, text in listed if own == split] for split in SPLITS}
    return {split: as_places(own) for split, own in owns.items() if own}


def photo_patterns(
    photos: Sequence[str], roles: Mapping[str, Roles], pairs: Collection[Pair], *, is_last: bool
) -> Any:
    """`roles` are by folder. With `pairs`, each folder that varies gets a wildcard. `is_last` allows any depth above the label."""
    has_splits = any(each.split for each in roles.values())
    splits = {
        folder: each.split or ("train" if has_splits else UNSPLIT) for folder, each in roles.items()
    }
    if not pairs:
        has_labels = any(each.label is not None for each in roles.values())
        return as_places(
            (splits[folder], _loose_pattern(folder, each, has_labels=has_labels, is_last=is_last))
            for folder, each in roles.items()
        )
    folders, stems = _paired_folders(roles), _photo_stems(photos, pairs)
    return as_places(
        (splits[dirname(name)], folders[dirname(name)] + stems[name]) for name in photos
    )


def _stated_parts(folder: str, roles: Roles) -> list[str | None]:
    """Return each folder's part of a pattern, or None if it has no role."""
    wildcards = {roles.group: "{group}", roles.label: "{label}"}
    parts = enumerate(parts_of(folder))
    return [wildcards.get(n) or (escape(part) if n in roles.fixed else None) for n, part in parts]


def _loose_pattern(folder: str, roles: Roles, *, has_labels: bool, is_last: bool) -> str:
    text = "".join(f"{part or '*'}/" for part in _stated_parts(folder, roles))
    if is_last and roles.label is not None and roles.group is None:
        return re.sub(r"(\*/)*\{label\}/", "**/{label}/", text, count=1) + "*"
    if has_labels and roles.label is None and not text.endswith("*/"):
        return f"{text}*"  # loose files, beside the folders of classes
    return re.sub(r"(?<![^/])(\*/)*$", "**", text, count=1)


def _paired_folders(roles: Mapping[str, Roles]) -> dict[str, str]:
    """Return each folder's pattern, in which a folder without a role is spelt out unless it varies."""
    alike = defaultdict(list)
    for folder, each in roles.items():
        alike[each.split, *_stated_parts(folder, each)].append(folder)
    patterns: dict[str, str] = {}
    for (_, *stated), folders in alike.items():
        text, count = "", 0
        for part, names in zip(stated, zip(*map(parts_of, folders), strict=True), strict=True):
            if part is None and len(set(names)) > 1:
                count += 1
                part = f"{{folder{count if count > 1 else ''}}}{escape(common_ending(names))}"
            text += f"{part or escape(names[0])}/"
        patterns |= dict.fromkeys(folders, text)
    return patterns


def _photo_stems(photos: Sequence[str], pairs: Iterable[Pair]) -> dict[str, str]:
    """Return the pattern of each photo's own name. One without a pair is cut like the others that it resembles."""
    own = {photo: affixes for pair in pairs for photo, affixes in pair.photos.items()}
    usual = sorted(set(own.values()), key=lambda affixes: (-len("".join(affixes)), affixes))
    patterns = {}
    for name in photos:
        stem, extension = splitext(basename(name))
        fitting = (a for a in usual if re.fullmatch(".+".join(map(re.escape, a)), stem))
        before, after = own.get(name) or next(fitting, ("", ""))
        patterns[name] = f"{escape(before)}{{name}}{escape(after)}{'.*' * bool(extension)}"
    return patterns


def companion_patterns(
    pairs: Mapping[str, Pair], photos: Mapping[str, Match]
) -> list[tuple[str, str]]:
    """Return the patterns of masks or annotation files, each after its split, with their photos' wildcards."""
    found = set()
    for name, pair in pairs.items():
        for match in (photos[photo] for photo in pair.photos if photo in photos):
            wildcards = [(k, folded(v)) for k, v in match.wildcards.items() if k != "name"]
            folders = tuple(_with_wildcard(part, wildcards) for part in parts_of(dirname(name)))
            found.add((match.split, folders, pair.pattern))
    # A folder that varies, and that the photos lack, only sorts the files.
    names = defaultdict(set)
    for _, folders, _ in found:
        for depth, part in enumerate(folders):
            names[len(folders), depth].add(part)
    return [
        (
            split,
            "".join(
                f"{'*' if len(names[len(folders), n]) > 2 * _FEW and '{' not in part else part}/"
                for n, part in enumerate(folders)
            )
            + own,
        )
        for split, folders, own in found
    ]


def _with_wildcard(part: str, wildcards: list[tuple[str, str]]) -> str:
    """Put the first wildcard whose value is this folder's name, or its start, in its place, and use it up."""
    for is_whole in (True, False):
        for key, value in wildcards:
            rest = part[len(value) :]
            if folded(part[: len(value)]) == value and (
                not rest if is_whole else not rest[:1].isalnum()
            ):
                wildcards.remove((key, value))
                return f"{{{key}}}{escape(rest)}"
    return escape(part)


def covering(names: Collection[str], others: Collection[str]) -> list[str]:
    """Return a short value of `ignore` that leaves out those files, and none of the others."""
    needed = {
        str(folder)
        for path in set(map(dirname, others))
        for folder in PurePosixPath(path, "_").parents
    }
    entries, loose = set(), []
    for name in names:
        free = [str(folder) for folder in PurePosixPath(name).parents if str(folder) not in needed]
        entries.update(free[-1:])
        loose += [] if free else [name]
    for group, globs in ((entries, lambda path: f"*/{basename(path)}"), (loose, _by_ending)):
        wider = set(map(globs, group))
        is_safe = len(group) > _FEW and not any(map(matcher(sorted(wider)), others))
        entries = (entries - set(group)) | (wider if is_safe else set(group))
    return sorted(entries)


def _by_ending(name: str) -> str:
    stem, extension = splitext(basename(name))
    return f"*{common_ending([stem])}{extension}"
