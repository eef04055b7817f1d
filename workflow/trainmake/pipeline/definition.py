"""What a result is made from: all that fingerprinting and `Judge` need to know about a stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Store

StageT = TypeVar("StageT", bound="Definition[Any]", default=Any)


class Definition(Generic[StageT]):
    kind: ClassVar[str]
    """The stage's name in meta.json, and in a recipe's `Need`."""
    version: ClassVar[int] = 1
    """Increase this when an edit changes the result's bytes, since Snakemake cannot see package edits."""
    content: tuple[str, ...] = ()
    """The files that later stages read. Their hashes go into those stages' fingerprints."""
    settings: dict[str, Any]
    """What the fingerprint and meta.json record. A stage's own code reads its typed attributes instead."""
    precision: str | None = None
    """For a stage that runs a network: `fp32`, `bf16` or `auto`. Once resolved, it joins the settings."""
    inputs: dict[str, StageT]
    after: StageT | None = None
    """The training phase that the stage continues from."""
    target: str
    """The result's folder or file inside results/."""
    path: Path
    """The result's folder or file, relative to the work folder."""
    output: Path
    """The result's meta.json."""

    @property
    def upstream(self) -> list[StageT]:
        """The stages that must be published before the fingerprint can be known."""
        earlier = self.after.upstream if self.after else []
        return list(dict.fromkeys([*self.inputs.values(), *earlier]))

    @property
    def first_phase(self) -> Definition:
        """The first stage in the chain of `after`. Its choice of hardware holds for the whole chain."""
        return self.after.first_phase if self.after else self

    def lineage(self: StageT) -> Iterator[StageT]:
        """Yield the stage's ancestors, each once and in dependency order, and then the stage itself."""
        seen: set[StageT] = set()

        def visit(stage: StageT) -> Iterator[StageT]:
            if stage not in seen:
                seen.add(stage)
                for parent in filter(None, [*stage.inputs.values(), stage.after]):
                    yield from visit(parent)
                yield stage

        return visit(self)

    def files_read(self, parent: StageT) -> Iterable[str]:
        """Return those of an input's files whose hashes go into this stage's fingerprint."""
        return parent.content

    def make_readable(self, worker: Any) -> None:
        """Bring back any part of the published result that only the store had, before a job reads it."""

    def published(self) -> Meta | None:
        return Meta.read(self.output)


class FileDefinition(Definition[StageT]):
    """A result that is made from the user's own files, so its fingerprint requires hashing them."""

    watches: str
    """A digest of the names, sizes and times of the user's files."""
    problem: str | None = None
    """Why the files could not be listed."""

    @property
    def stamp(self) -> str:
        """A hash that changes whenever the fingerprint might, and is computed without opening any file."""
        return value_hash([self.kind, self.version, self.target, self.settings, self.watches])

    def known(self, store: Store) -> Meta | None:
        """Return the result's meta.json, if the files have been hashed since they last changed."""
        published = self.published()
        if published and published.stamp == self.stamp:
            return published
        fingerprint = store.pin("source", self.stamp).get()
        return store.entry(fingerprint).meta() if fingerprint else None
