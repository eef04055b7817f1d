"""What a YOLO dataset says of itself: its classes, its splits and its keypoints.

Paths in data.yaml are often another machine's, so they are matched by their endings. `download` is never run.
"""

import math
from posixpath import basename, dirname, normpath
from typing import Any

import yaml

from trainmake.datasets.boxes.folder import AnnotatedFolder, stem
from trainmake.datasets.boxes.sheet import numbers
from trainmake.datasets.files import as_text
from trainmake.datasets.finding import Finder, as_path
from trainmake.datasets.split_names import split_named
from trainmake.errors import UserError, examples, first_line
from trainmake.tables.index import SPLITS

_NAME_FILES = ("/classes.txt", ".names", "/_darknet.labels")


class Description:
    def __init__(self, folder: AnnotatedFolder) -> None:
        self._folder, self._files = folder, folder.files
        self.file, self._content = self._find()
        self.other_text = set(self._name_files())
        """The text files that are lists, and hold no boxes."""

    def _find(self) -> tuple[str, dict[str, Any]]:
        names = [*self._folder.named(".yaml"), *self._folder.named(".yml")]
        names = [name for name in names if basename(name).lower() == "data.yaml"] or names
        found = {
            name: content
            for name in names
            if {"names", "train"} & (content := self._parsed(name)).keys()
        }
        top = min((name.count("/") for name in found), default=0)
        nearest = [name for name in found if name.count("/") == top]
        if len(nearest) > 1:
            raise UserError(
                f"{self._files.key}: {examples(nearest)} each describe a dataset. Keep one, or name one data.yaml."
            )
        return (nearest[0], found[nearest[0]]) if nearest else ("", {})

    def _parsed(self, name: str) -> dict[str, Any]:
        try:
            # This loader leaves every value as text, so that a class called `no` stays one.
            content = yaml.load(as_text(self._files.read(name)), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as fault:
            line = getattr(fault, "problem_mark", None)
            place = f"{self._files.root / name}" + (f", line {line.line + 1}" if line else "")
            problem = getattr(fault, "problem", None) or first_line(fault)
            raise UserError(f"{place} is not valid YAML: {problem}.") from None
        return content if isinstance(content, dict) else {}

    def _name_files(self) -> list[str]:
        return [name for name in self._files.present if f"/{name.lower()}".endswith(_NAME_FILES)]

    def _lines(self, name: str) -> list[str]:
        return [line.strip() for line in as_text(self._files.read(name)).rstrip().splitlines()]

    def keypoint_values(self) -> int:
        shape = self._content.get("kpt_shape")
        return int(math.prod(sides)) if isinstance(shape, list) and (sides := numbers(shape)) else 0

    def classes(self) -> tuple[str, dict[int, str]] | None:
        """Return the file that names the classes, and each one's name by its number. Return None without one."""
        if "names" in self._content:
            names = self._content["names"]
            names = dict(enumerate(names)) if isinstance(names, list) else names
            if not isinstance(names, dict) or not all(
                str(id_).isdecimal() and isinstance(name, str) for id_, name in names.items()
            ):
                raise UserError(
                    f"{self._files.root / self.file}: `names` needs a list of the classes' names."
                )
            return self.file, dict(sorted((int(id_), name) for id_, name in names.items()))
        lists = {name: self._lines(name) for name in self._name_files()}
        longest = max(lists, key=lambda name: len(lists[name]), default=None)
        if longest is None:
            return None
        # labelImg writes a list into each folder, and appends to it as new classes appear.
        others = [n for n, lines in lists.items() if lines != lists[longest][: len(lines)]]
        if others:
            raise UserError(
                f"{self._files.key}: {longest} and {others[0]} list different classes. Make them the same."
            )
        return longest, dict(enumerate(lists[longest]))

    def splits(self) -> dict[str, str]:
        """Return the split of each photo that data.yaml lists, or else that Darknet's train.txt and others do."""
        found: dict[str, str] = {}
        keys = {split_named(key): key for key in self._content}
        for split in (split for split in SPLITS if split in keys):
            places = self._content[keys[split]]
            places = places if isinstance(places, list) else [places]
            for place in (each for each in places if isinstance(each, str)):
                if place.strip() not in ("", "null", "~"):
                    self._add(found, split, place)
        if not found:
            texts = (
                n
                for n in self._folder.named(".txt")
                if split_named(stem(n)) and not self._folder.photo_of(n)
            )
            lists = {split_named(stem(name)): name for name in texts}
            for split in (split for split in SPLITS if split in lists and "train" in lists):
                self._add(found, split, lists[split])
        return found

    def _add(self, found: dict[str, str], split: str, written: str) -> None:
        contents, place = self._folder.contents, self._located(written)
        if place is None:
            missing = f"{self.file} puts {split} in {written}, and no such photos are in {self._files.root}"
            if split == "train":
                raise UserError(f"{self._files.key}: {missing}. Correct that path.")
            contents.warnings.append(missing)
            return
        if place in self._files.present:
            self.other_text.add(place)
            finder = Finder(dict.fromkeys(self._folder.photos))
            photos = self._folder.listed(
                place, lambda line: finder.candidates(line, [dirname(place), ""])
            )
        else:
            photos = [n for n in self._folder.photos if place == "." or n.startswith(f"{place}/")]
        contents.notes.append(
            f"{split} is {place}" + f", for {written}" * (place != as_path(written))
        )
        shared = [name for name in photos if found.setdefault(name, split) != split]
        if shared:
            contents.warnings.append(
                f"{self.file or place} lists {len(shared)} of {split}'s photos in an earlier split too, where they stay"
            )

    def _located(self, written: str) -> str | None:
        """Return the folder or list whose path is the longest ending of `written`, beside data.yaml."""
        parts, home = as_path(written).split("/"), dirname(self.file) or "."
        if "/".join(parts) == ".":
            return home
        top = self._content.get("path")
        bases = [home, f"{home}/{basename(as_path(top))}" if isinstance(top, str) else home, "."]
        # Where val/images is missing, images alone is another split's folder.
        last = max((n for n, part in enumerate(parts) if split_named(part)), default=len(parts) - 1)
        endings = (
            parts[start:] for start in range(last + 1) if parts[start] not in ("", ".", "..")
        )
        names = (normpath("/".join([base, *ending])) for ending in endings for base in bases)
        return next(
            (n for n in names if n in self._files.folders or n in self._files.present), None
        )
