"""What a survey has concluded so far."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.names import matcher
from trainmake.datasets.survey.writing import covering
from trainmake.tables.index import NORMAL, TAUGHT, Contents

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos


@dataclass
class Survey:
    files: DatasetFiles
    settings: "Photos"
    """The dataset as the config states it."""
    wanted: Collection[str]
    """The keys of the targets that the dataset's models learn."""
    found: dict[str, Any] = field(default_factory=dict)
    """The lines of config that the survey adds."""
    contents: Contents = field(default_factory=lambda: Contents([], {}))
    """The index's result, in which the survey leaves its notes and its doubts."""
    unread: list[tuple[str, str, list[str]]] = field(default_factory=list)
    """The annotation files that the reading passes over: each one's name and form, and the photos with its name."""

    @property
    def reading(self) -> "Photos":
        """The settings with all that has been found, which is what the index follows."""
        return self.settings.model_copy(update=self.found)

    @property
    def wants_labels(self) -> bool:
        return "label" in self.wanted or NORMAL in self.wanted

    @property
    def wants_shapes(self) -> bool:
        return not {"boxes", "mask", NORMAL}.isdisjoint(self.wanted)

    @property
    def ignores_labels(self) -> bool:
        return self.wants_shapes and set(self.wanted) <= {"boxes", "mask", TAUGHT}

    def trial(self) -> "Survey":
        """Return a copy in which a reading can be tried, and then dropped."""
        return dataclasses.replace(
            self, found=dict(self.found), contents=Contents([], {}), unread=[]
        )

    def other_files(self, suffixes: tuple[str, ...]) -> list[str]:
        """Return the files with those endings that are neither ignored nor corrections, the nearest to the top first."""
        is_ignored = matcher(
            [*self.settings.ignore, inside(self.files.root, self.settings.corrections)]
        )
        names = (
            n for n in self.files.present if n.lower().endswith(suffixes) and not is_ignored(n)
        )
        return sorted(names, key=lambda name: (name.count("/"), name))

    def leave_out(self, names: Collection[str]) -> None:
        if names:
            entries = covering(names, set(self.files.present).difference(names))
            self.found["ignore"] = [*self.reading.ignore, *entries]

    def add_placeholders(self, names: Collection[str]) -> None:
        if names and self.settings.placeholders is None:
            self.found["placeholders"] = sorted({*self.found.get("placeholders", ()), *names})
