"""The roles of a manifest's columns: the file, label, values, group and split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmake.datasets.manifest.header import RoleOf, Table, plain
from trainmake.errors import UserError, examples, nearest


def as_list(named: Any) -> list[Any]:
    """Return the columns that a value under `columns` names."""
    return [each for each in (named if isinstance(named, list) else [named]) if each]


def stated_roles(named: Mapping[str, Any]) -> RoleOf:
    titles = ((each, role) for role in named for each in as_list(named[role]))
    roles = {plain(each): role for each, role in titles if isinstance(each, str)}
    return lambda title: roles.get(plain(title))


def positions(named: Mapping[str, Any], table: Table) -> dict[str, list[int]]:
    """Return the places from 0 of the columns that the config names, by their role."""
    return {role: [_position(each, role, table) for each in as_list(named[role])] for role in named}


def _position(wanted: int | str, role: str, table: Table) -> int:
    """A number is a column's name if one has it, as classes may. The files' column never has."""
    titles = table.titles
    if role == "file" and isinstance(wanted, int) and wanted <= len(titles):
        return wanted - 1
    for same in (str, plain):
        found = [n for n, each in enumerate(titles) if same(each) == same(wanted)]
        if len(found) == 1:
            return found[0]
    if str(wanted).isdecimal() and 0 < int(wanted) <= len(titles):
        return int(wanted) - 1
    raise UserError(
        f"{table.name} has {'several columns' if found else 'no column'} '{wanted}'. {nearest(str(wanted), titles)}"
    )


@dataclass
class Columns:
    names: list[str]
    file: int
    label: list[int] = field(default_factory=list)
    """The label column, or a yes/no column for each class."""
    group: list[int] = field(default_factory=list)
    """The group columns. A row takes its group from the first of these that is not empty."""
    split: list[int] = field(default_factory=list)
    value: list[int] = field(default_factory=list)
    """The columns of numeric targets."""

    def unused(self) -> list[int]:
        used = {self.file, *self.label, *self.group, *self.split, *self.value}
        return [number for number in range(len(self.names)) if number not in used]

    def listed(self, numbers: Sequence[int]) -> str:
        return examples((self.names[number] for number in numbers), 8)

    def by_role(self) -> dict[str, list[int]]:
        others = {"label": self.label, "value": self.value, "group": self.group}
        return {"file": [self.file], **others, "split": self.split}

    def describe(self) -> str:
        roles = self.by_role() | {"not read": self.unused()}
        return "; ".join(
            f"{role}: column {self.listed(found)}" for role, found in roles.items() if found
        )
