"""The stage of one split's pooled features, and its shards."""

from collections.abc import Iterable

from trainmake.artifact import files
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache.spec import RowSpec
from trainmake.config.caches import FeatureSpec
from trainmake.datasets.base import PictureDataset
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.settings import is_code
from trainmake.stages.cache import Shard, SplitCache
from trainmake.stages.index import Index
from trainmake.tables.index import SPLITS


class Features(SplitCache):
    kind = "features"
    pattern = PathPattern("features/{features}/{split}/meta.json")
    array_names = ("pooled",)
    mem_mb = 8000

    def __init__(self, graph: Graph, name: str, split: str) -> None:
        super().__init__(graph, features=name, split=split)
        entry, place = graph.config.features[name], f"features.{name}"
        self.split = split
        self.index = self.inputs["index"] = graph.job(Index, entry.data)
        self.index.require_split(split)
        models = graph.config.models.items()
        self.users = [key for key, model in models if model.references().features == name]
        """The models that will learn from these features."""
        self.inputs |= graph.needs(entry.backbone_needs(), place)
        pictures = self.index.dataset
        assert isinstance(pictures, PictureDataset)
        factory = entry.backbone.rpartition(":")[2] if is_code(entry.backbone) else None
        self.spec = FeatureSpec(
            resolution=entry.resolution,
            pool=entry.pool,
            batch=entry.batch,
            background=pictures.background,
            max_pixels=pictures.max_pixels,
            factory=factory,
            trust_remote_code=entry.trust_remote_code and not factory,
        )
        self.settings = {"split": split, **self.spec.model_dump()}
        self.precision = graph.config.precision
        self.max_skipped = pictures.max_skipped
        self.divide(graph, entry.shards)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"features": one_of(graph.config.features), "split": one_of(SPLITS)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        """Features that only measure distances are left to the models, which need only their val split."""
        named = [model.references() for model in graph.config.models.values()]
        measuring = {each.distance_features for each in named}
        learnt = {each.features for each in named}
        names = (name for name in graph.config.features if name in learnt or name not in measuring)
        return [stage for name in names for stage in cls.splits(graph, name)]

    @classmethod
    def optional(cls, graph: Graph) -> Iterable[Stage]:
        return [stage for name in graph.config.features for stage in cls.splits(graph, name)]

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.stages.features.extraction import Extraction

        return Extraction(worker, self).rows()

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.stages.features.extraction import Extraction

        extraction = Extraction(worker, self)
        counts = self.build_from(extraction.rows(), worker, entry)
        ids = [row["id"] for row in files.read_lines(entry.folder / "rows.jsonl")]
        files.write_json(entry.folder / "img_ids.json", ids)
        origin = worker.result(self.inputs["backbone"]).meta
        return {
            "n_images": counts["n_rows"],
            "n_unreadable": counts["n_skipped"],
            **counts,
            **extraction.about(),
            "backbone": origin.inputs["data"].path,
            "revision": origin.settings.get("revision"),
        }

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        return trial.start_up + rows * rehearsed.summary["latency_ms"] / 1000


class FeatureShard(Shard):
    pattern = PathPattern("features/{features}/{split}/shards/{shard}-of-{shards}.json")
    cache_kind = Features
