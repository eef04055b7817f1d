"""A survey from start to end. Each step states only what the config has left open."""

import contextlib
from collections.abc import Collection, Sequence
from posixpath import dirname
from typing import TYPE_CHECKING

from trainmake.datasets import media
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.forms.registry import FORMS
from trainmake.datasets.indexing.reader import stated_photos, unlabelled_among, usable_pictures
from trainmake.datasets.masks.settings import AUTO
from trainmake.datasets.patterns import Pattern, by_split, escape
from trainmake.datasets.survey import annotations, folders, lists, words
from trainmake.datasets.survey import review as last_look
from trainmake.datasets.survey.annotations import AnnotationSearch
from trainmake.datasets.survey.class_folders import ClassFolders
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.manifests import Manifests
from trainmake.datasets.survey.masks import MaskSearch
from trainmake.datasets.survey.tables import Tables
from trainmake.datasets.survey.writing import Roles, as_places, photo_patterns
from trainmake.errors import UserError
from trainmake.tables.index import TAUGHT, UNSPLIT

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos

_ENOUGH_FRAMES = 500


def kind_of(files: DatasetFiles, settings: "Photos") -> str:
    """Return the form of the annotations that a folder has, or else `images`."""
    search = AnnotationSearch(Survey(files, settings, ()), usable_pictures(files, settings))
    return search.likeliest_kind() or "images"


class Surveyor:
    def __init__(self, files: DatasetFiles, settings: "Photos", wanted: Collection[str]) -> None:
        self.survey = survey = Survey(files, settings, wanted)
        survey.contents.wanted = wanted
        pictures = usable_pictures(files, settings)
        unlabelled = unlabelled_among(pictures, files, settings)
        pictures = [name for name in pictures if name not in unlabelled]
        self._state_split_values(pictures)
        self._masks = MaskSearch(survey, pictures)
        others = [name for name in pictures if name not in self._masks.names]
        self._photos = list(stated_photos(others, files, survey.reading))
        self._tables = Tables(survey, self._photos)
        self._annotations = AnnotationSearch(survey, self._photos)

        self._is_annotated = self._choose_annotations()
        self._state_photos()
        left = set(usable_pictures(files, survey.reading))
        photos = stated_photos(
            [name for name in self._photos if name in left], files, survey.reading
        )
        self._masks.state(photos)
        if self._is_annotated:
            self._annotations.state(photos)
        self._state_lists(list(photos), has_splits=any(match.split for match in photos.values()))
        self._state_stride(photos)

    def review(self) -> None:
        """Hold the index's result against the files that the reading has passed over."""
        survey, contents = self.survey, self.survey.contents
        last_look.of_ignore(survey)
        if self._is_annotated:
            annotations.notice_unread(survey)
        else:
            self._tables.notice_unread(survey)
            last_look.of_classes(survey)
        if "boxes" in survey.wanted and not (
            contents.layout.get("has_boxes") or contents.box_doubt
        ):
            self._notice_no_boxes()

    def _notice_no_boxes(self) -> None:
        survey, passed_over = self.survey, self._annotations.passed_over()
        if TAUGHT in survey.wanted:
            survey.contents.notes.append(f"no photo has boxes of its own.{passed_over}"[:-1])
            return
        advice = (
            "If each region of its masks is an object, set `mask_values: objects`."
            if survey.reading.masks
            else "To start without labels, give the detector a published `teacher`, as `trainmake init --example taught` does."
        )
        survey.contents.box_doubt = f"a detector needs boxes, and there are none in {survey.files.root}.{passed_over} {advice}"

    def _state_stride(self, photos: Collection[str]) -> None:
        """A teacher labels any frame, so a short clip can give all of its own."""
        survey = self.survey
        if TAUGHT in survey.wanted and not self._is_annotated and not survey.settings.frame_stride:
            count = sum(
                media.frame_count(survey.files, name) for name in photos if media.is_video(name)
            )
            if count:
                survey.found["frame_stride"] = min(
                    max(count // _ENOUGH_FRAMES, 1), media.USUAL_STRIDE
                )

    def _state_split_values(self, pictures: Sequence[str]) -> None:
        """Give the usual names that a stated `{split}` captures their splits."""
        survey, settings = self.survey, self.survey.settings
        stated = (
            settings.photos,
            settings.annotations,
            None if settings.masks == AUTO else settings.masks,
        )
        patterns = [Pattern(text) for places in stated for _, text in by_split(places)]
        found = (
            p.regex.fullmatch(name)
            for p in patterns
            if "split" in p.wildcards
            for name in survey.files.present
        )
        texts = {match["split"] for match in found if match}
        meant = {
            text: split
            for text in sorted(texts)
            if (split := words.split_in(text)) not in (None, text)
        }
        if meant.keys() - settings.split_values.keys():
            survey.found["split_values"] = meant | settings.split_values

    def _choose_annotations(self) -> bool:
        """Return whether annotation files are read. A dataset of the kind `images` has them read only if a model needs them."""
        survey, settings, search = self.survey, self.survey.settings, self._annotations
        kind = settings.kind if settings.kind in FORMS else None
        needs_outlines = (
            "mask" in survey.wanted and not self._masks.names and settings.masks == AUTO
        )
        if not kind and settings.annotations:
            kind = annotations.stated_kind(survey)
        elif not kind and (survey.wants_shapes or (survey.wants_labels and not settings.manifest)):
            kind = search.likeliest_kind(needs_outlines=needs_outlines)
            if (
                kind
                and not survey.wants_shapes
                and (self._has_class_folders() or settings.label_pattern)
            ):
                kind = None
        if kind and kind != settings.kind:
            survey.found["kind"] = kind
        if kind:
            search.choose(kind)
        return kind is not None

    def _has_class_folders(self) -> bool:
        trial = self.survey.trial()
        with contextlib.suppress(UserError):
            classes = set(ClassFolders(trial, self._photos, self._tables).labels.values())
            are_numbered = (
                all(any(map(str.isdecimal, name)) for name in classes) and len(classes) < 10
            )
            return len(classes) > 1 and not are_numbered and not trial.contents.doubt
        return False

    def _splits_name_parts(self) -> bool:
        """Whether `splits` lists folders of photos with masks, such as one for each part, which hold no classes."""
        named = {text.rstrip("/") for _, text in by_split(self.survey.settings.splits)}
        is_flat = bool(named) and named <= set(map(dirname, self._photos))
        return is_flat and bool(self._masks.pairs) and "label" not in self.survey.wanted

    def _state_photos(self) -> None:
        survey, settings = self.survey, self.survey.settings
        # `label_folder` and `splits: {}` may be added to the lines that `trainmake use` has written.
        has_short_keys = settings.label_folder != "auto" or settings.splits == {}
        is_stated = settings.photos and not (
            has_short_keys and settings.masks in (None, AUTO) and not self._is_annotated
        )
        has_labels = self._is_annotated or settings.manifest or settings.label_pattern
        if not has_labels and self._tables.may_be_adopted:
            self._tables.adopt(survey, self._folder_labels(is_stated=bool(is_stated)))
        manifests = Manifests(survey, self._tables.finder) if survey.reading.manifest else None
        if not is_stated:
            self._write_patterns(manifests)
        if survey.reading.manifest and not manifests:
            manifests = Manifests(survey, self._tables.finder)
        has_groups = settings.group_pattern or (manifests and manifests.give_groups)
        if (
            settings.group_tables is None
            and not has_groups
            and "{group}" not in str(settings.photos)
        ):
            self._tables.state_groups(survey)

    def _folder_labels(self, *, is_stated: bool) -> dict[str, str]:
        """Return the class that each folder would give its photos."""
        survey = self.survey
        if is_stated:
            photos = stated_photos(self._photos, survey.files, survey.reading)
            return {
                dirname(name): m.wildcards["label"]
                for name, m in photos.items()
                if "label" in m.wildcards
            }
        with contextlib.suppress(UserError):
            found = ClassFolders(survey.trial(), self._photos, self._tables)
            are_owners = all(map(words.OWNER.fullmatch, found.labels.values()))
            return {} if found.are_parts or are_owners else found.labels
        return {}

    def _write_patterns(self, manifests: Manifests | None) -> None:
        survey, photos, is_last = self.survey, self._photos, False
        pairs = [*self._masks.pairs.values(), *self._annotations.pairs.values()]
        annotated = {photo for pair in pairs for photo in pair.photos}
        has_classes = (
            survey.wants_labels
            and self._is_annotated
            and survey.settings.kind == "images"
            and self._has_class_folders()
        )
        homes = None if has_classes else self._annotations.photo_folders()
        if homes and (any(split for split, _ in homes) or not self._masks.pairs):
            inside = [
                n for n in photos if any(not home or n.startswith(f"{home}/") for _, home in homes)
            ]
            if any(split for split, _ in homes) or not any(
                words.split_in_path(dirname(n))[0] for n in inside
            ):
                survey.found["photos"] = as_places(
                    (split, f"{escape(home)}/**".lstrip("/")) for split, home in homes
                )
                return
            photos = inside
        roles: dict[str, Roles]
        if manifests:
            roles = folders.for_manifest(
                survey,
                photos,
                manifests.sample(),
                has_labels=manifests.give_labels,
                has_splits=manifests.give_splits,
            )
        elif has_classes or not (
            self._is_annotated or survey.ignores_labels or self._splits_name_parts()
        ):
            found = ClassFolders(survey, photos, self._tables)
            roles, is_last = found.roles, found.is_last
        else:
            roles = folders.by_split_names(survey, photos, annotated)
        photos = [
            name
            for name in photos
            if dirname(name) in roles
            and not (self._is_annotated and pairs and media.is_video(name))
        ]
        if not (manifests and manifests.give_groups):
            roles = folders.with_groups(
                survey, roles, photos, is_located=bool(pairs or self._is_annotated)
            )
        survey.found["photos"] = photo_patterns(photos, roles, pairs, is_last=is_last)

    def _state_lists(self, photos: Sequence[str], *, has_splits: bool) -> None:
        survey, reading = self.survey, self.survey.reading
        has_splits |= any(split != UNSPLIT for split, _ in by_split(reading.annotations))
        has_targets = self._is_annotated or survey.wants_labels or survey.wants_shapes
        if reading.splits is None and not reading.manifest and has_targets and not has_splits:
            pairs = (
                self._masks.pairs
                if "boxes" not in survey.wanted and "mask" in survey.wanted
                else {}
            )
            pairs = pairs or self._annotations.pairs
            lists.state(survey, photos, {photo for pair in pairs.values() for photo in pair.photos})
