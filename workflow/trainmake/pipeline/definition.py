"""What a result is made from: all that fingerprinting and `Judge` need to know about a stage."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from trainmake import older_releases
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

    def make_readable(self, worker: Any) -> None:
        """Bring back any part of the published result that only the store had, before a job reads it."""

    def published(self) -> Meta | None:
        return Meta.read(self.output)


class FileDefinition(Definition[StageT]):
    """A result that is made from the user's own files, so its fingerprint requires hashing them."""

    reading: ClassVar[int] = 0
    """Increase this with a correction to a reader. It makes runs look at the files again, and no more."""
    watches: str
    """A digest of the names, sizes and times of the user's files."""
    problem: str | None = None
    """Why the files could not be listed."""

    @property
    def stamp(self) -> str:
        """A hash that changes whenever the fingerprint might, and is computed without opening any file."""
        return self._stamp(self.reading)

    def _stamp(self, reading: int) -> str:
        readings = [reading] if reading else []
        return value_hash(
            [self.kind, self.version, self.target, self.settings, self.watches, readings]
        )

    def read_by_older_release(self, published: Meta, store: Store) -> bool:
        """Whether an older release made the published result from the files as they are now."""
        if older_releases.is_first(published):
            return bool(store.pin("source", self._stamp(0)).get() == published.fingerprint)
        return any(published.stamp == self._stamp(each) for each in range(self.reading))

    def may_be_misread(self, older: Meta) -> bool:
        """Whether the files must be examined again, if an older release made the result."""
        return False

    def known(self, store: Store) -> Meta | None:
        """Return the result's meta.json, if the files have been hashed since they last changed."""
        published = self.published()
        if published and published.stamp == self.stamp:
            return published
        if published and self.read_by_older_release(published, store):
            return None if self.may_be_misread(published) else published
        fingerprint = store.pin("source", self.stamp).get()
        return store.entry(fingerprint).meta() if fingerprint else None
