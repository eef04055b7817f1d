"""What the index, the caches, the commands and the report ask of a kind of target.

Planning imports every kind, so each imports what decodes or draws inside its methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.rows import Array, Rows

Record = Mapping[str, Any]
"""An index's item, or a line of a cache's rows.jsonl."""


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    footnote: str | None = None


@dataclass
class Findings:
    """What `trainmake check` shows of a dataset: tables for people, and facts for `--json`."""

    tables: list[TextTable] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


class Target(ABC):
    """One kind of truth in one dataset. A subclass's docstring gives its form in the index."""

    key: ClassVar[str]
    """The key under which a record holds the target."""
    layout_keys: ClassVar[tuple[str, ...]]
    """The keys of the layout that describe the target. A dataset has this kind if the first is set."""
    is_in_rows: ClassVar[bool] = True
    """Whether every cache's rows.jsonl repeats the target. If not, it has a cache of its own."""
    drawn_as: ClassVar[str | None] = None
    """If the kind defines `draw`, the plural noun that names the picture which `check` saves."""
    facts_if_absent: ClassVar[Mapping[str, Any]] = {}
    """What `check --json` gives for a dataset that lacks this kind."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @classmethod
    def is_in(cls, layout: Layout) -> bool:
        return bool(layout.get(cls.layout_keys[0]))

    @classmethod
    def has(cls, record: Record) -> bool:
        """Whether the record's truth is known. A photo that is known to show nothing has a target too."""
        return cls.key in record

    @property
    def class_names(self) -> list[str]:
        """The classes that the target tells apart, in the order of a model's outputs."""
        return []

    def definition(self) -> object:
        """Return, as a JSON value, what a model learns from the layout."""
        return self.class_names

    @abstractmethod
    def canonical(self, record: Record) -> object:
        """Return a record's target as a JSON value that is equal for equal truths, in any index."""

    @abstractmethod
    def columns(self, records: Sequence[Record]) -> dict[str, Rows]:
        """Return the columns that a batch gains, with a row for each record, labelled or not."""

    def caption(self, record: Record) -> str:
        """Return the words under a photo that has the target, in the report."""
        return ""

    def shows_something(self, record: Record) -> bool:
        """Whether a record that has the target is anything but empty."""
        return True

    def summary(self, items: Sequence[Item]) -> dict[str, Any]:
        """Return entries for the index's summary, which may include a list of `warnings`."""
        return {}

    @abstractmethod
    def inspect(self, contents: Contents, root: Path, threads: int) -> Findings:
        """Count what the dataset at `root` holds of this kind, for `check`."""

    def draw(self, square: Array, item: Item, root: Path) -> Array:
        """Return a copy of an (S,S,3) square, with the target on the photo in its top left corner."""
        raise NotImplementedError


def count_of_empty(empty: int, known: int, thing: str) -> str | None:
    return f"{empty} of {known} photos have no {thing}, and are learnt as empty." if empty else None


def extents(records: Sequence[Record]) -> Array:
    """Return (N,2): each photo's width and height, as fractions of its longer side."""
    sizes = np.array([each.get("size", [1, 1]) for each in records], np.float32).reshape(-1, 2)
    return np.asarray(sizes / sizes.max(1, keepdims=True))
