"""Finding a dataset's annotation files, in whichever forms they are, and the photos that they are of."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import commonpath, dirname, splitext

from trainmake.datasets import media
from trainmake.datasets.boxes.reader import annotation_files
from trainmake.datasets.files import inside
from trainmake.datasets.finding import Finder, as_path, shared_depth
from trainmake.datasets.forms import registry
from trainmake.datasets.forms.registry import FORMS
from trainmake.datasets.lines import line
from trainmake.datasets.names import folded
from trainmake.datasets.patterns import Match, escape
from trainmake.datasets.survey import coco, words, yolo
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.pairing import Pair, Pairer, series_of
from trainmake.datasets.survey.writing import as_places, companion_patterns
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples
from trainmake.tables.index import UNSPLIT, file_of

_LOOKED_AT, _MOST_OPENED, _MOST_NAMED = 20, 500, 8


@dataclass
class _Files:
    """A dataset's files of one form."""

    names: list[str] = field(default_factory=list)
    pairs: dict[str, Pair] = field(default_factory=dict)
    """Those that have a photo's name."""

    @property
    def photos(self) -> set[str]:
        return {photo for pair in self.pairs.values() for photo in pair.photos}


class AnnotationSearch:
    def __init__(self, survey: Survey, photos: Sequence[str]) -> None:
        self._survey, self._files, self._photos = survey, survey.files, photos
        self._stills = [name for name in photos if not media.is_video(name)]
        self.pairs: dict[str, Pair] = {}
        """The files to be read that have a photo's name."""
        self._listing: list[tuple[str, str]] = []
        """The files to be read that name their photos, each after its split."""

    @functools.cached_property
    def _by_form(self) -> dict[str | None, _Files]:
        """The text files by their form. Those of no known form, which have photos' names, are under None."""
        survey, found = self._survey, defaultdict[str | None, _Files](_Files)
        pictures = set(self._photos)
        texts = [name for name in survey.other_files(registry.SUFFIXES) if name not in pictures]
        pairer, loose = Pairer(series_of(self._stills) if texts else []), []
        for series in series_of(texts):
            pairs = pairer.pairs(series)
            kind = self._form_of_all(list(pairs)) if pairs else None
            if pairs and (kind or len(pairs) > _MOST_NAMED):
                found[kind].names += pairs
                found[kind].pairs |= pairs
            loose += [name for name in series if name not in found[kind].pairs]
        for name in sorted(loose, key=lambda name: name.count("/"))[:_MOST_OPENED]:
            kind = registry.form_of(name, self._files, survey.settings.kind)
            # A list of numbers that has no photo's name is no YOLO file.
            if kind and (kind not in ("yolo", "kitti") or kind == survey.settings.kind):
                found[kind].names.append(name)
        return {kind: each for kind, each in found.items() if each.names}

    def _form_of_all(self, names: Sequence[str]) -> str | None:
        expected = self._survey.settings.kind
        filled = [name for name in names if self._files.present[name][1] > 2]
        sample = [filled[place] for place in spread(len(filled), _LOOKED_AT)]
        kinds = Counter(registry.form_of(name, self._files, expected) for name in sample)
        kind = kinds.most_common(1)[0][0] if kinds else None
        suffix = splitext(names[0])[1].lower()
        if (
            kind is None
            and expected in FORMS
            and FORMS[expected].is_per_photo
            and FORMS[expected].suffix == suffix
        ):
            # So that the form's parser says what is wrong with them.
            return expected if all(media.stem(name) in self._stems for name in names) else None
        return "yolo" if not filled and suffix == ".txt" else kind

    @functools.cached_property
    def _stems(self) -> set[str]:
        return set(map(media.stem, self._stills))

    def likeliest_kind(self, *, needs_outlines: bool = False) -> str | None:
        """Prefer a form that covers most of the photos, and then the order of `FORMS`."""
        kinds = [kind for kind in FORMS if kind in self._by_form]
        kinds = [kind for kind in kinds if FORMS[kind].has_outlines or not needs_outlines] or kinds

        def rank(kind: str) -> tuple[bool, int]:
            count = len(self._by_form[kind].photos) if FORMS[kind].is_per_photo else 0
            is_most = 2 * count >= len(self._stills) or not FORMS[kind].is_per_photo
            return is_most, len(self._stills) + 1 if kind == "coco" else count

        return max(kinds, key=rank, default=None)

    def passed_over(self) -> str:
        """Return sentences on the text files that might have been annotations."""
        sentences = [
            f" {examples(sorted(each.names), 2)} {'are' if len(each.names) > 1 else 'is'} {FORMS[kind].title}, which `kind: {kind}` reads."
            for kind, each in self._by_form.items()
            if kind
        ]
        known = {name for kind, each in self._by_form.items() if kind for name in each.names}
        others = [
            name
            for name in self._survey.other_files((*registry.SUFFIXES, ".tfrecord", ".mat"))
            if name not in known
        ]
        if others:
            sentences.append(
                f" These were passed over, since they are in no form that is read: {examples(others, 5)}."
            )
        return "".join(sentences)

    def choose(self, kind: str) -> None:
        """Decide which files are read, for a dataset of that kind."""
        survey, form = self._survey, FORMS[kind]
        if survey.settings.annotations:
            stated = annotation_files(self._files, survey.reading)
            self._listing = [
                (match.split, name) for name, match, each in stated if not FORMS[each].is_per_photo
            ]
            names = {name for name, _, _ in stated}
            self.pairs = {
                n: p for each in self._by_form.values() for n, p in each.pairs.items() if n in names
            }
        elif form.is_per_photo:
            self._choose_own_files(kind)
        else:
            self._listing = (
                coco.usual_files(survey) if kind == "coco" else []
            ) or self._with_splits(kind)
            survey.found["annotations"] = as_places(_shortened(self._listing))
            survey.contents.notes += [
                f"{name} is {split or 'not split'}" for split, name in self._listing[:6]
            ]
        if kind == "yolo":
            yolo.state(survey)
        if kind == "mot" and survey.settings.box_classes is None:
            yolo.state_classes(
                survey,
                [
                    f"{dirname(n)}/labels.txt".lstrip("/")
                    for _, n in self._listing
                    if f"{dirname(n)}/labels.txt".lstrip("/") in self._files.present
                ],
            )

    def _of_kind(self, kind: str) -> _Files:
        if kind not in self._by_form:
            files = self._files
            raise UserError(
                f"{files.key}: none of the {len(self._photos)} photos in {files.root} has annotations in {FORMS[kind].title}.{self.passed_over()}"
            )
        return self._by_form[kind]

    def _choose_own_files(self, kind: str) -> None:
        """A labelling tool may have been switched to another form part-way."""
        self.pairs, covered = dict(self._of_kind(kind).pairs), self._of_kind(kind).photos
        for other, each in self._by_form.items():
            if (
                other
                and other != kind
                and FORMS[other].is_per_photo
                and each.photos - covered
                and covered
            ):
                self.pairs = each.pairs | self.pairs
                self._survey.contents.notes.append(
                    f"files such as {min(each.pairs)} are read too, as {FORMS[other].title}"
                )

    def _with_splits(self, kind: str) -> list[tuple[str, str]]:
        """Return the form's files by the splits in their paths. Those of one split must be of different photos."""
        names = self._of_kind(kind).names
        found = sorted((words.split_of_file(name), name) for name in names)
        splits = {split for split, _ in found}
        if "train" in splits and len(splits) > 1:
            found = [(split, name) for split, name in found if split]
        elif len(splits) > 1:
            found = [(split or "train", name) for split, name in found]
        elif len(names) == 1 or splits != {"train"}:
            found = [(UNSPLIT, name) for _, name in found]
        for split in {split for split, _ in found}:
            self._refuse_versions([name for own, name in found if own == split], kind, found)
        return found

    def _refuse_versions(
        self, names: Sequence[str], kind: str, every: list[tuple[str, str]]
    ) -> None:
        if not 1 < len(names) <= _MOST_NAMED:
            return
        drawn = {
            name: {
                (dirname(name), s.photo, s.frame)
                for s in registry.parse(name, kind, self._files, self._survey.reading).sheets
                if not s.is_blank
            }
            for name in names
        }
        if sum(map(len, drawn.values())) > len(set().union(*drawn.values())):
            alone = (
                [each for each in every if each[1] == name or each[1] not in names]
                for name in names
            )
            options = " or ".join(
                line("annotations", as_places(_shortened(each))) for each in alone
            )
            raise UserError(
                f"{self._files.key}: {examples(names)} annotate some of the same photos. Choose one with {options}, or read "
                f"them all, with the later winning, by {line('annotations', as_places(_shortened(every)))}."
            )

    def photo_folders(self) -> list[tuple[str, str]] | None:
        """Return the folder of the photos that each file names, after its split. Return None unless they all name some."""
        survey, images = self._survey, getattr(self._survey.settings, "images", None)
        top = inside(self._files.root, images) if images else "."
        finder = Finder(
            dict.fromkeys(n for n in self._stills if top == "." or n.startswith(f"{top}/"))
        )
        if not self._listing or len(self._listing) > _MOST_NAMED or self.pairs:
            return None
        found = []
        for split, name in self._listing:
            kind = registry.form_of(name, self._files, survey.reading.kind) or survey.reading.kind
            written = [
                s.photo
                for s in registry.parse(name, kind, self._files, survey.reading).sheets
                if s.photo
            ]
            if not written:
                return None
            found.append((split, _folder_of(written, name, split, finder)))
        return found

    def state(self, photos: Mapping[str, Match]) -> None:
        """Write the patterns of the files that have photos' names, now that the photos have theirs."""
        survey, kind = self._survey, self._survey.reading.kind
        if not survey.reading.annotations:
            patterns = companion_patterns(self.pairs, photos) or [
                (UNSPLIT, f"**/*{FORMS[kind].suffix}")
            ]
            places = as_places(patterns)
            for own in places.values() if isinstance(places, dict) else [places]:
                if isinstance(own, list):
                    own.sort(
                        key=lambda text: text.lower().endswith(FORMS[kind].suffix)
                    )  # the later counts
            survey.found["annotations"] = places
        stated = {name for name, _, _ in annotation_files(self._files, survey.reading)}
        for each_kind, each in self._by_form.items():
            unread = (name for name in each.names if name not in stated)
            survey.unread += [
                (n, each_kind or "", list(each.pairs[n].photos) if n in each.pairs else [])
                for n in unread
            ]


def stated_kind(survey: Survey) -> str:
    """Return the form of the last file that the config names."""
    return annotation_files(survey.files, survey.reading)[-1][2]


def _shortened(named: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """Name a few files one by one, and many by what their paths share."""
    if len(named) <= _MOST_NAMED:
        return [(split, escape(name)) for split, name in named]
    alike = defaultdict(list)
    for split, name in named:
        alike[split, name.count("/"), splitext(name)[1]].append(splitext(name)[0].split("/"))
    return [
        (
            split,
            "/".join(
                escape(parts[0]) if len(set(parts)) == 1 else "*"
                for parts in zip(*paths, strict=True)
            )
            + extension,
        )
        for (split, _, extension), paths in alike.items()
    ]


def _folder_of(written: Sequence[str], file: str, split: str, finder: Finder) -> str:
    """Return the folder that a file's names are relative to: that which has them, and is most like the file's path."""
    hits = Counter[str]()
    for text in written:
        parts = folded(as_path(text)).split("/")[:-1]
        for name in finder.candidates(text, ()):
            folders = name.split("/")[:-1]
            own = next(
                n
                for n in range(len(folders), -1, -1)
                if n == 0 or list(map(folded, folders[-n:])) == parts[-n:]
            )
            hits["/".join(folders[: len(folders) - own])] += 1
    ours = set(words.words_of(splitext(file)[0]))

    def rank(folder: str) -> tuple[object, ...]:
        theirs = words.split_in_path(folder)[0]
        likeness = len(ours.intersection(words.words_of(folder))), shared_depth(file, f"{folder}/")
        return (
            2 * hits[folder] > max(hits.values()),
            theirs == split,
            not theirs,
            *likeness,
            hits[folder],
        )

    best = max(hits, key=rank, default="")
    if hits[best] >= 0.9 * min(hits.total(), len(written)):
        return best
    return commonpath(
        [each for each in hits if not split or words.split_in_path(each)[0] in (split, UNSPLIT)]
        or [best]
    )


def notice_unread(survey: Survey) -> None:
    """Stop if an annotation file that is not read is of photos that would be learnt as empty."""
    contents, reading = survey.contents, survey.reading
    empty = dict.fromkeys(file_of(item) for item in contents.items if item.get("boxes") == [])
    finder = Finder(empty)
    # Files of no known form are captions or metadata if annotated photos have them too.
    is_for_every_photo = any(
        p not in empty for _, kind, own in survey.unread if not kind for p in own
    )
    for name, kind, photos in survey.unread if empty else ():
        if kind and not FORMS[kind].is_per_photo and survey.files.present[name][1] < 64 << 20:
            try:
                sheets = registry.parse(name, kind, survey.files, reading).sheets
            except UserError:
                continue
            photos = [
                photo for s in sheets if s.boxes and s.photo for photo in finder.candidates(s.photo)
            ]
        elif survey.files.present[name][1] < 3 or (not kind and is_for_every_photo):
            continue
        if any(photo in empty for photo in photos):
            contents.question_shapes(
                f"{name} is not read, and annotates photos that would be learnt as empty, such as "
                f"{next(photo for photo in photos if photo in empty)}. Add it to {line('annotations', reading.annotations)}, or "
                f"leave it out with {line('ignore', [*reading.ignore, name])}."
            )
            return
    others = [name for name, kind, _ in survey.unread if kind == reading.kind]
    if not survey.settings.annotations:
        contents.warn_of(
            others, "annotation files are not read, since they have no photo or no split"
        )
