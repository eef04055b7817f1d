"""Which of a dataset's folders are splits, which are classes, and which are neither."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainmake.datasets.base import Split
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.folders.tree import Folder
from trainmake.datasets.names import UNLABELLED_WORDS, folded
from trainmake.datasets.split_names import UNSPLIT, split_named
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.index import Contents

if TYPE_CHECKING:
    from trainmake.datasets.folders.settings import ImageFolder

UNLABELLED = re.compile(UNLABELLED_WORDS, re.IGNORECASE)


@dataclass
class SplitFolder:
    """Files with one given split. The folders directly inside `folder` are classes."""

    folder: Folder
    split: str


class Layout:
    """Divides the folder tree into a `SplitFolder` for each split, and notes its decisions in `contents`."""

    def __init__(self, files: DatasetFiles, settings: "ImageFolder", contents: Contents) -> None:
        self._files = files
        self._settings = settings
        self._contents = contents

    def parts(self, root: Folder) -> list[SplitFolder]:
        named = self._settings.splits
        if named:
            return self._unnested(self._named_parts(root, named))
        loose = Folder()
        while (inner := root.only_folder()) and self._wraps(inner):
            loose.files += root.files
            root = inner
        if root.path:
            self._contents.notes.append(f"everything is inside {root.path}, which is no class")
        self._drop_copies(root)
        found = None if named is not None else self._top_splits(root) or _splits_in_classes(root)
        return [
            *(self._unnested(found) if found else [SplitFolder(root, UNSPLIT)]),
            SplitFolder(loose, UNSPLIT),
        ]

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

    def leave_out(self, folder: Folder, reason: str) -> None:
        names = folder.all_files()
        self._contents.ignore(reason, names)
        self._contents.warnings.append(f"{folder.path} ({len(names)} files) is ignored: {reason}")

    def _named_parts(self, root: Folder, named: dict[Split, list[str]]) -> list[SplitFolder]:
        parts = []
        for split, path in sorted((key, each) for key, paths in named.items() for each in paths):
            folder = root.find(path)
            if folder is None:
                raise UserError(
                    f"{self._files.key}.splits.{split}: there are no images in {self._files.root / path}. {nearest(path, root.folders)}"
                )
            parts.append(SplitFolder(folder, split))
        taken = Counter(name for part in parts for name in part.folder.all_files())
        twice = [name for name, count in taken.items() if count > 1]
        if twice:
            raise UserError(f"{self._files.key}.splits: two of the folders hold {twice[0]}.")
        self._contents.ignore("not in `splits`", (n for n in root.all_files() if n not in taken))
        return parts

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
                self.leave_out(root.folders.pop(name), "it is a copy of the folders beside it")

    def _hashes(self, names: list[str]) -> set[str]:
        return set(self._files.hash(n for n in names if n in self._files.present).values())

    def _top_splits(self, root: Folder) -> list[SplitFolder] | None:
        splits = _split_folders(root)
        others = [folder for folder in root.folders.values() if folder not in splits]
        train = [folder for folder, split in splits.items() if split == "train"]
        rest = Folder(root.path, root.files)
        if not train:
            # The top folders may be training classes, beside a val/ or test/ with the same classes.
            classes = {folded(folder.name) for folder in others}
            held = [folder for folder in splits if classes & set(map(folded, folder.folders))]
            has_classes = len(others) > 1 or any(folder.folders for folder in others)
            if has_classes and (flat := [each for each in splits if not each.folders]):
                self._doubt(
                    f"{flat[0].path} is read as a class. If it is none, set `ignore: [{flat[0].path[:-1]}]`, and if it is, `splits: {{}}`."
                )
            rest.folders = {n: folder for n, folder in root.folders.items() if folder not in held}
            return (
                [SplitFolder(rest, "train"), *(SplitFolder(f, splits[f]) for f in held)]
                if held
                else None
            )
        classes = {folded(name) for folder in train for name in folder.folders}
        if others and not classes and "val" not in splits.values():
            return None  # beside bus/ and car/, train/ is a class
        for folder in others:
            if UNLABELLED.fullmatch(folder.name):
                rest.files = rest.files + folder.all_files()
            elif folded(folder.name) not in classes and (
                not folder.folders or _holds_only_itself(folder)
            ):
                self.leave_out(folder, "it is beside the splits, and has no labels")
            else:
                raise UserError(
                    f"{self._files.key}: {folder.path} is beside the splits ({examples(f.path for f in splits)}), and its "
                    f"photos could belong to any of them. Leave it out with `ignore: [{folder.path[:-1]}]`, name each split's "
                    "folders under `splits`, or set `splits: {}` if these folders are all classes."
                )
        return [
            *(SplitFolder(folder, split) for folder, split in splits.items()),
            SplitFolder(rest, UNSPLIT),
        ]

    def _unnested(self, parts: list[SplitFolder]) -> list[SplitFolder]:
        """Step from train/ into train/train/, and into a train/images/ that holds the classes."""
        wrappers = {
            inner.name
            for part in parts
            if part.split == "train" and (inner := part.folder.only_folder())
            if len(inner.folders) > 1
        }
        loose = []
        for part in parts:
            while (inner := part.folder.only_folder()) and (
                inner.name in wrappers
                or (inner.name == part.folder.name and part.split)
                or (inner.folders and split_named(inner.name) == part.split)
            ):
                loose.append(SplitFolder(Folder(files=part.folder.files), part.split))
                part.folder = inner
        return parts + loose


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
        words = re.findall(r"[^\W_]+", name)
        named = [word for word in words if split_named(word)]
        if len(named) == 1:
            worded[folder] = (str(split_named(named[0])), set(words) - set(named))
    for folder, (split, rest) in worded.items():
        if any(
            theirs != split and (others == rest or folder.folders.keys() & other.folders.keys())
            for other, (theirs, others) in worded.items()
        ):
            splits.setdefault(folder, split)
    return {folder: splits[folder] for folder in root.folders.values() if folder in splits}


def _splits_in_classes(root: Folder) -> list[SplitFolder] | None:
    """Read a tree with splits inside classes, such as cat/train/ and cat/val/, or return None."""
    inner = [(top, each) for top in root.folders.values() for each in top.folders.values()]
    splits = {split_named(each.name) for _, each in inner}
    if len(splits) < 2 or "train" not in splits or None in splits:
        return None
    flat = {name: Folder(top.path, top.files) for name, top in root.folders.items() if top.files}
    return [
        SplitFolder(Folder(root.path, root.files, flat), UNSPLIT),
        *(
            SplitFolder(
                Folder(each.path, [], {top.name: Folder(top.path, each.all_files())}), str(split)
            )
            for top, each in inner
            if (split := split_named(each.name))
        ),
    ]
