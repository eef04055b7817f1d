"""A stage: one step of the pipeline, described fully enough to name its result."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from trainmake.artifact.digest import value_hash

RESULTS = Path(os.environ.get("TRAINMAKE_TRIAL", "results"))
"""Only `trainmake check` moves it, to try a model on a sample without touching the real results."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    kind: str
    version: int
    """Raised by any change to the package that alters this stage's bytes."""
    target: str
    """Its folder under results/, or its file if `single_file`."""
    settings: Mapping[str, Any]
    """The settings that affect its bytes, as written."""
    inputs: Mapping[str, "Stage"] = field(default_factory=dict)
    after: "Stage | None" = None
    """The training phase that it continues from."""
    content: tuple[str, ...] = ()
    """The files that later stages read. Their hashes go into those stages' fingerprints."""
    watches: str | None = None
    """For a stage that reads the user's files: a digest of their names, sizes and times."""
    single_file: bool = False
    args: Mapping[str, Any] = field(default_factory=dict)
    """What its job needs to know that does not affect the bytes: names, shards."""

    @property
    def path(self) -> Path:
        return RESULTS / self.target

    @property
    def meta_path(self) -> Path:
        if self.single_file:
            return RESULTS / f"{self.target}.meta.json"
        return self.path / "meta.json"

    @property
    def parents(self) -> list["Stage"]:
        return [*self.inputs.values(), *([self.after] if self.after else [])]

    @cached_property
    def stamp(self) -> str:
        """Changes whenever the fingerprint might, and is known without reading any data."""
        parents = [parent.stamp for parent in self.parents]
        return value_hash(
            [self.kind, self.version, self.target, self.settings, self.watches, parents]
        )

    def lineage(self) -> Iterator["Stage"]:
        """Its ancestors, each once and before those that need it, and then itself."""
        seen: set[Stage] = set()

        def visit(stage: Stage) -> Iterator[Stage]:
            if stage not in seen:
                seen.add(stage)
                for parent in stage.parents:
                    yield from visit(parent)
                yield stage

        return visit(self)
