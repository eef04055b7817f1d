"""The roles of a manifest's columns: the file, label, values, group and split."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmake.errors import examples


def as_yaml(value: Any) -> str:
    """Write a value for a line of config, with quotes only where they are needed."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{as_yaml(k)}: {as_yaml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    is_word = re.fullmatch(r"(?!(?i:true|false|null|yes|no|on|off)$)[A-Za-z_][\w./-]*", str(value))
    return value if isinstance(value, str) and is_word else json.dumps(value, ensure_ascii=False)


@dataclass
class Columns:
    names: list[str]
    """The column names from the header, or the numbers from 1 if there is no header."""
    file: int
    given: Mapping[str, Any]
    """The config's `columns`."""
    label: list[int] = field(default_factory=list)
    """The label column, or a yes/no column for each class."""
    group: list[int] = field(default_factory=list)
    """The group columns. A row takes its group from the first of these that is not empty."""
    split: list[int] = field(default_factory=list)
    value: list[int] = field(default_factory=list)
    """The columns of numeric targets. They are looked for only if the config asks."""
    doubt: str | None = None
    """Why the labels cannot be trusted until the config says more."""
    guessed: bool = False
    """Whether the label column was guessed from its values, and not recognised by its name."""
    unread_marks: list[int] = field(default_factory=list)
    """The yes/no columns that have no role."""

    @property
    def has_named_label(self) -> bool:
        """Whether a header says which columns hold the labels."""
        return bool(self.label) and not self.guessed and not self.names[self.file].isdecimal()

    def unused(self) -> list[int]:
        used = {self.file, *self.label, *self.group, *self.split, *self.value}
        return [number for number in range(len(self.names)) if number not in used]

    def listed(self, numbers: Sequence[int]) -> str:
        return examples((self.names[number] for number in numbers), 8)

    def describe(self) -> str:
        roles = {
            "file": [self.file],
            "label": self.label,
            "value": self.value,
            "group": self.group,
            "split": self.split,
            "not read": self.unused(),
        }
        return "; ".join(
            f"{role}: column {self.listed(found)}" for role, found in roles.items() if found
        )

    def advice(self, **roles: Sequence[int]) -> str:
        """Return the line of config that gives columns those roles, and keeps the ones already named."""

        def named(number: int) -> str | int:
            name = self.names[number]
            return name if self.names.count(name) == 1 and not name.isdecimal() else number + 1

        chosen = {role: list(map(named, numbers)) for role, numbers in roles.items()}
        alone = {role: each[0] if len(each) == 1 else each for role, each in chosen.items()}
        return f"columns: {as_yaml({**self.given, **alone})}"
