"""The stage of an anomaly model's patch features, and its shards."""

from collections.abc import Hashable, Mapping

from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache.spec import RowSpec
from trainmake.datasets.base import PictureDataset
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.recipes.anomaly.settings import AnomalySettings
from trainmake.stages.cache import Shard, ShardedCache
from trainmake.stages.index import Index


class Patches(ShardedCache):
    kind = "patches"
    pattern = PathPattern("patches/{model}/meta.json")
    minutes = 240
    slow_imports = ("torch",)
    runs_a_network = True
    mem_mb = 4000

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, model=name)
        model = graph.config.models[name]
        assert isinstance(model, AnomalySettings)
        self.name, self.model = name, model
        self.index = self.inputs["index"] = graph.job(Index, model.data)
        self.inputs |= graph.needs(model.pretrained_needs(), f"models.{name}")
        pictures = self.index.dataset
        assert isinstance(pictures, PictureDataset)
        self.settings = {
            "fit": "squash",
            "resample": "bicubic",
            **pictures.decoding(),
            **model.only("image_size", "stages"),
        }
        # The threshold is chosen on these rows, and must hold for an export's arithmetic.
        self.precision = "fp32"
        self.max_skipped = pictures.max_skipped
        self.divide(graph, pictures.shards)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        models = graph.config.models.items()
        return {"model": one_of(name for name, each in models if isinstance(each, AnomalySettings))}

    @classmethod
    def needed(
        cls, graph: Graph, key: str, place: str, *arguments: Hashable
    ) -> Mapping[str, Stage]:
        """Give each model the cache of its own name. Those with the same settings share their rows."""
        return {key: graph.job(cls, place.split(".")[1])}

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.stages.patches.extraction import PatchExtraction

        return PatchExtraction(worker, self).rows()

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.stages.patches.extraction import PatchExtraction

        extraction = PatchExtraction(worker, self)
        return self.build_from(extraction.rows(), worker, entry) | extraction.about

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        return trial.start_up + rows * rehearsed.summary["latency_ms"] / 1000


class PatchShard(Shard):
    pattern = PathPattern("patches/{model}/shards/{shard}-of-{shards}.json")
    cache_kind = Patches
