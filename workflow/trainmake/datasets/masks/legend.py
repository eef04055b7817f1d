"""Deciding, from all of a dataset's mask files, which class each of their values stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from trainmake.datasets.masks.settings import MaskFiles
from trainmake.datasets.masks.survey import NOISE, Edges, Survey
from trainmake.decoders.maskfile import COLOUR, channels, colours, nearest, spelt
from trainmake.errors import examples
from trainmake.tables.masks import BACKGROUND, IGNORED

_BLACK = COLOUR
_WHITE, _DEEP_WHITE = 255, 65535
_EXPORT_AGAIN = "Export the masks again as PNG, and resize them only by nearest neighbour."


class Unclear(Exception):
    """The masks' classes cannot be told."""


def parsed(value: str) -> int:
    return COLOUR + int(value[1:], 16) if value.startswith("#") else int(value)


def label_map(text: str) -> list[tuple[str, int | None]]:
    """Return the name and any colour of each id. CVAT writes `name:r,g,b::`, and LabelMe only names."""
    lines = [line for each in text.splitlines() if (line := each.strip()) and line[0] != "#"]
    found = (
        re.match(r"(.*?)(?::\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})\s*(?::.*)?|:*)$", n)
        for n in lines
    )
    return [
        (each[1].strip(), int(colours(np.array(each.groups()[1:], int))) if each[2] else None)
        for each in found
        if each
    ]


def _voc_ids() -> dict[int, int]:
    """Return the id of each colour in VOC's palette, which LabelMe and most other tools share."""
    ids, channel = np.arange(256)[:, None], np.arange(3)
    rgb = np.sum([(ids >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)], 0)
    return {colour: id_ for id_, colour in enumerate(colours(rgb).tolist())}


def _is_grey(value: int) -> bool:
    return not np.ptp(channels(value))


class Legend:
    def __init__(
        self,
        surveys: Mapping[str, Survey],
        settings: MaskFiles,
        listed: list[tuple[str, int | None]],
    ) -> None:
        """`surveys` are by their files' names, and `listed` is the dataset's label map."""
        self._surveys, self.notes, self.warnings = surveys, list[str](), list[str]()
        named = {parsed(key): name for key, name in settings.mask_classes.items()}
        named = named or {id_: name for id_, (name, _) in enumerate(listed)}
        ignored = list(map(parsed, settings.mask_ignore or ()))
        self._ids = {colour: id_ for id_, (_, colour) in enumerate(listed) if colour}
        """The id that a colour stands for."""
        given = [*named, *ignored, *self._ids]
        self._shown = self._read_palettes(given)
        """What each value of each sharp file shows: itself, or its colour in the palette."""
        sharp = {value for shown in self._shown.values() for value in shown.values()}
        self._levels = self._read_blurred([*given, *sorted(sharp)])
        """The values that a blurred file's pixels are taken to."""
        used = sharp | set(self._levels)
        self._link(used, set(given))
        self._number(
            set(map(self._meaning, used)),
            {self._meaning(value): name for value, name in named.items()},
            set(map(self._meaning, ignored)),
            ignores_white=settings.mask_ignore != [],
        )

    def table(self, file: str) -> list[list[int]]:
        """Return the class of each of a file's values."""
        shown = self._shown.get(file) or {level: level for level in self._levels}
        return [[value, self._numbers[self._meaning(seen)]] for value, seen in shown.items()]

    def _meaning(self, value: int) -> int:
        value = self._ids.get(value, value)
        return _WHITE if value == _DEEP_WHITE else value

    def _having(self, value: int) -> str:
        files = (n for n, seen in self._shown.items() if value in map(self._meaning, seen.values()))
        return next(files, None) or next(n for n in self._surveys if n not in self._shown)

    def _read_palettes(self, given: Iterable[int]) -> dict[str, dict[int, int]]:
        """Take palettes' indices as ids, unless their colours are named, or an optimiser has reordered them."""
        having = [each for each in self._surveys.values() if each.palette]
        pairs = {pair for each in having for pair in each.palette.items()}
        ids, shades = (Counter(pair[side] for pair in pairs) for side in (0, 1))
        is_trimmed = not any(each.has_spare_colours for each in having)
        is_shared = any(len({*each.palette.values()}) < len(each.palette) for each in having)
        is_reordered = len(pairs) > len(ids) and (is_trimmed or len(pairs) > len(shades))
        is_named = any(value > _BLACK and value in shades for value in given)
        by_colour = not is_shared and (is_reordered or is_named)
        if not by_colour:
            self._ids = {shade: id_ for id_, shade in pairs if shades[shade] == 1} | self._ids
        return {
            name: {v: each.palette.get(v, v) if by_colour else v for v in each.counts}
            for name, each in self._surveys.items()
            if not each.is_blurred
        }

    def _read_blurred(self, known: list[int]) -> list[int]:
        blurred = {name: each for name, each in self._surveys.items() if each.is_blurred}
        if sum((each.edges for each in self._surveys.values()), Edges()).are_ramps:
            worst = max(self._surveys, key=lambda name: self._surveys[name].edges.steps)
            raise Unclear(
                f"its masks, such as {worst}, seem to have been resized smoothly, which puts false ids along their edges. "
                f"{_EXPORT_AGAIN} If those thin bands are a class, set `exact_masks: true`."
            )
        if not blurred:
            return []
        if mixed := [
            n for n, each in blurred.items() if each.has_close_levels or 0 < each.brightest < NOISE
        ]:
            raise Unclear(
                f"{len(mixed)} masks have small ids, and were saved as JPEG or resized smoothly, so their classes "
                f"cannot be recovered: {examples(mixed)}. {_EXPORT_AGAIN} If their thin bands are classes, set `exact_masks: true`."
            )
        counts = sum((Counter(each.counts) for each in blurred.values()), Counter[int]())
        brightest = max(each.brightest for each in blurred.values())
        white = _DEEP_WHITE if brightest > _WHITE else _WHITE
        is_two_valued = 2 * brightest > white and bool(
            (nearest([0, *counts], [0, white])[1] < NOISE).all()
        )
        outcome = "are cut at the middle" if is_two_valued else "go to the nearest class's"
        self.warnings.append(
            f"{len(blurred)} masks were saved as JPEG or resized smoothly, so their values {outcome}: {examples(blurred)}"
        )
        if is_two_valued:
            return [0, white]
        # A sharp file's small ids are no levels that a blurred one could show.
        levels = [value for value in dict.fromkeys([*known, *self._ids]) if not 0 < value < NOISE]
        used = []
        for level, _ in counts.most_common():
            places, distances = nearest([level], [*levels, 0])
            used.append([*levels, 0][places[0]] if distances[0] < NOISE else level)
            levels.append(used[-1])
        return sorted(set(used)) or [0]

    def _link(self, used: set[int], given: set[int]) -> None:
        """Give ids to the colours that have none, where the dataset has ids too."""
        loose = {value for value in used if value >= COLOUR} - self._ids.keys()
        if all(map(_is_grey, used)):
            greys = (value for value in used | given if value >= COLOUR and _is_grey(value))
            self._ids = {value: value & 255 for value in greys} | self._ids
            return
        self._ids.setdefault(_BLACK, 0)
        loose -= {_BLACK}
        has_ids = any(0 < self._meaning(value) < COLOUR for value in used | given)
        if loose - given and has_ids and not any(value > _BLACK for value in given):
            if loose <= (voc := _voc_ids()).keys():
                self._ids = voc | self._ids
            elif not any(value > _BLACK for value in self._ids):
                odd = min(loose - voc.keys())
                raise Unclear(
                    f"{self._having(odd)} has the colour {spelt(odd)}, while other masks or `mask_classes` have ids, and nothing "
                    f'says which colour is which. Name the colours too, as in `mask_classes: {{"{spelt(odd)}": road, 1: road}}`.'
                )

    def _number(
        self, used: set[int], named: dict[int, str], ignored: set[int], *, ignores_white: bool
    ) -> None:
        """Set `names`, and the class's number for each meaning."""
        alias, others = {}, used - ignored - {0, _WHITE}
        if _WHITE in used - ignored - named.keys():
            things = named.keys() - ignored - {0}
            if not others and len(things) == 1:
                alias[_WHITE] = min(things)
            elif not others and not named:
                named = {0: BACKGROUND, _WHITE: "object"}
                self.notes.append("the masks have only 0 and 255, which are two classes")
            elif ignores_white and (named or min(others) < NOISE):
                ignored = ignored | {_WHITE}
                self.notes.append("255 in the masks marks pixels to ignore")
                self._doubt_white(others)
        unnamed = sorted(used - ignored - named.keys() - alias.keys())
        if named and (unknown := [value for value in unnamed if value]):
            raise Unclear(
                f"{self._having(unknown[0])} has {spelt(unknown[0])}, which is no class. The masks' values without a name are "
                f"{examples(map(spelt, unknown), 8)}. Add them to `mask_classes` or the label map, or to `mask_ignore`."
            )
        names = {value: spelt(value) if value else BACKGROUND for value in unnamed} | named
        names = {value: name for value, name in names.items() if value not in ignored}
        order = sorted(names, key=lambda value: value if value < COLOUR else COLOUR)
        self.names = list(dict.fromkeys(names[value] for value in order))
        if len(self.names) > IGNORED:
            raise Unclear(
                f"its masks have {len(self.names)} different values, and a segmenter takes up to {IGNORED} classes. "
                "If they number the objects, export masks of classes."
            )
        self._numbers = {value: self.names.index(name) for value, name in names.items()}
        self._numbers |= {value: self._numbers[other] for value, other in alias.items()}
        self._numbers |= dict.fromkeys(ignored, IGNORED)

    def _doubt_white(self, others: set[int]) -> None:
        files = [set(map(self._meaning, each.values())) for each in self._shown.values()]
        if len(others) == 1 and not any(_WHITE in each and others <= each for each in files):
            self.warnings.append(
                f"no mask has both {spelt(other := min(others))} and 255, so they may be one class. If so, set "
                f"`mask_classes: {{0: {BACKGROUND}, {spelt(other)}: object, 255: object}}`"
            )
