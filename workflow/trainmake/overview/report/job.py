"""The report's job. The page shows the state of the whole work folder, so it is not a stage."""

from collections.abc import Sequence

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash, value_hash
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.job import Job
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.array_file import TeacherArray
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model
from trainmake.stages.teacher.stage import Teacher


class Report(Job):
    pattern = PathPattern("report.html")
    minutes = 10
    takes_turn = False

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._graph = graph

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {}

    def before(self, graph: Graph) -> Sequence[Stage]:
        return [
            stage
            for stage in graph.listed
            if isinstance(stage, Model | Export | Teacher | TeacherArray)
        ]

    def _seal(self, page: bytes, judge: Judge) -> bytes:
        """Return the page's last line: a hash of its bytes, the config and the results that it shows."""
        graph = self._graph
        stages = dict.fromkeys([*graph.listed, *(stage for _, stage in graph.published() if stage)])
        shown = [meta and meta.fingerprint for meta in map(judge.current, stages)]
        asked = [[stage.target, stage.settings] for stage in graph.listed]
        return f"<!-- {value_hash([__version__, shown, asked, bytes_hash(page)])} -->".encode()

    def is_fresh(self, judge: Judge) -> bool:
        if not self.output.is_file() or not all(map(judge.current, self.before(self._graph))):
            return False
        page, _, seal = self.output.read_bytes().rpartition(b"\n")
        return seal == self._seal(page, judge)

    def run(self, worker: Worker) -> None:
        from trainmake.overview.report.page import render

        state = State(self._graph)
        page = render(state).encode(errors="backslashreplace")
        files.write(self.output, page + b"\n" + self._seal(page, state))

    def announcement(self) -> list[str]:
        return [f"open {self.output} to see everything"]
