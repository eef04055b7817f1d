"""Giving a dataset's photos the mask files that its patterns pair them with."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trainmake import console
from trainmake.compute.pool import ordered_map
from trainmake.datasets import media
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.masks import content, objects
from trainmake.datasets.masks.content import MaskContent
from trainmake.datasets.masks.legend import Legend
from trainmake.datasets.masks.naming import Naming, Unclear
from trainmake.datasets.orientation import Orientations, Way
from trainmake.datasets.patterns import Match, photos_of
from trainmake.decoders import imagefile, maskfile
from trainmake.decoders.picture import Undecodable, has_shape
from trainmake.errors import examples
from trainmake.tables.boxes import Standing
from trainmake.tables.index import Contents, Item, file_of
from trainmake.tables.masks import BACKGROUND, IGNORED

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos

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
    turn: int
    """The photo's EXIF orientation."""
    content: MaskContent
    objects: objects.Objects | None

    def ways(self) -> list[Way]:
        """Return the ways in which the mask has its photo's shape."""
        size = self.content.size
        sides: dict[Way, tuple[int, int]] = {"upright": size}
        if self.turn > 1:
            sides["stored"] = size[::-1] if imagefile.is_sideways(self.turn) else size
        return [way for way in sides if has_shape(sides[way], self.item["size"])]


class MaskReader:
    def __init__(self, files: DatasetFiles, reading: "Photos", contents: Contents) -> None:
        self._contents, self._files, self._reading = contents, files, reading
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._bare: list[Item] = []

    def read(self, masks: Mapping[str, Match], photos: Mapping[str, Match]) -> None:
        """Give each item its `size`, and its `mask` if it has one. Mask files win over outlines."""
        contents = self._contents
        classes = {
            name: m.wildcards["class"] for name, m in masks.items() if "class" in m.wildcards
        }
        are_shapes = bool(classes) or self._reading.mask_values == "objects"
        try:
            naming = self._naming()
            pairs = self._placed(self._opened(self._paired(masks, photos), naming, are_shapes))
            if are_shapes:
                names, tables = _as_shapes(pairs, classes, naming)
            else:
                names, tables = self._by_legend(pairs, naming)
            self._give(pairs, names, tables)
        except Unclear as fault:
            contents.mask_doubt = str(fault)
        for key, problem in _REMARKS.items():
            contents.warn_of(self._remarks[key], problem)

    def _naming(self) -> Naming:
        files = self._files
        maps = [inside(files.root, name) for name in self._reading.label_maps or ()]
        for name in (name for name in maps if name not in files.present):
            raise Unclear(f"`label_maps` names {files.root / name}, which is not there.")
        self._contents.notes += [f"{name} names the masks' classes" for name in maps[:1]]
        return Naming.of(self._reading, {name: files.read(name) for name in maps})

    def _paired(
        self, masks: Mapping[str, Match], photos: Mapping[str, Match]
    ) -> dict[str, list[str]]:
        """Return each photo's masks. Several are parts of one only if the same pattern matches them."""
        paired: dict[str, list[str]] = defaultdict(list)
        for mask, found in photos_of(masks, photos).items():
            if len(found) > 1:
                raise Unclear(
                    f"{mask} could be the mask of any of {examples(found)}. Give `photos` and `masks` a wildcard that "
                    "tells those apart, or leave the others out with `ignore`."
                )
            if not found:
                self._remarks["orphan"].append(mask)
                continue
            paired[found[0]].append(mask)
            first = paired[found[0]][0]
            if masks[first].pattern is not masks[mask].pattern:
                raise Unclear(
                    f"both {first} and {mask} could be the mask of {found[0]}. Keep one pattern under `masks`, or write one that matches both."
                )
        if not paired:
            self._remarks["orphan"] = []
            raise Unclear(
                f"no mask has a photo's name. The masks are {examples(masks)}, and the photos {examples(photos)}. "
                "Mark what they share as `{name}` under both `photos` and `masks`."
            )
        return paired

    def _opened(
        self, masks: Mapping[str, list[str]], naming: Naming, are_shapes: bool
    ) -> list[_Pair]:
        files, wanted = self._files, []
        for item in (each for each in self._contents.items if each["sha256"] and "row" not in each):
            # The caches will report a file that is no picture as skipped.
            with contextlib.suppress(Undecodable):
                width, height, turn = media.header(item, files)
                item["size"] = [height, width] if imagefile.is_sideways(turn) else [width, height]
                own = [name for name in masks.get(file_of(item), ()) if name in files.present]
                wanted += [(item, name, turn) for name in own]
                self._bare += [] if own else [item]

        def look(each: tuple[Item, str, int]) -> _Pair | str:
            item, name, _ = each
            try:
                raw = maskfile.read(files.read(name), self._reading.max_pixels)
            except Undecodable as fault:
                return f"{name} ({fault})"
            is_alone = len(masks[file_of(item)]) == 1
            found = objects.of(raw, naming.ignored, is_alone=is_alone) if are_shapes else None
            return _Pair(
                *each, content.of(raw, exact=are_shapes or self._reading.exact_masks), found
            )

        pairs = []
        files.hash(name for _, name, _ in wanted)
        with console.Progress("reading masks", len(wanted), "masks") as progress:
            for found in ordered_map(look, wanted, files.threads):
                progress.advance()
                if isinstance(found, str):
                    self._remarks["unreadable"].append(found)
                else:
                    pairs.append(found)
        return pairs

    def _placed(self, pairs: list[_Pair]) -> list[_Pair]:
        """Return the masks that fit their photos, each with the turn that it needs."""
        fits, placed = (pair.ways() for pair in pairs if pair.turn > 1), []
        orientations = Orientations(self._contents, self._reading.drawn_on, fits)
        for pair in pairs:
            ways = pair.ways()
            if not ways:
                sizes = ("{}x{}".format(*size) for size in (pair.content.size, pair.item["size"]))
                self._remarks["other shape"].append("{} ({}, and not {})".format(pair.file, *sizes))
                continue
            is_stored = orientations.choose(pair.item, ways) == "stored"
            placed.append(pair if is_stored else pair._replace(turn=1))
            if sorted(pair.content.size) != sorted(pair.item["size"]):
                self._remarks["resized"].append(pair.file)
        orientations.warn("masks")
        if not placed:
            unusable = self._remarks["unreadable"] + self._remarks["other shape"]
            raise Unclear(f"none of its masks can be used: {examples(unusable)}.")
        return placed

    def _by_legend(self, pairs: list[_Pair], naming: Naming) -> tuple[list[str], list[Any]]:
        """Return the classes, and for each mask the class of each of its values."""
        if not self._reading.mask_values:
            _refuse_what_is_no_target(pairs)
        legend = Legend({pair.file: pair.content for pair in pairs}, naming)
        self._contents.notes += legend.notes
        self._contents.warnings += legend.warnings
        return legend.names, [legend.table(pair.file) for pair in pairs]

    def _give(self, pairs: list[_Pair], names: list[str], tables: list[Any]) -> None:
        contents = self._contents
        for item in contents.items:
            item.pop("mask", None)
        gives_boxes = self._reading.mask_values == "objects" and not self._reading.annotations
        for _, group in itertools.groupby(
            zip(pairs, tables, strict=True), lambda each: id(each[0].item)
        ):
            own = list(group)
            item, parts = own[0][0].item, [self._part(*each) for each in own]
            item["mask"] = parts[0] if len(parts) == 1 else {"parts": parts}
            if gives_boxes:
                item["boxes"] = [row for each in own for row in _boxes(*each)]
        if self._reading.unannotated == "empty":
            for item in self._bare:
                item["mask"] = {"shapes": []}
                item.update({"boxes": []} if gives_boxes else {})
        elif self._reading.unannotated == "auto" and not contents.learns_only_good:
            self._remarks["bare"] = list(map(file_of, self._bare))
        contents.layout["mask_classes"] = names
        if gives_boxes:
            contents.layout |= {"has_boxes": True, "box_classes": names[1:]}
        count = len({id(pair.item) for pair in pairs})
        contents.notes.append(
            f"{count} photos have masks, such as {pairs[0].file} for {file_of(pairs[0].item)}"
        )

    def _part(self, pair: _Pair, table: Any) -> dict[str, Any]:
        part = {"file": pair.file, "sha256": self._files.hashed[pair.file], "values": table}
        return part | ({"turn": pair.turn} if pair.turn > 1 else {})


def _refuse_what_is_no_target(pairs: Sequence[_Pair]) -> None:
    if content.is_field_of_view([pair.content for pair in pairs]):
        raise Unclear(
            f"its masks, such as {pairs[0].file}, are nearly the same on every photo, so they seem to be the camera's "
            "field of view. Name the real ones under `masks`, or set `mask_values: classes` if these are meant."
        )
    for first, second in itertools.pairwise(pairs):
        ours, theirs = first.content.covered, second.content.covered
        if first.item is second.item and 2 * np.sum(ours & theirs) > np.sum(ours | theirs) > 4:
            raise Unclear(
                f"both {first.file} and {second.file} could be the mask of {file_of(first.item)}, since they show the "
                "same. Name one kind under `masks`, or set `mask_values: classes` to join them."
            )


def _as_shapes(
    pairs: Sequence[_Pair], classes: Mapping[str, str], naming: Naming
) -> tuple[list[str], list[Any]]:
    """Like `_by_legend`, where all that a file shows is of one class: that of its path, or the only one."""
    named = [name for value, name in naming.names.items() if value % maskfile.COLOUR]
    own = [classes.get(pair.file) or next(iter(named), "object") for pair in pairs]
    names = [BACKGROUND, *sorted(set(own))]
    if len(names) > IGNORED:
        raise Unclear(
            f"`{{class}}` gives {len(names) - 1} classes, and a mask can hold {IGNORED - 1}."
        )
    tables = [
        [[value, names.index(name) if role == 1 else role] for value, role in pair.objects.table]
        for pair, name in zip(pairs, own, strict=True)
        if pair.objects
    ]
    return names, tables


def _boxes(pair: _Pair, table: Any) -> list[list[float]]:
    assert pair.objects is not None
    number = max((number for _, number in table if number != IGNORED), default=0) - 1
    corners = imagefile.upright_corners(pair.objects.boxes, pair.turn) * np.tile(
        pair.item["size"], 2
    )
    return [[number, *each, int(Standing.ORDINARY)] for each in corners.round(2).tolist()]
