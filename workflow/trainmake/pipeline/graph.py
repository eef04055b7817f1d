"""The jobs that a config describes. Building the graph reads no data and imports no torch."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar, cast

from trainmake.artifact.publish import published_names
from trainmake.config.models import Need
from trainmake.errors import UserError
from trainmake.pipeline.job import Job
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Stage

J = TypeVar("J", bound=Job)


class Circle(Exception):
    """A dependency cycle: constructing a job needed that same job."""


class Graph:
    def __init__(self, plan: Plan, kinds: Sequence[type[Job]]) -> None:
        self.plan = plan
        self.config = plan.config
        self.results = plan.results
        self.kinds = kinds
        self._stage_kinds = [kind for kind in kinds if issubclass(kind, Stage)]
        self._by_arguments: dict[Hashable, Job | None] = {}
        self._by_output: dict[Path, Job] = {}
        self.choices = functools.cache(lambda kind: kind.choices(self))

    def job(self, kind: Callable[..., J], *arguments: Hashable) -> J:
        """Return the job of a kind with the given arguments. There is one object for each output."""
        key = (kind, arguments)
        if key not in self._by_arguments:
            self._by_arguments[key] = None
            try:
                made = kind(self, *arguments)
            finally:
                del self._by_arguments[key]
            self._by_arguments[key] = self._by_output.setdefault(made.output, made)
        job = self._by_arguments[key]
        if job is None:
            raise Circle
        return cast(J, job)

    def needs(self, needs: Mapping[str, Need], place: str) -> dict[str, Stage]:
        """Return the stages that meet the needs of the config entry at `place`."""
        stages: dict[str, Stage] = {}
        for key, need in needs.items():
            kind = next(kind for kind in self._stage_kinds if kind.kind == need.stage)
            stages |= kind.needed(self, key, f"{place}.{need.setting or key}", *need.arguments)
        return stages

    @functools.cached_property
    def listed(self) -> list[Stage]:
        """Every stage that the config asks for, each after its inputs."""
        ends = [stage for kind in self._stage_kinds for stage in kind.listed(self)]
        return list(dict.fromkeys(stage for end in ends for stage in end.lineage()))

    def optional(self) -> list[Stage]:
        return [stage for kind in self._stage_kinds for stage in kind.optional(self)]

    def find(self, output: str | Path) -> Job:
        """Return the job whose first output is `output`."""
        job = self._by_output.get(Path(output))
        if job:
            return job
        job = self._parse(Path(output).relative_to(self.results.root))
        if job:
            return job
        raise UserError(f"nothing in the config makes {output}.")

    def _parse(self, inside: Path) -> Job | None:
        # Computing a kind's choices can walk the whole graph, so match its bare pattern first.
        for kind in (k for k in self.kinds if k.pattern.parse(inside.as_posix(), {}) is not None):
            wildcards = kind.pattern.parse(inside.as_posix(), self.choices(kind))
            if wildcards is not None:
                return kind.at(self, wildcards)
        return None

    def published(self) -> Iterator[tuple[Path, Stage | None]]:
        """Yield each meta.json in results/ with its stage, or with None if the config has no such stage."""
        globs = dict.fromkeys(kind.pattern.glob for kind in self._stage_kinds)
        for path in (path for glob in globs for path in sorted(self.results.root.glob(glob))):
            try:
                yield path, cast(Stage, self.find(path))
            except UserError:
                yield path, None

    def maker_of(self, file: Path) -> Stage | None:
        """Return the stage that publishes a file or folder, or None if the config has no such stage."""
        root, file = self.results.root.resolve(), file.resolve()
        if root not in file.parents:
            return None
        inside = file.relative_to(root)
        outputs = [inside.with_name(f"{inside.name}.meta.json"), inside / "meta.json"]
        reserved = {name for kind in self._stage_kinds for name in kind.reserved(self)}
        for folder in inside.parents:
            # The user may keep files of their own in a result's folder.
            name = inside.relative_to(folder).as_posix()
            if name in reserved or name in published_names(root / folder) or not file.exists():
                outputs.append(folder / "meta.json")
        return cast(Stage | None, next(filter(None, map(self._parse, outputs)), None))


class State(Judge):
    """A graph, with a `Judge` of which of its results are current."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.results.store)
        self.graph = graph
