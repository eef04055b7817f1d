"""Deciding, from all of a dataset's mask files, which class each of their values stands for.

A file's value **shows** itself, its palette's colour or, if the file is blurred, the nearest level.
What is shown **means** an id wherever anything links the two, and a meaning has a class.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from trainmake.datasets.masks.content import NOISE, Edges, MaskContent
from trainmake.datasets.masks.naming import Naming, Unclear
from trainmake.decoders.maskfile import COLOUR, channels, colours, format_value, is_colour, nearest
from trainmake.errors import examples
from trainmake.tables.masks import BACKGROUND, IGNORED

_BLACK = COLOUR
_WHITE, _DEEP_WHITE = 255, 65535
_VOC_VOID = COLOUR + 0xE0E0C0
_STRAY_PIXELS, _STRAY_FILES = 10, 0.1
"""A value is a slip of the brush if no mask has that many pixels of it, and at most that share of the masks has any."""
_EXPORT_AGAIN = "Export the masks again as PNG, and resize them only by nearest neighbour."


def _voc_ids() -> dict[int, int]:
    """Return the id of each colour in VOC's palette, which LabelMe and most other tools share."""
    ids, channel = np.arange(256)[:, None], np.arange(3)
    rgb = np.sum([(ids >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)], 0)
    return {colour: id_ for id_, colour in enumerate(colours(rgb).tolist())}


def _is_grey(value: int) -> bool:
    return not np.ptp(channels(value))


def _is_bright_colour(value: int) -> bool:
    return is_colour(value) and value != _BLACK


def _palette_ids(contents: Iterable[MaskContent], given: list[int]) -> dict[int, int] | None:
    """Return the id of each colour in the palettes, or None if their colours count and not their indices.

    Those count if they are named, or if an optimiser has reordered them.
    """
    having = [each for each in contents if each.palette]
    pairs = {pair for each in having for pair in each.palette.items()}
    ids, shades = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    is_trimmed = not any(each.has_spare_colours for each in having)
    is_reordered = len(pairs) > len(ids) and (is_trimmed or len(pairs) > len(shades))
    is_reordered |= is_trimmed and any(id_ for id_, shade in pairs if shade == _BLACK)
    is_named = any(_is_bright_colour(value) and value in shades for value in given)
    are_distinct = all(len({*each.palette.values()}) == len(each.palette) for each in having)
    if are_distinct and (is_reordered or is_named):
        return None
    return {shade: id_ for id_, shade in pairs if shades[shade] == 1}


def _refuse_blurred_ids(contents: Mapping[str, MaskContent], given: list[int]) -> None:
    advice = f"{_EXPORT_AGAIN} If their thin bands are classes, set `exact_masks: true`."
    edges = sum((each.edges for each in contents.values()), Edges())
    if edges.are_ramps and not any(map(_is_bright_colour, given)):
        worst = max(contents, key=lambda name: contents[name].edges.steps)
        raise Unclear(
            f"its masks, such as {worst}, seem to have been resized smoothly, which puts false ids along their edges. {advice}"
        )
    blurred = ((name, each) for name, each in contents.items() if each.is_blurred)
    mixed = [n for n, each in blurred if each.has_close_levels or 0 < each.brightest < NOISE]
    if mixed:
        raise Unclear(
            f"{len(mixed)} masks have small ids, and were saved as JPEG or resized smoothly, so their classes "
            f"cannot be recovered: {examples(mixed)}. {advice}"
        )


def _levels(blurred: list[MaskContent], given: list[int], sharp: set[int]) -> list[int]:
    """Return the values that the blurred files had before they were blurred."""
    counts = sum((Counter(each.counts) for each in blurred), Counter[int]())
    brightest = max(each.brightest for each in blurred)
    ends = [0, _DEEP_WHITE if brightest > _WHITE else _WHITE]
    is_grey = all(each.is_grey for each in blurred)
    if is_grey and 2 * brightest > ends[1] and (nearest([0, *counts], ends)[1] < NOISE).all():
        return ends
    # A thin or small class has no flat area, so a named colour counts even if none shows it.
    levels = set(filter(is_colour, given))
    known = [value for value in dict.fromkeys([*given, *sorted(sharp), 0]) if not 0 < value < NOISE]
    for level, _ in counts.most_common():
        (place,), (distance,) = nearest([level], known)
        level = known[place] if distance < NOISE else level
        levels.add(level)
        known.append(level)
    return sorted(levels) or [0]


def _meanings(used: set[int], naming: Naming, palette_ids: dict[int, int]) -> dict[int, int]:
    """Return the values that stand for another: colours that have an id, and greys that are colours."""
    ids, given = {_DEEP_WHITE: _WHITE} | palette_ids | naming.ids, set(naming.values)
    greys = {value: value & 255 for value in used | given if is_colour(value) and _is_grey(value)}
    if all(map(_is_grey, used)) and not any(map(_is_bright_colour, given - greys.keys())):
        return greys | ids
    if 0 not in ids.values():
        ids.setdefault(_BLACK, 0)
    loose, voc = set(filter(is_colour, used)) - ids.keys(), _voc_ids()
    has_ids = any(0 < ids.get(value, value) < COLOUR for value in used | given)
    is_voc = loose <= voc.keys() and (has_ids or _VOC_VOID in loose)
    if is_voc and not any(map(_is_bright_colour, given)):
        return voc | ids
    # An optimiser saves a mask that happens to have only greys without its channels.
    lone = {level: ids.get(grey, grey) for grey, level in greys.items() if level not in given}
    return {level: meaning for level, meaning in lone.items() if level} | ids


class Legend:
    def __init__(self, contents: Mapping[str, MaskContent], naming: Naming) -> None:
        """`contents` are by their files' names."""
        self._contents, self.notes, self.warnings = contents, list[str](), list[str]()
        _refuse_blurred_ids(contents, naming.values)
        palette_ids = _palette_ids(contents.values(), naming.values)
        self._shown = {
            name: {v: each.palette.get(v, v) if palette_ids is None else v for v in each.counts}
            for name, each in contents.items()
            if not each.is_blurred
        }
        self._drop_strays(naming.values)
        self._add_blurred(naming.values)
        self._meanings = _meanings(self._all_shown(), naming, palette_ids or {})
        named = {self._meaning(value): name for value, name in naming.names.items()}
        if naming.may_name_absent_values:
            used = set(map(self._meaning, self._all_shown()))
            named = {value: name for value, name in named.items() if value in used}
        ignored = set(map(self._meaning, naming.ignored))
        self._number(named, ignored, may_ignore_white=naming.may_ignore_white)
        self._refuse_one_class()

    def table(self, file: str) -> list[list[int]]:
        """Return the class of each of a file's values."""
        shown = self._shown[file].items()
        return [[value, self._numbers[self._meaning(seen)]] for value, seen in shown]

    def _all_shown(self) -> set[int]:
        return {value for shown in self._shown.values() for value in shown.values()}

    def _meaning(self, shown: int) -> int:
        return self._meanings.get(shown, shown)

    def _having(self, *meanings: int) -> list[str]:
        files = self._shown.items()
        return [name for name, seen in files if {*map(self._meaning, seen.values())} >= {*meanings}]

    def _drop_strays(self, given: list[int]) -> None:
        """Leave stray values out of their files' tables, so that their pixels go to the nearest other value."""
        files, largest = Counter[int](), Counter[int]()
        for name, shown in self._shown.items():
            for value, seen in shown.items():
                files[seen] += 1
                largest[seen] = max(largest[seen], self._contents[name].counts[value])
        few = (seen for seen in files if files[seen] <= _STRAY_FILES * len(self._shown))
        strays = {seen for seen in few if largest[seen] < _STRAY_PIXELS and seen not in given}
        for name, shown in self._shown.items():
            self._shown[name] = {
                v: seen for v, seen in shown.items() if seen not in strays
            } or shown
        if strays:
            listed = examples(map(format_value, sorted(strays)))
            self.notes.append(f"a few stray pixels of {listed} go to the nearest other value")

    def _add_blurred(self, given: list[int]) -> None:
        blurred = {name: each for name, each in self._contents.items() if each.is_blurred}
        if blurred:
            levels = _levels(list(blurred.values()), given, self._all_shown())
            self._shown |= {name: {level: level for level in levels} for name in blurred}
            outcome = "are cut at the middle" if len(levels) == 2 else "go to the nearest class's"
            self.warnings.append(
                f"{len(blurred)} masks were saved as JPEG or resized smoothly, so their values {outcome}: {examples(blurred)}"
            )

    def _number(self, named: dict[int, str], ignored: set[int], *, may_ignore_white: bool) -> None:
        """Set `names`, and the class's number for each meaning."""
        used = set(map(self._meaning, self._all_shown())) - ignored
        same_as_white = None
        if _WHITE in used - named.keys():
            others, things = used - {0, _WHITE}, named.keys() - ignored - {0}
            if not others and not named:
                named = {0: BACKGROUND, _WHITE: "object"}
                self.notes.append("the masks have only 0 and 255, which are two classes")
            elif not others and len(things) == 1:
                same_as_white = min(things)
            elif may_ignore_white and (named or min(others) < NOISE):
                same_as_white = self._white_beside(others)
                ignored = ignored | ({_WHITE} if same_as_white is None else set())
        unnamed = sorted(used - ignored - named.keys() - ({_WHITE} if same_as_white else set()))
        strange = [v for v in unnamed if v not in (0, _BLACK)]
        self._refuse_unknown(strange, named)
        names = dict.fromkeys(unnamed, BACKGROUND) | {v: format_value(v) for v in strange} | named
        names = {value: name for value, name in names.items() if value not in ignored}
        # Colours come after ids, and keep the order in which they were named.
        order = sorted(names, key=lambda value: min(value, COLOUR))
        self.names = list(dict.fromkeys(names[value] for value in order))
        if len(self.names) > IGNORED:
            raise Unclear(
                f"its masks have {len(self.names)} different values, and a segmenter takes up to {IGNORED} classes. "
                "If they number the objects, set `mask_values: objects`."
            )
        self._numbers = {value: self.names.index(name) for value, name in names.items()}
        self._numbers |= dict.fromkeys(ignored, IGNORED)
        if same_as_white:
            self._numbers[_WHITE] = self._numbers[same_as_white]

    def _white_beside(self, others: set[int]) -> int | None:
        """Return the id that 255 stands for too, or None if it marks pixels to ignore."""
        is_apart = len(others) == 1 and not self._having(_WHITE, *others)
        white = ((name, self._contents[name]) for name in self._having(_WHITE))
        shapes = [name for name, each in white if each.has_two_tones or each.is_blurred]
        if shapes:
            if is_apart:
                return min(others)
            raise Unclear(
                f"{shapes[0]} shows a white shape, and other masks have ids, beside which 255 would be ignored. "
                "Name 255 in `mask_classes`, or list it under `mask_ignore`."
            )
        self.notes.append("255 in the masks marks pixels to ignore")
        if is_apart:
            other = min(others)
            self.warnings.append(
                f"no mask has both {format_value(other)} and 255, so they may be one class. If so, set "
                f"`mask_classes: {{0: {BACKGROUND}, {format_value(other)}: object, 255: object}}`"
            )
        return None

    def _refuse_unknown(self, unnamed: list[int], named: Mapping[int, str]) -> None:
        if named and unnamed:
            raise Unclear(
                f"{self._having(unnamed[0])[0]} has {format_value(unnamed[0])}, which is no class. The masks' values without a name "
                f"are {examples(map(format_value, unnamed), 8)}. Add them to `mask_classes` or the label map, or to `mask_ignore`."
            )
        odd = next(filter(is_colour, unnamed), None)
        if odd and not is_colour(unnamed[0]):
            raise Unclear(
                f"{self._having(odd)[0]} has the colour {format_value(odd)}, while other masks have ids, and nothing says which "
                f'colour is which. Name both, as in `mask_classes: {{"{format_value(odd)}": road, {unnamed[0]}: road}}`.'
            )

    def _refuse_one_class(self) -> None:
        shown = sorted(self._all_shown())
        if len({self._numbers[self._meaning(value)] for value in shown} - {IGNORED}) < 2:
            raise Unclear(
                f"its masks have the values {examples(map(format_value, shown), 8)}, which give fewer than two classes, so there "
                "is nothing to learn. If they are more, name each in `mask_classes`, as in `{0: wall, 255: crack}`."
            )
