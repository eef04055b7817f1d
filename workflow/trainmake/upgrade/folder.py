"""One work folder's upgrade: what it would do, and doing it."""

import tempfile
from dataclasses import replace
from pathlib import Path

from trainmake import __version__
from trainmake.artifact.store import Results
from trainmake.config import grid
from trainmake.jobs import KINDS
from trainmake.pipeline.carryover import CarryOver
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.upgrade import configs, data
from trainmake.upgrade.carrying import Carrier
from trainmake.upgrade.earlier import EarlierWork
from trainmake.upgrade.planning import UpgradePlanner
from trainmake.upgrade.review import Review


class Upgrade:
    def __init__(self, override: Path | None, threads: int) -> None:
        """Look at the work folder, and change nothing in it. `override` is a `--configfile`."""
        self._threads = threads
        self._earlier = EarlierWork.find(Results())
        layers = configs.rewrite(override, self._earlier)
        self.changed_files = [file for file in layers if file.changes]

        values = configs.merged_values(layers)
        plan = Plan(validate(values))
        data.adopt_frozen_listings(plan)
        self._graph = Graph(plan, KINDS)
        with tempfile.TemporaryDirectory() as folder:
            scratch = replace(plan, results=data.scratch_results(plan.results, Path(folder)))
            worker = Worker.of(scratch, threads, publishes=False)
            review = Review(self._earlier, grid.expanded(values.get("models") or {}), worker)
            self.plan = UpgradePlanner(State(self._graph), review).plan()

    @property
    def has_work(self) -> bool:
        """Whether any result is yet to be carried, or to be decided on."""
        record = CarryOver.read(self._graph.results.store)
        is_undecided = any(record.reviewed.get(each) != __version__ for each in self.plan.reviewed)
        return bool(self.plan.carries) or is_undecided or record.is_under_way

    def carry_results(self) -> None:
        """The caller has claimed the store."""
        Carrier(self._graph, self._earlier, self.plan, self._threads).run()
