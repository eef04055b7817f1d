"""One model's chain on a small sample, timed and scaled up to the whole dataset.

`trainmake check` runs this in a process of its own, with a scratch folder that stands in for
results/. Its indexes.json says where each real index and its data are.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.config.models import TrainedSettings
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Cost, Stage
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker


class Trial:
    def __init__(self, plan: Plan, kinds: Sequence[type[Job]], scratch: Path, threads: int) -> None:
        self.start_up = time.time() - psutil.Process().create_time()
        """The seconds that a job takes to start."""
        self.real_config = plan.config
        self.indexes: dict[str, Result] = {}
        """Each dataset's real index, by its name."""
        raw = plan.config.model_dump(mode="json", exclude={"remote"})
        for name, model in plan.config.models.items():
            if isinstance(model, TrainedSettings):
                one_step = model.phase_values()[0] | {"steps": 1}
                raw["models"][name] |= {"phases": [one_step], "init_from": None, "compile": False}
                raw["models"][name] |= {"processes": 1, "accumulate": 1}
        for name, places in files.read_json(scratch / "indexes.json").items():
            meta, dataset = Meta.read(Path(places["index"], "meta.json")), raw["datasets"][name]
            assert meta is not None
            meta.inputs["data"].path = dataset["path"] = places["data"]
            self.indexes[name] = Result(Path(places["index"]), meta, plan.results.store)
            if "max_skipped" in dataset:
                dataset["max_skipped"] = 1
        self.graph = Graph(Plan(validate(raw), dict(plan.watches), Results(scratch)), kinds)
        self.worker = Worker.of(self.graph.plan, threads)

    def count(self, dataset: str, split: str = "items") -> int:
        """How many items the real dataset has, in all or in one split."""
        return int(self.indexes[dataset].meta.summary.get(f"n_{split}", 0))

    def estimate(self, end: Stage) -> Cost:
        """What the stage and all that it needs would cost."""
        costs = []
        for stage in end.lineage():
            stage.rehearse(self)
            if rehearsed := stage.published():
                costs.append(stage.estimate(self, rehearsed))
        return Cost(sum(cost.seconds for cost in costs), sum(cost.bytes for cost in costs))
