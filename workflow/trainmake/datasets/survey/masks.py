"""Finding the masks among a dataset's pictures, by what they hold and by the photos that they pair with."""

import contextlib
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from posixpath import commonprefix, dirname

import numpy as np

from trainmake.datasets import media
from trainmake.datasets.lines import line
from trainmake.datasets.masks import content, objects
from trainmake.datasets.masks.naming import Unclear, names_in_table
from trainmake.datasets.masks.settings import AUTO
from trainmake.datasets.patterns import Match, escape, matches
from trainmake.datasets.survey import words
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.pairing import Pair, Pairer, series_of
from trainmake.datasets.survey.writing import as_places, companion_patterns
from trainmake.decoders import imagefile, maskfile
from trainmake.decoders.picture import Undecodable, has_shape
from trainmake.drawing.sheets import spread
from trainmake.errors import examples

Pairs = dict[str, Pair]
_MOST_SERIES, _LOOKED_AT, _COUNTED = 200, 5, 40
_DENSE = 0.08
"""A large compressed picture with more bytes a pixel than this is no mask, and need not be decoded to see."""


def _sample(names: Iterable[str], most: int) -> list[str]:
    listed = list(names)
    return [listed[place] for place in spread(len(listed), most)]


class MaskSearch:
    """Its `names` are all the pictures that are masks of some kind, and its `pairs` those that are to be read."""

    def __init__(self, survey: Survey, pictures: Sequence[str]) -> None:
        self._survey, self._files = survey, survey.files
        settings, self._folder = survey.settings, survey.settings.mask_folder(survey.files.root)
        self._is_certain = survey.wants_shapes or self._folder == "."
        self._is_stated = settings.masks not in (None, AUTO) and not self._folder
        self._decoded = functools.cache(self._decode)
        self._rivals: list[Pairs] = []
        self.names: set[str] = set()
        self.pairs: Pairs = {}

        stills = [
            name for name in pictures if name in self._files.present and not media.is_video(name)
        ]
        if self._folder not in (None, "."):
            self._own = {name for name in pictures if name.startswith(f"{self._folder}/")}
        else:
            stated = settings.masks if self._is_stated else None
            self._own = set(
                matches(pictures, stated, survey.reading.split_values, f"{self._files.key}.masks")
            )
        """The files that the config says are masks."""
        self.names |= self._own
        if not (self._is_stated and settings.photos):
            self._choose(self._search(stills))

    def _decode(self, name: str) -> maskfile.Raw | None:
        with contextlib.suppress(Undecodable):
            return maskfile.read(self._files.peek(name), self._survey.settings.max_pixels)
        return None

    def _size(self, name: str) -> tuple[int, int]:
        with contextlib.suppress(Undecodable, PermissionError):
            return imagefile.header(self._files.root / name)[:2]
        return 1, 1

    def _is_flat(self, name: str) -> bool:
        """Whether a picture is a few even areas. A JPEG's are noisy along their edges."""
        pixels = np.prod(self._size(name))
        if (
            name.lower().endswith((".jpg", ".jpeg", ".png"))
            and self._files.present[name][1] > _DENSE * pixels > 1e5
        ):
            return False
        raw = self._decode(name)
        if raw is None:
            return False
        values, lengths = maskfile.runs(raw.values[:: len(raw.values) // 128 + 1])
        if not raw.is_lossy:
            return bool(len(lengths) < 0.2 * lengths.sum())
        counts = np.bincount(np.unique(values, return_inverse=True)[1], lengths)
        return bool(np.sort(counts)[-8:].sum() > 0.85 * lengths.sum())

    def _are_flat(self, series: Sequence[str]) -> bool:
        verdicts = []
        for name in _sample(series, _LOOKED_AT):
            verdicts.append(self._is_flat(name))
            if verdicts == [False, False]:
                break
        return 2 * sum(verdicts) > len(verdicts)

    def _search(self, stills: Sequence[str]) -> Pairs:
        """Return every picture that is some photo's mask."""
        every = series_of(name for name in stills if name not in self._own)
        if len(every) < 2 and not self._own:
            return {}
        everywhere = (
            set.intersection(*(set(words.words_of(each[0])) for each in every)) if every else set()
        )

        def is_worded(series: Sequence[str]) -> bool:
            shared = set.intersection(*(set(words.words_of(name)) for name in _sample(series, 3)))
            return any(map(words.MASK.fullmatch, shared - everywhere))

        photos, plain, named = (list[list[str]]() for _ in range(3))
        for place, series in enumerate(every):
            if is_worded(series) and self._are_flat(series):
                named.append(series)
            else:
                is_flat = not is_worded(series) and place < _MOST_SERIES and self._are_flat(series)
                (plain if is_flat else photos).append(series)
        photos = self._without_previews(photos)

        found: Pairs = {}
        pairer = functools.cache(lambda: Pairer(list(photos)))
        for series in plain:
            found |= self._paired(series, pairer(), needs_evidence=True)
        photos += [series for series in plain if series[0] not in self.names]
        pairer.cache_clear()
        for series in named:
            found |= self._paired(series, pairer(), needs_evidence=False)
        own = {
            name: pair
            for each in series_of(sorted(self._own))
            for name, pair in pairer().pairs(each).items()
        }
        if self._folder == "." and not found:
            # The config says that there are masks, so photos that look flat too are told by their compression.
            lossy = [each for each in photos if each[0].lower().endswith((".jpg", ".jpeg"))]
            for series in (each for each in plain if each not in lossy):
                found |= self._paired(series, Pairer(lossy), needs_evidence=False)
        return own if self._own else found

    def _without_previews(self, photos: list[list[str]]) -> list[list[str]]:
        """Tools save pictures of the masks drawn over the photos, under the photos' names."""
        drawn = [series for series in photos if words.PREVIEW.search(dirname(series[0]))]
        others = [series for series in photos if series not in drawn]
        if not drawn or self._survey.wants_labels:
            return photos
        stems = {media.stem(name) for series in others for name in series}
        previews = [series for series in drawn if media.stem(series[0]) in stems]
        self.names.update(name for series in previews for name in series)
        return [series for series in photos if series not in previews]

    def _paired(self, series: Sequence[str], pairer: Pairer, *, needs_evidence: bool) -> Pairs:
        pairs = pairer.pairs(series)
        if 2 * len(pairs) <= len(series) or (needs_evidence and not self._look_like_masks(pairs)):
            return {}
        self.names.update(series)
        return pairs

    def _look_like_masks(self, pairs: Pairs) -> bool:
        """Where no name says so, flat pictures with the names of photos could be a class of drawings."""
        sample = {name: min(pairs[name].photos) for name in _sample(pairs, _LOOKED_AT)}
        sizes = (
            (sorted(self._size(mask)), sorted(self._size(photo))) for mask, photo in sample.items()
        )
        if 2 * sum(has_shape(*both) for both in sizes) <= len(sample):
            return False
        if self._is_certain or all(
            dirname(mask) == dirname(photo) for mask, photo in sample.items()
        ):
            return True
        raws = filter(None, map(self._decoded, sample))
        return not self._survey.wants_labels and all(
            len(np.unique(raw.values)) <= 16 for raw in raws
        )

    def _choose(self, pairs: Pairs) -> None:
        """Sort the masks into kinds. Of several kinds for the same photos, keep the one that can be the target."""
        kinds: dict[tuple[str, ...], Pairs] = defaultdict(dict)
        for name, pair in pairs.items():
            kinds[pair.role][name] = pair

        def rivals() -> list[tuple[str, ...]]:
            photos = {
                role: {p for pair in each.values() for p in pair.photos}
                for role, each in kinds.items()
            }
            claims = Counter(photo for each in photos.values() for photo in each)
            return [role for role in kinds if any(claims[photo] > 1 for photo in photos[role])]

        def is_field_of_view(role: tuple[str, ...]) -> bool:
            raws = filter(None, map(self._decoded, _sample(kinds[role], 2 * _LOOKED_AT)))
            return content.is_field_of_view([content.of(raw, exact=True) for raw in raws])

        def fits_loosely(role: tuple[str, ...]) -> bool:
            return all(start for pair in kinds[role].values() for start, _ in pair.photos.values())

        for reason, is_passed_over in (
            ("share only a number with the photos", fits_loosely),
            ("are the same on every photo, as a field of view is", is_field_of_view),
            (
                "show the same masks in another way",
                lambda role: any(map(words.SECOND_RENDERING.fullmatch, role)),
            ),
        ):
            passed = list(filter(is_passed_over, rivals()))
            for role in passed if len(passed) < len(rivals()) else ():
                self._survey.contents.notes.append(
                    f"files such as {min(kinds.pop(role))} {reason}, and are not read"
                )
        self._rivals = [kinds[role] for role in sorted(rivals())]
        self.pairs = {
            name: pair for each in kinds.values() for name, pair in _as_parts(each).items()
        }

    def state(self, photos: Mapping[str, Match]) -> None:
        """Write the masks' patterns, now that the photos have theirs, and all else that reading them takes."""
        survey, settings, contents = self._survey, self._survey.settings, self._survey.contents
        if not self._is_stated:
            survey.found["masks"] = None
        if settings.masks is None:
            contents.warn_of(
                sorted(self.pairs), "files are the masks of photos beside them, and are ignored"
            )
        elif self._rivals and not self._is_stated:
            contents.mask_doubt = self._choice(photos)
        elif self.pairs and not self._is_stated:
            survey.found["masks"] = as_places(companion_patterns(self.pairs, photos)) or None
        elif self._own and self._folder:
            survey.found["masks"] = escape(self._folder)  # the index says why none of them pairs
        elif settings.masks != AUTO and not self._own:
            contents.mask_doubt = (
                f"there are no masks in {settings.masks}, which is relative to the work folder or to {self._files.root}."
                if self._folder
                else f"no picture in {self._files.root} matches {line('masks', settings.masks)}."
            )
            contents.warnings.append(contents.mask_doubt[:-1])
        read = list(
            matches(sorted(self.names), survey.reading.masks, survey.reading.split_values, "")
        )
        survey.leave_out(self.names.difference(read))
        if read and settings.label_maps is None:
            survey.found["label_maps"] = self._label_maps(read) or None
        if read and not (
            settings.mask_values or settings.mask_classes or survey.reading.label_maps
        ):
            self._state_objects([name for name in read if name in self._files.present])

    def _choice(self, photos: Mapping[str, Match]) -> str:
        contested = {name for each in self._rivals for name in each}
        others = {name: pair for name, pair in self.pairs.items() if name not in contested}
        kinds = [
            sorted(set(companion_patterns(_as_parts(each) | others, photos)))
            for each in self._rivals
        ]
        options = [
            f"With {line('masks', as_places(patterns))}, they are such as {min(each)}."
            for patterns, each in zip(kinds, self._rivals, strict=True)
        ]
        joined = _with_class(kinds)
        if joined:
            options.append(f"With {line('masks', as_places(joined))}, each kind is a class.")
        return f"its photos have {len(kinds)} kinds of mask. {' '.join(options[:6] + options[6:][-1:])}"

    def _label_maps(self, masks: Sequence[str]) -> list[str]:
        """Return the files that name the masks' values, in any folder above a mask or beside the masks' own."""
        above = {
            str(folder)
            for path in set(map(dirname, masks))
            for folder in PurePosixPath(path, "_").parents
        }
        folders = sorted(
            {*above, ".", "train", os.path.normpath(f"{self._folder or '.'}/..")}, key=len
        )

        def names_values(name: str) -> bool:
            if not name.lower().endswith(".csv"):
                return os.path.basename(name) in words.LABEL_MAPS
            with contextlib.suppress(Unclear):
                return self._files.present[name][1] < 1 << 16 and bool(
                    names_in_table(name, self._files.peek(name))
                )
            return (
                os.path.basename(name) in words.LABEL_MAPS
            )  # the index says what is wrong with it

        texts = self._survey.other_files((".txt", ".csv"))
        return sorted(
            name for name in texts if (dirname(name) or ".") in folders and names_values(name)
        )

    def _state_objects(self, masks: Sequence[str]) -> None:
        survey, claims = (
            self._survey,
            Counter(p for pair in self.pairs.values() for p in pair.photos),
        )
        if (
            any("{name}" not in pair.pattern for pair in self.pairs.values())
            and max(claims.values()) > 1
        ):
            survey.found["mask_values"] = "objects"  # a file for each object
            return
        raws = list(filter(None, map(self._decode, _sample(masks, _COUNTED))))
        counts = set(objects.counts_if_numbered(raws) if len(raws) >= 8 else ()) - {0}
        if len(counts) > 2 and max(counts) > 3:
            survey.found["mask_values"] = "objects"
            survey.contents.notes.append(
                "each mask's ids count up from 1, so they number its objects"
            )
        elif len(counts) > 1:
            survey.contents.mask_doubt = (
                f"each mask's ids count up from 1, to {examples(sorted(counts))}, and each is one region. If they number the "
                "objects, set `mask_values: objects`, and if they are classes, `mask_values: classes`."
            )


def _as_parts(kind: Pairs) -> Pairs:
    """If some masks end in a number, as a second object's `_mask_1` does, write all with one pattern."""
    numbered = {
        pair.pattern.replace("*.", "."): pair.pattern
        for pair in kind.values()
        if "*." in pair.pattern
    }
    return {
        name: pair._replace(pattern=numbered.get(pair.pattern, pair.pattern))
        for name, pair in kind.items()
    }


def _with_class(kinds: Sequence[list[tuple[str, str]]]) -> list[tuple[str, str]]:
    """Return the patterns that match all the kinds, if those differ only in one word or one folder's name."""
    joined = []
    for patterns in zip(*kinds, strict=False) if len(set(map(len, kinds))) == 1 else ():
        texts = [text for _, text in patterns]
        start = commonprefix(texts)
        end = commonprefix([text[len(start) :][::-1] for text in texts])[::-1]
        start, end = (
            start[: max(map(start.rfind, "/_- ")) + 1],
            end[min(f"{end}{mark}".find(mark) for mark in "/_- .") :],
        )
        middles = [text[len(start) : len(text) - len(end)] for text in texts]
        if not end or any(not middle or {*middle} & {*"/{*"} for middle in middles):
            return []
        joined.append(
            (patterns[0][0], f"{start}{{class,{'|'.join(map(_as_regex, middles))}}}{end}")
        )
    return joined


def _as_regex(text: str) -> str:
    return "".join(f"[{each}]" if each in ".()+?|$" else each for each in text)
