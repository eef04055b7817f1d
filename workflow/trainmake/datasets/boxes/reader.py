"""Giving a dataset's photos the boxes, outlines and tags in its annotation files, whatever their forms."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from trainmake.datasets import media
from trainmake.datasets.boxes import classes, placing, unfinished
from trainmake.datasets.boxes.locating import Located, Locator
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.forms import registry
from trainmake.datasets.forms.registry import FORMS
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet
from trainmake.datasets.lines import line
from trainmake.datasets.names import matcher, natural_order
from trainmake.datasets.patterns import Match, Pattern, by_split, escape, matches
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS, TAUGHT, UNSPLIT, Contents, Item, file_of

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos


def annotation_files(files: DatasetFiles, reading: "Photos") -> list[tuple[str, Match, str]]:
    """Return each file that `annotations` names, with its match and its form, in the order in which they count."""
    others = [text for _, text in by_split(reading.splits)] + [reading.box_classes]
    is_ignored = matcher([*reading.ignore, inside(files.root, reading.corrections)])
    taken = {each for each in others if isinstance(each, str)}
    texts = [name for name in files.present if name.lower().endswith(registry.SUFFIXES)]
    texts = [name for name in texts if name not in taken and not is_ignored(name)]
    key, expected = f"{files.key}.annotations", FORMS.get(reading.kind)
    entries = by_split(reading.annotations)
    stated = {s: [t for each, t in entries if each == s] for s, _ in entries}
    matched = matches(texts, stated.get("", stated), reading.split_values, key)
    by_pattern = defaultdict(list)
    for name, match in matched.items():
        by_pattern[match.pattern.text].append((name, match))

    found = []
    for split, text in entries:
        exact = inside(files.root, text)
        named = (
            [(exact, Match(Pattern(text), split, {}))]
            if exact in files.present
            else by_pattern.pop(text, [])
        )
        if not named and not any(Pattern(text).regex.fullmatch(name) for name in matched):
            raise UserError(
                f"{key}: {files.root} has no {text}. Its text files: {examples(texts, 8) or 'none'}."
            )
        for name, match in named:
            kind = registry.form_of(name, files, reading.kind)
            if kind is None and expected and name.lower().endswith(expected.suffix):
                kind = reading.kind  # so that its parser says what is wrong with it
            if kind is None and name == exact:
                titles = ", ".join(form.title for form in FORMS.values())
                raise UserError(f"{key}: {name} is in none of the forms that are read: {titles}.")
            if kind:
                found.append((name, match, kind))
    if not found:
        raise UserError(
            f"{files.key}: no file of {line('annotations', reading.annotations)} is in a known form."
        )
    return found


def correction_files(files: DatasetFiles, reading: "Photos") -> list[tuple[str, Match, str]]:
    """Return the same for the files that have come back from a labelling tool."""
    folder, found = f"{inside(files.root, reading.corrections)}/", []
    names = (n for n in files.present if n.startswith(folder) and not media.is_named_as_media(n))
    for name in sorted(names, key=natural_order):
        kind = registry.form_of(name, files, reading.kind)
        if kind is None or FORMS[kind].is_per_photo:
            raise UserError(
                f"{files.key}.corrections: {name} is neither Label Studio's JSON, CVAT's XML nor COCO's JSON. "
                "Unpack it if it is an archive, and keep only such files in that folder."
            )
        found.append((name, Match(Pattern(escape(name)), UNSPLIT, {}), kind))
    return found


class BoxReader:
    """Works in two steps, since a video's frames become items only after the photos have been chosen."""

    def __init__(
        self,
        photos: Mapping[str, Match],
        unlabelled: Collection[str],
        corrections: Sequence[tuple[str, Match, str]],
        files: DatasetFiles,
        reading: "Photos",
        contents: Contents,
    ) -> None:
        """Read the files, and keep the items that their form counts as part of the dataset."""
        self._files, self._reading, self._contents = files, reading, contents
        self._locator = Locator(photos, unlabelled, files.key, contents)
        self._unlabelled, self._corrections = unlabelled, {name for name, *_ in corrections}
        found = [*(annotation_files(files, reading) if reading.annotations else ()), *corrections]
        files.hash(name for name, _, _ in found)
        self._parsed = [registry.parse(name, kind, files, reading) for name, _, kind in found]
        own = (
            each
            for each, (*_, kind) in zip(self._parsed, found, strict=True)
            if kind == reading.kind
        )
        classes.refuse_renamed(
            [(match.split, each) for (_, match, _), each in zip(found, self._parsed, strict=True)],
            files.key,
        )
        self._unlisted = next(own, self._parsed[0]).unlisted
        if not reading.annotations or (self._unlisted == "ignored" and TAUGHT in contents.wanted):
            self._unlisted = "unlabelled"
        self._sheets: dict[tuple[str, int | None], dict[str, Sheet]] = defaultdict(dict)
        """The sheets of each photo or frame, by the split of their files."""

        by_form: dict[str, list[tuple[AnnotationFile, Match]]] = defaultdict(list)
        for each, (_, match, kind) in zip(self._parsed, found, strict=True):
            by_form[kind].append((each, match))
        known = {*photos, *unlabelled}
        located = [each for kind in by_form for each in self._locate(kind, by_form[kind], known)]
        order = {name: (place, match.split) for place, (name, match, _) in enumerate(found)}
        for sheet, photo, row in sorted(located, key=lambda each: order[each.sheet.file]):
            # In a batch that a person has gone through, a photo without boxes has had them removed.
            sheet.is_finished |= sheet.file in self._corrections
            sheets, split = self._sheets[photo, row], order[sheet.file][1]
            for own_split in [split] if split or not sheets else list(sheets):
                self._add(sheets, own_split, sheet)
        self._choose_items(known)

    def _locate(
        self, kind: str, parsed: list[tuple[AnnotationFile, Match]], photos: Container[str]
    ) -> list[Located]:
        form, locator = FORMS[kind], self._locator
        if form.is_per_photo:
            files = {sheet.file: match for each, match in parsed for sheet in each.sheets}
            located = locator.by_own_names([s for each, _ in parsed for s in each.sheets], files)
        else:
            located, named_by_split = [], defaultdict[str, list[Located]](list)
            for each, match in parsed:
                named = locator.by_written_names(
                    [s for s in each.sheets if s.frame is None], match.split
                )
                named_by_split[match.split] += named
                located += [
                    *named,
                    *locator.by_frames([s for s in each.sheets if s.frame is not None], each),
                ]
            for named in filter(None, named_by_split.values()):
                if not any(each.photo in photos for each in named):
                    raise UserError(
                        f"{self._files.key}: none of the images in {named[0].sheet.file} is there, such as "
                        f"{self._files.root / named[0].photo}. Say where they are under `photos`."
                    )
        sheets = [each.sheet for each in located]
        if form.review and sheets:
            form.review(sheets, self._reading, self._contents)
        unread = Counter(shape for sheet in sheets for shape in sheet.unread)
        if unread:
            listed = ", ".join(
                f"{count} of the type {shape}" for shape, count in sorted(unread.items())
            )
            self._contents.warnings.append(f"some shapes are not read: {listed}")
        return located

    @staticmethod
    def _add(sheets: dict[str, Sheet], split: str, sheet: Sheet) -> None:
        """A later file wins, unless it only lists the photo. One file may list a photo twice, with a part of its boxes each time."""
        earlier = sheets.get(split)
        if earlier and earlier.file == sheet.file:
            earlier.boxes += sheet.boxes
            earlier.tags += sheet.tags
        elif not (earlier and sheet.is_blank):
            sheet.id = earlier.id if earlier and sheet.id is None else sheet.id
            sheets[split] = sheet

    def _choose_items(self, photos: Container[str]) -> None:
        contents, sequences = self._contents, self._locator.sequences
        listed, is_ignored = {photo for photo, _ in self._sheets}, matcher(self._reading.ignore)

        def is_kept(name: str) -> bool:
            is_still = self._unlisted != "ignored" and not (
                media.is_video(name) and self._reading.annotations
            )
            return name in listed or name in sequences or is_still

        contents.ignore(
            "no annotation lists them", (n for n in map(file_of, contents.items) if not is_kept(n))
        )
        contents.items = [item for item in contents.items if is_kept(file_of(item))]
        missing = sorted(name for name in listed if name not in photos and not is_ignored(name))
        contents.items += (Item(id=name, split="", sha256=None) for name in missing)

    def _correction_of(self, item: Item) -> Sheet | None:
        sheets = self._sheets.get((file_of(item), item.get("row")), {}).values()
        return next((each for each in sheets if each.file in self._corrections), None)

    def corrected(self) -> list[Item]:
        return list(filter(self._correction_of, self._contents.items))

    def correct_labels(self) -> None:
        """Replace the labels that folders or a table gave by the tags in the corrections."""
        for item in self._contents.items:
            sheet = self._correction_of(item)
            if sheet and sheet.tags:
                item["label"] = list(sheet.tags)

    def give(self) -> None:
        """Give each item what its sheet says. The items must have their hashes, and their own labels if any."""
        contents = self._contents
        names = classes.unite(self._parsed, self._files, self._reading, contents)
        pairs = [pair for item in contents.items for pair in self._with_sheets(item)]
        self._number_as_coco(pairs)
        contents.items = [item for item, _ in pairs]
        sheets = self._settle_blanks(pairs)

        given = [sheet for sheet in sheets if sheet]
        has_tags = any(sheet.tags for sheet in given)
        shown = {box.label for sheet in given for box in sheet.boxes}
        of_boxes = {id_: name for id_, name in names.items() if id_ in shown or not has_tags}
        if len(contents.layout["classes"]) < 2:
            self._label(sheets, names, by_tags=has_tags)
        if shown or not (has_tags or self._unlisted == "ignored"):
            placing.place(contents, sheets, self._files, self._reading, of_boxes)
            if list(of_boxes.values()) != [each["name"] for each in contents.layout["classes"]]:
                contents.layout["box_classes"] = list(of_boxes.values())

    def _with_sheets(self, item: Item) -> list[tuple[Item, Sheet | None]]:
        """Return the item with its sheet, once for each split whose file lists it."""
        name = file_of(item)
        sheets = self._sheets.get((name, item.get("row")))
        if sheets:
            is_listed = bool(self._reading.splits)
            return [
                (item | {"split": item["split"] if is_listed else split or item["split"]}, sheet)
                for split, sheet in sheets.items()
            ]
        is_empty = self._unlisted == "empty" or name in self._locator.sequences
        is_empty |= self._reading.unannotated == "empty"
        is_known = (
            is_empty and name not in self._unlabelled and item["split"] in self._annotated_splits
        )
        return [(item, Sheet(name) if is_known else None)]

    @functools.cached_property
    def _annotated_splits(self) -> set[str]:
        """A competition's test photos come without annotations, and do not show nothing."""
        items = (i for i in self._contents.items if (file_of(i), i.get("row")) in self._sheets)
        return {"", "train", *(item["split"] for item in items)}

    @staticmethod
    def _number_as_coco(pairs: list[tuple[Item, Sheet | None]]) -> None:
        """Use the files' own ids for the photos, in their order, if those are distinct within each split."""
        ids = [(item["split"], sheet.id) for item, sheet in pairs if sheet and sheet.id is not None]
        if not ids or len(set(ids)) < sum(sheet is not None for _, sheet in pairs):
            return
        for item, sheet in pairs:
            if sheet and sheet.id is not None:
                item["file"], item["id"] = file_of(item), sheet.id
        order = ("", *SPLITS)
        pairs.sort(
            key=lambda each: (
                each[1] is None,
                order.index(each[0]["split"]),
                isinstance(each[0]["id"], str),
                each[0]["id"],
            )
        )

    def _settle_blanks(self, pairs: list[tuple[Item, Sheet | None]]) -> list[Sheet | None]:
        """Return each item's sheet, or None if it is unlabelled."""
        contents, unannotated = self._contents, self._reading.unannotated
        if unannotated == "unlabelled":
            return [None if sheet is None or sheet.is_blank else sheet for _, sheet in pairs]
        learnt = [(item, sheet) for item, sheet in pairs if sheet and item["sha256"]]
        if unannotated == "auto":
            doubt = unfinished.doubt(
                [item for item, _ in learnt], [sheet.is_blank for _, sheet in learnt]
            )
            if doubt:
                contents.question_shapes(doubt)
                contents.question(doubt if len(contents.layout["classes"]) < 2 else None)
            fileless = [
                file_of(i)
                for i, s in learnt
                if s.file == file_of(i) and s.file not in self._locator.sequences
            ]
            contents.warn_of(
                fileless, "photos are in no annotation file, and are taken to show nothing"
            )
            is_expected = TAUGHT in contents.wanted or not self._reading.annotations
            bare = [file_of(i) for i, s in pairs if not s and i["split"] in self._annotated_splits]
            contents.warn_of(
                [name for name in bare if not is_expected and name not in self._unlabelled],
                "photos have no annotation file, so they count as unlabelled, and not as empty",
            )
        return [sheet for _, sheet in pairs]

    def _label(
        self, sheets: list[Sheet | None], names: Mapping[Any, str], *, by_tags: bool
    ) -> None:
        """Give each item its tags as labels, or else the classes of its boxes."""
        order = {id_: place for place, id_ in enumerate(names)}
        labels = [
            sheet
            and sorted(
                set(sheet.tags if by_tags else (b.label for b in sheet.boxes)),
                key=order.__getitem__,
            )
            for sheet in sheets
        ]
        lists_all = self._unlisted == "ignored"  # as COCO does, of both photos and classes
        multilabel = (
            self._reading.multilabel
            or lists_all
            or not by_tags
            or any(len(each or ()) > 1 for each in labels)
        )
        for item, label in zip(self._contents.items, labels, strict=True):
            item.pop("label", None)
            if isinstance(label, list) and (label or multilabel):
                item["label"] = label if multilabel else label[0]
        used = {id_ for each in labels for id_ in each or ()}
        listed = [
            {"id": id_, "name": name}
            for id_, name in names.items()
            if id_ in used or lists_all or not by_tags
        ]
        self._contents.layout |= {"classes": listed, "multilabel": bool(multilabel)}
