"""Which of a dataset's folders are splits, which are classes, and which are neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import dirname

from trainmake.datasets.base import Split
from trainmake.datasets.lines import line
from trainmake.datasets.names import folded
from trainmake.datasets.survey import words
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.tables import Tables
from trainmake.datasets.survey.tree import Folder
from trainmake.datasets.survey.words import split_named
from trainmake.datasets.survey.writing import Roles, parts_of
from trainmake.errors import UserError, examples
from trainmake.tables.index import UNSPLIT


@dataclass
class _Part:
    """Files with one given split. The folders directly inside `folder` are classes."""

    folder: Folder
    split: str


class ClassFolders:
    """Reads a tree as classes, perhaps inside splits, and leaves its notes and doubts in the survey."""

    def __init__(self, survey: Survey, photos: Sequence[str], tables: Tables) -> None:
        self._survey, self._tables = survey, tables
        self._settings, self._contents = survey.settings, survey.contents
        self.roles: dict[str, Roles] = {}
        """The roles of each folder that has photos to be read."""
        self.is_last = self._settings.label_folder == "last"
        self.are_parts = False
        """Whether the folders seem to be only the parts of one download."""
        root = Folder.of(photos)
        if self._settings.splits and all(map(root.find, _all(self._settings.splits))):
            self._assign(self._unnested(self._named_parts(root, self._settings.splits)))
        else:
            self._read(root)
        self._survey.add_placeholders(self._placeholders())

    @property
    def labels(self) -> dict[str, str]:
        """The class of each folder's photos."""
        having = (
            (folder, each.label) for folder, each in self.roles.items() if each.label is not None
        )
        return {folder: parts_of(folder)[depth] for folder, depth in having}

    def _read(self, root: Folder) -> None:
        while (inner := root.only_folder()) and self._wraps(inner):
            self._loose(root, UNSPLIT)
            root = inner
        if root.path:
            self._contents.notes.append(f"everything is inside {root.path}, which is no class")
        self._drop_copies(root)
        parts = None if self._settings.splits is not None else self._top_splits(root)
        if parts or self._settings.splits is not None or not self._splits_in_classes(root):
            self._assign(self._unnested(parts) if parts else [_Part(root, UNSPLIT)])

    def _loose(self, folder: Folder, split: str) -> None:
        if folder.files:
            path = folder.path[:-1]
            self.roles[path] = Roles(split, tuple(range(len(parts_of(path)))))

    def _assign(self, parts: list[_Part]) -> None:
        if self._settings.label_folder == "auto" and not self._settings.label_pattern:
            self._settle_nesting(parts)
        for part in parts:
            self._loose(part.folder, part.split)
            depth = part.folder.path.count("/")
            for below in (
                each for each in part.folder.walk() if each.files and each is not part.folder
            ):
                label = below.path.count("/") - 1 if self.is_last else depth
                self.roles[below.path[:-1]] = Roles(part.split, tuple(range(depth)), label)
        given = {
            f"{part.folder.path} is {part.split}"
            for part in parts
            if part.split and part.folder.path
        }
        if given and self._settings.splits is None:
            self._contents.notes.append(examples(sorted(given), 6))
        self._settle_unlabelled_splits(parts)
        self._notice_parts()

    def _wraps(self, folder: Folder) -> bool:
        if self._settings.splits is None and split_named(folder.name) == "train":
            return False
        return any(len(each.folders) > 1 for each in folder.walk()) or any(
            split_named(each.name) == "train" for each in folder.walk()
        )

    def _doubt(self, problem: str) -> None:
        """Flag ambiguous labels. This stops a classifier under `label_folder: auto`, and otherwise warns."""
        if self._settings.label_folder == "auto":
            self._contents.question(problem)
        else:
            self._contents.warnings.append(problem)

    def _leave_out(self, folder: Folder, reason: str) -> None:
        names = folder.all_files()
        self._survey.leave_out(names)
        self._contents.warnings.append(f"{folder.path} ({len(names)} files) is ignored: {reason}")
        for path in set(map(dirname, names)):
            self.roles.pop(path, None)

    def _named_parts(self, root: Folder, named: dict[Split, list[str]]) -> list[_Part]:
        found = ((root.find(path), split) for split in named for path in named[split])
        parts = [_Part(folder, split) for folder, split in found if folder]
        self._survey.leave_out(
            set(root.all_files()).difference(*(p.folder.all_files() for p in parts))
        )
        return sorted(parts, key=lambda part: part.folder.path.count("/"))

    def _drop_copies(self, root: Folder) -> None:
        """Ignore a folder that duplicates its siblings, as when an archive was unpacked twice."""
        for name, folder in list(root.folders.items()):
            inner = folder.folders.keys()
            if (
                len(inner) < 2
                or name in inner
                or not inner <= root.folders.keys()
                or split_named(name)
            ):
                continue
            originals = [n for each in folder.folders for n in root.folders[each].all_files()]
            if self._hashes(folder.all_files()) <= self._hashes(originals):
                self._leave_out(root.folders.pop(name), "it is a copy of the folders beside it")

    def _hashes(self, names: list[str]) -> set[str]:
        files = self._survey.files
        return set(files.hash(name for name in names if name in files.present).values())

    def _top_splits(self, root: Folder) -> list[_Part] | None:
        splits = _split_folders(root)
        others = [folder for folder in root.folders.values() if folder not in splits]
        train = [folder for folder, split in splits.items() if split == "train"]
        if not train:
            # The top folders may be training classes, beside a val/ or test/ with the same classes.
            classes = {folded(folder.name) for folder in others}
            held = [folder for folder in splits if classes & set(map(folded, folder.folders))]
            has_classes = len(others) > 1 or any(folder.folders for folder in others)
            if has_classes and (flat := [each for each in splits if not each.folders]):
                self._doubt(
                    f"{flat[0].path} is read as a class. If it is none, set {self._ignoring(flat[0])}, and if it is, `splits: {{}}`."
                )
            rest = Folder(
                root.path, root.files, {n: f for n, f in root.folders.items() if f not in held}
            )
            return [_Part(rest, "train"), *(_Part(f, splits[f]) for f in held)] if held else None
        classes = {folded(name) for folder in train for name in folder.folders}
        if others and not classes and "val" not in splits.values():
            return None  # beside bus/ and car/, train/ is a class
        self._loose(root, UNSPLIT)
        for folder in others:
            if words.UNLABELLED.fullmatch(folder.name):
                fixed = tuple(range(folder.path.count("/")))
                self.roles |= {
                    each.path[:-1]: Roles(UNSPLIT, fixed) for each in folder.walk() if each.files
                }
            elif folded(folder.name) not in classes and (
                not folder.folders or _holds_only_itself(folder)
            ):
                self._leave_out(folder, "it is beside the splits, and has no labels")
            else:
                named = {
                    s: [f.path[:-1] for f in splits if splits[f] == s] for s in splits.values()
                }
                named["train"] += [folder.path[:-1] for folder in others]
                raise UserError(
                    f"{self._survey.files.key}: {folder.path} is beside the splits ({examples(f.path for f in splits)}), and its "
                    f"photos could belong to any of them. Leave it out with {self._ignoring(*others)}, train on it with "
                    f"{line('splits', named)}, or set `splits: {{}}` if these folders are all classes."
                )
        return [_Part(folder, split) for folder, split in splits.items()]

    def _ignoring(self, *folders: Folder) -> str:
        return line("ignore", [*self._settings.ignore, *(each.path[:-1] for each in folders)])

    def _unnested(self, parts: list[_Part]) -> list[_Part]:
        """Step from train/ into train/train/, and into a train/images/ that holds the classes."""
        wrappers = {
            inner.name
            for part in parts
            if part.split == "train" and (inner := part.folder.only_folder())
            if len(inner.folders) > 1
        }
        for part in parts:
            while (inner := part.folder.only_folder()) and (
                inner.name in wrappers
                or (inner.name == part.folder.name and part.split)
                or (inner.folders and split_named(inner.name) == part.split)
            ):
                self._loose(part.folder, part.split)
                part.folder = inner
        return parts

    def _splits_in_classes(self, root: Folder) -> bool:
        """Read a tree with splits inside classes, such as cat/train/ and cat/val/, if it is one."""
        inner = [each for top in root.folders.values() for each in top.folders.values()]
        splits = {split_named(each.name) for each in inner}
        if len(splits) < 2 or "train" not in splits or None in splits:
            return False
        self._loose(root, UNSPLIT)
        depth, self.is_last = root.path.count("/"), False
        for folder in (each for each in root.walk() if each.files and each is not root):
            parts = parts_of(folder.path[:-1])[depth + 1 :]
            fixed = (*range(depth), *[depth + 1] * bool(parts))
            self.roles[folder.path[:-1]] = Roles(
                split_named(parts[0]) or "" if parts else UNSPLIT, fixed, depth
            )
        return True

    def _settle_nesting(self, parts: list[_Part]) -> None:
        """Ask about Fruit/Apple/ and Fruit/Pear/, but not about cat/2024/ and dog/2024/, unless a table tells."""
        below = {
            each.path[:-1]: (top.name, each.name)
            for part in parts
            for top in part.folder.folders.values()
            for each in top.walk()
            if each.files
        }
        pairs = {
            names: path
            for path, names in below.items()
            if path.rpartition("/")[0].endswith(names[0]) or names[0] != names[1]
        }
        tops, lasts = ({pair[side] for pair in pairs} for side in (0, 1))
        repeated = 2 * len(lasts) <= len(pairs) and len(lasts) <= len(tops)
        are_numbered = all(
            re.search(r"\d", name) or words.CONTAINER.fullmatch(name) for name in lasts
        )
        if (
            len(pairs) == len(tops)
            or (repeated and are_numbered)
            or all(map(words.OWNER.fullmatch, lasts))
        ):
            return
        for side, level in enumerate(("first", "last")):
            table = self._tables.with_classes({path: names[side] for path, names in below.items()})
            if table:
                self.is_last = level == "last"
                self._contents.notes.append(
                    f"the {level} of the nested folders is the class, as {table} shows"
                )
                return
        self._contents.question(
            f"the class folders have folders inside them, such as {examples(sorted(pairs.values()))}. Set `label_folder: "
            f"first` for the outer ones ({examples(sorted(tops))}), or `label_folder: last` for the {len(lasts)} inner ones."
        )

    def _settle_unlabelled_splits(self, parts: list[_Part]) -> None:
        """A held-out folder without classes is labelled by a list inside it, as in Tiny ImageNet, or is left out."""
        pattern, labels = self._settings.label_pattern, self.labels

        def classes_of(part: _Part) -> set[str]:
            if pattern:
                return {
                    folded(m[1])
                    for n in part.folder.all_files()
                    if (m := re.search(pattern, n)) and m[1]
                }
            return {
                folded(labels[path])
                for each in part.folder.walk()
                if (path := each.path[:-1]) in labels
            }

        classes = set[str]().union(*(classes_of(part) for part in parts if part.split == "train"))
        for part in (part for part in parts if part.split in ("val", "test") and len(classes) > 1):
            if len(classes_of(part)) > 1 or classes_of(part) & classes:
                continue
            listed = self._tables.labelling(part.folder.path, classes)
            if listed:
                self._survey.found["manifest"] = self._survey.found.get("manifest", {}) | {
                    part.split: listed
                }
                for path in set(map(dirname, part.folder.all_files())):
                    self.roles[path] = self.roles[path]._replace(
                        label=None, fixed=tuple(range(len(parts_of(path))))
                    )
            elif self._settings.splits is None:
                self._leave_out(part.folder, "it has no labels, and the training photos have")

    def _notice_parts(self) -> None:
        """Numbered parts of a download, and folders named after splits, are seldom classes."""
        names = sorted(set(self.labels.values()))
        if self._settings.label_folder == "first" or self._settings.label_pattern or len(names) < 2:
            return
        self.are_parts = all(map(words.PART.search, names)) or all(map(split_named, names))
        if self.are_parts:
            self._contents.question(
                f"the folders {examples(names)} look like parts of one download, and not like classes. Give the labels with "
                "`manifest` or `label_pattern`. If they are the classes, set `label_folder: first`."
            )

    def _placeholders(self) -> list[str]:
        """Return the classes whose folders' names, such as `no_label`, say that they are none."""
        classes = set(self.labels.values())
        found = sorted(filter(words.UNLABELLED.fullmatch, classes))
        # Beside one other class, as in sorted/ and unsorted/, it is the second.
        if (
            self._settings.splits == {}
            or self._settings.placeholders is not None
            or len(found) >= len(classes) - 1
        ):
            return []
        if found:
            self._contents.warnings.append(
                f"the photos in {examples(found)}/ are read as unlabelled. If that is a class, set `placeholders: []`"
            )
        return found


def _all(named: dict[Split, list[str]]) -> list[str]:
    return [path for paths in named.values() for path in paths]


def _holds_only_itself(folder: Folder) -> bool:
    inner = folder.only_folder()
    return inner is not None and inner.name == folder.name and not inner.folders


def _split_folders(root: Folder) -> dict[Folder, str]:
    """Return the folders that are splits. A name with extra words must pair with another split's.

    So `asl_train/` pairs with `asl_test/` by its name, and `Brain_Training/` with `Testing/` by its
    classes, but `toy train/` and `test tube/` are classes.
    """
    splits = {f: split for name, f in root.folders.items() if (split := split_named(name))}
    worded = {}
    for name, folder in root.folders.items():
        own = re.findall(r"[^\W_]+", name)
        named = [word for word in own if split_named(word)]
        if len(named) == 1:
            worded[folder] = (str(split_named(named[0])), set(own) - set(named))
    for folder, (split, rest) in worded.items():
        if any(
            theirs != split and (others == rest or folder.folders.keys() & other.folders.keys())
            for other, (theirs, others) in worded.items()
        ):
            splits.setdefault(folder, split)
    return {folder: splits[folder] for folder in root.folders.values() if folder in splits}
