"""A pattern that both prints and parses the paths of one kind of job."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_WILDCARD = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class PathPattern:
    text: str
    """A path inside results/ with Snakemake's wildcards, such as `index/{dataset}/meta.json`."""

    def format(self, **wildcards: object) -> str:
        return self.text.format(**wildcards)

    def parse(self, path: str, choices: Mapping[str, str]) -> dict[str, str] | None:
        """Return the wildcards that give `path`, or None. Each must match its regex in `choices`, if any."""
        parts = _WILDCARD.split(self.text)
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (f"(?P<{name}>{choices.get(name, '[^/]+?')})" for name in parts[1::2])
        found = re.fullmatch("".join(parts), path)
        return found.groupdict() if found else None

    @property
    def glob(self) -> str:
        return _WILDCARD.sub("*", self.text)


def one_of(names: Iterable[str]) -> str:
    """Return a regular expression that matches exactly the given names."""
    return "|".join(map(re.escape, names)) or "(?!)"
