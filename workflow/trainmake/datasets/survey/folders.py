"""The roles of folders that are no classes: splits by their names, and groups by their numbers."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from posixpath import dirname

from trainmake.datasets.survey import words
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.writing import Roles, parts_of
from trainmake.tables.index import UNSPLIT

_LEAST_GROUPS = 5


def by_split_names(
    survey: Survey, photos: Sequence[str], annotated: Collection[str]
) -> dict[str, Roles]:
    """Give each folder the split in its path. A stray folder beside the splits is left out, unless it is `annotated`."""
    folders = dict.fromkeys(map(dirname, photos))
    named = {folder: words.split_in_path(folder) for folder in folders}
    splits = {
        named[folder][0] for folder in set(map(dirname, annotated)) & folders.keys() or folders
    }
    if (
        survey.settings.splits is not None
        or not splits - {UNSPLIT}
        or not splits & {"train", UNSPLIT}
    ):
        return dict.fromkeys(folders, Roles())
    roles = {}
    for folder, (split, depth) in named.items():
        is_wanted = UNSPLIT in splits or any(map(words.UNLABELLED.fullmatch, parts_of(folder)))
        if depth is not None:
            roles[folder] = Roles(split, (depth,))
        elif is_wanted:
            roles[folder] = Roles()
    strays = [name for name in photos if dirname(name) not in roles]
    survey.leave_out(strays)
    survey.contents.warn_of(strays, "photos are in no split, and are ignored")
    return with_constant_folders(roles)


def with_constant_folders(roles: Mapping[str, Roles]) -> dict[str, Roles]:
    """Spell out the folders above a split's where they are always the same, which is easier to read."""
    names = defaultdict(set)
    for folder, each in roles.items():
        for depth, part in enumerate(parts_of(folder)[: max(each.fixed, default=0)]):
            names[each.split, each.fixed, depth].add(part)
    return {
        folder: each._replace(
            fixed=(
                *(
                    n
                    for n in range(max(each.fixed, default=0))
                    if len(names[each.split, each.fixed, n]) == 1
                ),
                *each.fixed,
            )
        )
        for folder, each in roles.items()
    }


def for_manifest(
    survey: Survey,
    photos: Sequence[str],
    listed: Collection[str],
    *,
    has_labels: bool,
    has_splits: bool,
) -> dict[str, Roles]:
    """Take from the folders what a manifest does not give. `listed` is a sample of its photos.

    Where it gives the splits, their folders still tell photos of one name apart.
    """
    folders, sample = dict.fromkeys(map(dirname, photos)), set(map(dirname, listed))
    splits = {words.split_in_path(folder)[0] for folder in sample}
    are_splits = (
        {"train"} < splits and UNSPLIT not in splits and "split" not in survey.settings.columns
    )

    def others(folder: str) -> list[tuple[int, str]]:
        return [(n, part) for n, part in enumerate(parts_of(folder)) if not words.split_named(part)]

    levels = zip(*([part for _, part in others(folder)] for folder in sample), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    roles = {}
    for folder in folders:
        split, depth = words.split_in_path(folder) if has_splits or are_splits else (UNSPLIT, None)
        varying = [] if has_labels else [n for n, _ in others(folder)[shared:] if n != depth]
        label = varying[-1 if survey.settings.label_folder == "last" else 0] if varying else None
        roles[folder] = Roles(split, () if depth is None else (depth,), label)
    return with_constant_folders(roles)


def with_groups(
    survey: Survey, roles: dict[str, Roles], photos: Sequence[str], *, is_located: bool
) -> dict[str, Roles]:
    """Make a group of each folder such as patient_7/. With boxes or masks, any numbered folders count."""
    if survey.settings.group_pattern:
        return roles
    counts, levels = Counter(map(dirname, photos)), defaultdict[int, dict[str, str]](dict)
    may_take_labels = is_located and "label" not in survey.wanted
    for folder, each in roles.items():
        for depth, part in enumerate(parts_of(folder)):
            is_free = depth not in each.fixed and (depth != each.label or may_take_labels)
            if is_free and (re.search(r"\d", part) if is_located else words.OWNER.fullmatch(part)):
                levels[depth][folder] = part
    for depth, names in sorted(levels.items()):
        distinct = set(names.values())
        are_alike = 2 * len({re.sub(r"\d+", "", name) for name in distinct}) <= len(distinct)
        spans_splits = len({(name, roles[folder].split) for folder, name in names.items()}) > len(
            distinct
        )
        has_several = sum(counts[folder] for folder in names) >= 1.5 * len(distinct)
        if len(distinct) >= _LEAST_GROUPS and are_alike and has_several and not spans_splits:
            survey.contents.notes.append(f"each folder such as {min(distinct)}/ stays in one split")
            return roles | {
                folder: roles[folder]._replace(
                    group=depth, label=None if roles[folder].label == depth else roles[folder].label
                )
                for folder in names
            }
    return roles
