"""Giving the photos of a folder their mask files."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from trainmake import console
from trainmake.compute.pool import ordered_map
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.masks import survey
from trainmake.datasets.masks.legend import Legend
from trainmake.datasets.masks.naming import Naming, Unclear
from trainmake.datasets.masks.pairing import photos_of
from trainmake.datasets.masks.settings import LABEL_MAPS, MaskFiles
from trainmake.datasets.masks.survey import MaskSurvey
from trainmake.datasets.orientation import Orientations, Way
from trainmake.decoders import imagefile, maskfile
from trainmake.decoders.picture import Undecodable, has_shape
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of

_REMARKS = {
    "orphan": "masks have no photo",
    "bare": "photos have no mask, so they count as unlabelled",
    "unreadable": "masks cannot be read, so their photos count as unlabelled",
    "other shape": "masks have another shape than their photos, which count as unlabelled",
    "resized": "masks have their photo's shape at another size, and are resized by nearest neighbour",
}


class _Pair(NamedTuple):
    item: Item
    file: str
    survey: MaskSurvey
    turn: int
    """The photo's EXIF orientation."""

    def ways(self) -> list[Way]:
        """Return the ways in which the mask has its photo's shape."""
        size = self.survey.size
        sides: dict[Way, tuple[int, int]] = {"upright": size}
        if self.turn > 1:
            sides["stored"] = size[::-1] if imagefile.is_sideways(self.turn) else size
        return [way for way in sides if has_shape(sides[way], self.item["size"])]


class MaskReader:
    def __init__(
        self, contents: Contents, files: DatasetFiles, settings: MaskFiles, max_pixels: int
    ) -> None:
        self._contents, self._files, self._settings = contents, files, settings
        self._max_pixels = max_pixels
        self._remarks: dict[str, list[str]] = defaultdict(list)

    def read(self, photos: Sequence[str], masks: Sequence[str]) -> None:
        """Give each item its `size`, and its `mask` if it has one. `photos` has those of no item too."""
        contents = self._contents
        try:
            self._give(self._placed(self._surveyed(self._paired(photos, masks))))
        except Unclear as fault:
            contents.mask_doubt = str(fault)
        for key in (key for key in _REMARKS if self._remarks[key]):
            names = self._remarks[key]
            contents.warnings.append(f"{len(names)} {_REMARKS[key]}: {examples(names)}")

    def _paired(self, photos: Sequence[str], masks: Sequence[str]) -> dict[str, str]:
        """Return each photo's mask."""
        found = photos_of(masks, photos)
        if not found:
            raise Unclear(
                f"no mask has a photo's name. The masks are {examples(masks)}, and the photos {examples(photos)}. "
                "If each photo has several kinds of mask, leave all but one out with `ignore`."
            )
        paired: dict[str, str] = {}
        for mask, (photo, *others) in found.items():
            if others:
                raise Unclear(
                    f"{mask} could be the mask of any of {examples(found[mask])}. Keep one of those photos, or rename the others."
                )
            if paired.setdefault(photo, mask) != mask:
                raise Unclear(
                    f"both {paired[photo]} and {mask} could be the mask of {photo}. Join them in one file, or leave one kind out with `ignore`."
                )
        self._remarks["orphan"] = sorted(set(masks).difference(paired.values()))
        return paired

    def _surveyed(self, masks: dict[str, str]) -> list[_Pair]:
        files, wanted = self._files, []
        for item in (each for each in self._contents.items if each["sha256"] and "row" not in each):
            # The caches will report a file that is no picture as skipped.
            with contextlib.suppress(Undecodable), files.opened(file_of(item)) as path:
                width, height, turn = imagefile.header(path)
                item["size"] = [height, width] if imagefile.is_sideways(turn) else [width, height]
                name = masks.get(file_of(item))
                if name and name in files.present:
                    wanted.append((item, name, turn))
                else:
                    self._remarks["bare"].append(file_of(item))

        def look(name: str) -> MaskSurvey | Undecodable:
            try:
                raw = maskfile.read(files.read(name), self._max_pixels)
            except Undecodable as fault:
                return fault
            return survey.of(raw, exact=self._settings.exact_masks)

        pairs, names = [], [name for _, name, _ in wanted]
        files.hash(names)
        with console.Progress("reading masks", len(names), "masks") as progress:
            surveys = ordered_map(look, names, files.threads)
            for (item, name, turn), found in zip(wanted, surveys, strict=True):
                progress.advance()
                if isinstance(found, MaskSurvey):
                    pairs.append(_Pair(item, name, found, turn))
                else:
                    self._remarks["unreadable"].append(f"{name} ({found})")
        return pairs

    def _placed(self, pairs: list[_Pair]) -> list[_Pair]:
        """Return the masks that fit their photos, each with the turn that it needs."""
        fits, placed = (pair.ways() for pair in pairs if pair.turn > 1), []
        orientations = Orientations(self._contents, self._settings.drawn_on, fits)
        for pair in pairs:
            ways = pair.ways()
            if not ways:
                sizes = ("{}x{}".format(*size) for size in (pair.survey.size, pair.item["size"]))
                self._remarks["other shape"].append("{} ({}, and not {})".format(pair.file, *sizes))
                continue
            is_stored = orientations.choose(pair.item, ways) == "stored"
            placed.append(pair if is_stored else pair._replace(turn=1))
            if sorted(pair.survey.size) != sorted(pair.item["size"]):
                self._remarks["resized"].append(pair.file)
        orientations.warn("masks")
        if not placed:
            unusable = self._remarks["unreadable"] + self._remarks["other shape"]
            raise Unclear(f"none of its masks can be used: {examples(unusable)}.")
        return placed

    def _label_maps(self, pairs: list[_Pair]) -> dict[str, bytes]:
        """Read the label maps in the usual places, and in any folder above a mask."""
        files, folders = self._files, (PurePosixPath(pair.file).parents for pair in pairs)
        above = sorted(set().union(*folders))
        names = self._settings.label_maps(files.root)
        names += [str(folder / name) for folder in above for name in LABEL_MAPS]
        return {name: files.read(name) for name in dict.fromkeys(names) if name in files.present}

    def _give(self, pairs: list[_Pair]) -> None:
        contents, files = self._contents, self._files
        maps = self._label_maps(pairs)
        for ignored in contents.ignored.values():
            ignored[:] = (name for name in ignored if name not in maps)
        contents.ignored = {reason: names for reason, names in contents.ignored.items() if names}
        naming = Naming.of(self._settings, maps)
        key = Legend({pair.file: pair.survey for pair in pairs}, naming)
        for item, name, _, turn in pairs:
            item["mask"] = {"file": name, "sha256": files.hashed[name], "values": key.table(name)}
            if turn > 1:
                item["mask"]["turn"] = turn
        contents.layout["mask_classes"] = key.names
        contents.notes += [
            f"{len(pairs)} photos have masks, such as {pairs[0].file} for {pairs[0].item['id']}",
            *key.notes,
        ]
        contents.notes += [f"{name} names the masks' classes" for name in list(maps)[:1]]
        contents.warnings += key.warnings
