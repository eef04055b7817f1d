"""Finding the photo that each sheet is of: by its file's wildcards, by the name inside it, or by its frame."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from posixpath import dirname, normpath
from typing import NamedTuple

from trainmake.datasets import stand_ins
from trainmake.datasets.finding import Finder, as_path, nearest_to, shared_depth, uncontested
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet
from trainmake.datasets.lines import line
from trainmake.datasets.media import is_video, stem
from trainmake.datasets.names import natural_order
from trainmake.datasets.patterns import Match, photos_of
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents


class Located(NamedTuple):
    sheet: Sheet
    photo: str
    """The photo's file, which may be missing."""
    row: int | None = None
    """The frame, if that file is a video."""


class Locator:
    def __init__(
        self, photos: Mapping[str, Match], unlabelled: Collection[str], key: str, contents: Contents
    ) -> None:
        self._photos, self._key, self._contents = photos, key, contents
        self._unlabelled = unlabelled
        self._stills = {name: match for name, match in photos.items() if not is_video(name)}
        self._finder = functools.cache(self._finder_for)
        self.sequences: set[str] = set()
        """The videos and photos whose frames some file annotates, so that one without a sheet shows nothing."""

    def _finder_for(self, split: str) -> tuple[Finder, list[str]]:
        """Return a finder of the photos that a split's file may name, and the folders that those begin in."""
        own = {name: match for name, match in self._stills.items() if match.split == split}
        photos = own or self._stills
        patterns = dict.fromkeys(match.pattern for match in photos.values())
        others = () if split else [*self._unlabelled, *filter(is_video, self._photos)]
        return Finder({*photos, *others}), [pattern.folder for pattern in patterns]

    def by_own_names(self, sheets: Sequence[Sheet], files: Mapping[str, Match]) -> list[Located]:
        """Give each sheet to the photo that its file pairs with, or else to an unclaimed photo that it names."""
        paired = photos_of({sheet.file: files[sheet.file] for sheet in sheets}, self._stills)
        claimed = {photos[0] for photos in paired.values() if photos}
        owners: dict[str, Sheet] = {}
        renamed, orphans = [], []
        for sheet in sheets:
            found = paired[sheet.file]
            if not found and sheet.photo:
                named = self._finder(files[sheet.file].split)[0].candidates(sheet.photo)
                found = [name for name in nearest_to(sheet.file, named) if name not in claimed]
                renamed += [f"{sheet.file} is of {name}" for name in found]
            if len(found) > 1:
                raise UserError(
                    f"{self._key}: {sheet.file} could belong to any of {examples(found)}. Keep one of those photos, or leave the others out with `ignore`."
                )
            other = owners.setdefault(found[0], sheet) if found else None
            if other is None:
                # A file with no usable row, such as a list of classes, is not missed.
                orphans += [sheet.file] if sheet.boxes or not sheet.unusable else []
            elif other is not sheet:
                texts = dict.fromkeys(files[each.file].pattern.text for each in (other, sheet))
                choices = " or ".join(line("annotations", text) for text in texts)
                advice = f"Choose with {choices}." if len(texts) > 1 else "Keep one."
                raise UserError(
                    f"{self._key}: both {other.file} and {sheet.file} give the boxes of {found[0]}. {advice}"
                )
        if sheets and not owners:
            raise UserError(
                f"{self._key}: none of the {len(self._stills)} photos has an annotation file. No photo has the name of {examples(orphans)}."
            )
        self._contents.warn_of(
            renamed,
            "annotation files have no photo of their own name, and go by the name inside them",
        )
        self._contents.warn_of(orphans, "annotation files have no photo")
        return [Located(sheet, photo) for photo, sheet in owners.items()]

    def by_written_names(self, sheets: Sequence[Sheet], split: str) -> list[Located]:
        """Locate the sheets of one file that names their photos. A missing photo gets its likeliest path."""
        if not sheets:
            return []
        file, (finder, folders) = sheets[0].file, self._finder(split)
        folders = sorted(folders, key=lambda folder: -shared_depth(file, f"{folder}/"))
        homes, found = [*folders[:1], dirname(file), *folders[1:], ""], {}
        rows: dict[int, int | None] = {}
        for number, sheet in enumerate(sheets):
            candidates = finder.candidates(sheet.photo, homes) if sheet.photo else []
            original = None if candidates else stand_ins.original_of(sheet.photo)
            if original:
                candidates, rows[number] = finder.candidates(original[0], homes), original[1]
                sheet.is_upright = True
            candidates = nearest_to(file, candidates)
            if len(candidates) > 1:
                raise UserError(
                    f"{self._key}: in {file}, '{sheet.photo}' could be {examples(candidates)}. Say where its photos are under `photos`."
                )
            if candidates:
                found[number] = candidates[0]
        found = uncontested(found, {number: sheets[number].photo for number in found})
        return [
            Located(sheet, found[n], rows.get(n))
            if n in found
            else Located(sheet, normpath(f"{homes[0] or '.'}/{as_path(sheet.photo)}"))
            for n, sheet in enumerate(sheets)
        ]

    def by_frames(self, sheets: Sequence[Sheet], parsed: AnnotationFile) -> Iterator[Located]:
        """Locate the sheets of one file in the nearest video, or in the nearest folder of frames."""
        if not sheets:
            return
        file, first = sheets[0].file, parsed.first_frame
        frames = self._sequence_near(file)
        self.sequences.update(frames)
        numbered = {int(sheet.frame or 0): sheet for sheet in sheets}
        if min(numbered) < first:
            raise UserError(
                f"{file} has a frame {min(numbered)}, and its form counts from {first}."
            )
        if is_video(frames[0]):
            yield from (Located(sheet, frames[0], n - first) for n, sheet in numbered.items())
            return
        digits = (re.findall(r"\d+", stem(name)) for name in frames)
        names = {int(each[-1]): name for each, name in zip(digits, frames, strict=True) if each}
        # Files are numbered from 0 or from 1. Their own numbers count only if they are some of the frames.
        is_whole = (
            max(names, default=0) - min(names, default=0) < len(frames)
            and min(names, default=0) <= 1
        )
        if is_whole or len(names) < len(frames) or names.keys().isdisjoint(numbered):
            names = dict(enumerate(frames, first))
        yield from (Located(sheet, names[n]) for n, sheet in numbered.items() if n in names)
        self._contents.warn_of(
            sorted(numbered.keys() - names.keys()), f"frames in {file} have no photo"
        )

    @functools.cached_property
    def _below(self) -> Mapping[str, list[list[str]]]:
        """The sequences at any depth below each folder: a video, or the photos of one folder in their order."""
        sequences, below = defaultdict(list), defaultdict(list)
        for name in sorted(self._photos, key=natural_order):
            sequences[name if is_video(name) else f"{dirname(name)}/"].append(name)
        for frames in sequences.values():
            for folder in PurePosixPath(frames[0]).parents:
                below[str(folder)].append(frames)
        return below

    def _sequence_near(self, file: str) -> list[str]:
        path = PurePosixPath(file)
        found = next(filter(None, (self._below.get(str(each)) for each in path.parents)), [])
        own = {path.stem, *path.parent.parts}
        named = [each for each in found if own & {*PurePosixPath(each[0]).with_suffix("").parts}]
        found = named or found
        folders = [each for each in found if not is_video(each[0]) and len(each) > 1]
        found = folders or [each for each in found if is_video(each[0])] or found
        if len(found) != 1:
            shown = examples(each[0] for each in found) or "no photos"
            raise UserError(
                f"{self._key}: the frames in {file} could be those of {shown}. Put each sequence in a folder with its file, or leave the others out with `ignore`."
            )
        return found[0]
