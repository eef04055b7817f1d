"""Teacher outputs: any finished model, run once over a split of its own dataset."""

from collections.abc import Iterable, Sequence

from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache.spec import RowSpec
from trainmake.config.augmentation import ViewSettings
from trainmake.config.caches import TeacherSettings
from trainmake.datasets.base import PictureDataset
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import Shard, SplitCache
from trainmake.stages.index import Index
from trainmake.stages.model.stage import Model
from trainmake.tables.index import SPLITS


class Teacher(SplitCache):
    kind = "teacher"
    pattern = PathPattern("teachers/{model}/{split}/meta.json")
    array_names = ("outputs", "views", "view_outputs", "view_classes")

    def __init__(self, graph: Graph, name: str, split: str) -> None:
        super().__init__(graph, model=name, split=split)
        self.split = split
        # A teacher that a student needs has the default settings, unless `teachers` lists it.
        self.options = entry = graph.config.teachers.get(name) or TeacherSettings()
        self.view_count = entry.views if split == "train" else 0
        self.seed = graph.config.seed
        self.precision = entry.precision
        self.model = graph.job(Model, name)
        self.index = graph.job(Index, self.model.spec.dataset_name)
        self.index.require_split(split)
        self.inputs = self.model.running_inputs()
        self.settings = {
            "split": split,
            **entry.only("batch", "dtype"),
            "model": self.model.spec.fingerprinted(finished=True),
        }
        if self.view_count:
            self.inputs = self.model.picture_inputs(graph)
            self.settings["views"] = {
                "count": entry.views,
                "top_k": entry.top_k,
                "seed": self.seed,
                "limits": entry.only(*ViewSettings.model_fields),
            }
        self._is_published = self.model.spec.settings.only_teaches
        if self._is_published:
            self._read_whole_photos(graph)
        self.divide(graph, entry.shards)
        self.mem_mb = self.model.mem_mb

    def _read_whole_photos(self, graph: Graph) -> None:
        dataset, detector = self.index.dataset, self.model.spec.settings.references().teacher
        assert isinstance(dataset, PictureDataset)
        self.settings |= dataset.decoding()
        self.inputs["index"] = self.index
        if detector:
            self.inputs["boxes"] = graph.job(Teacher, detector, self.split)

    @staticmethod
    def candidates(graph: Graph) -> list[str]:
        """Return the names of the models that have a dataset to run on."""
        return [name for name, model in graph.config.models.items() if model.dataset(graph.config)]

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"model": one_of(cls.candidates(graph)), "split": one_of(SPLITS)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        return [stage for name in graph.config.teachers for stage in cls.splits(graph, name)]

    def derived_files(self) -> Sequence[str]:
        return [*super().derived_files(), "outputs.pt"]

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.stages.teacher import outputs, published

        kind = published.outputs_of if self._is_published else outputs.Outputs
        return kind(worker, self).rows()

    def build(self, worker: Worker, entry: Entry) -> Summary:
        model = worker.result(self.model).meta.summary
        cost = model.get("with_backbone", model)
        about: Summary = {
            "teacher": {key: cost.get(key) for key in ("parameters", "latency_ms")},
            **{key: model[key] for key in ("classes", "values", "score_threshold") if key in model},
        }
        if not self._is_published:
            return super().build(worker, entry) | about
        from trainmake.stages.teacher import published

        outputs = published.outputs_of(worker, self)
        counts = self.build_from(outputs.rows(), worker, entry)
        outputs.draw(entry)
        return counts | about | outputs.summary() | {"is_published": True}

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        if self._is_published:
            return super().seconds(trial, rehearsed, rows, row)
        model = trial.worker.result(self.model).meta.summary
        latency_ms = (
            model["latency_ms"] + self.view_count * model.get("with_backbone", model)["latency_ms"]
        )
        return trial.start_up + rows * latency_ms / 1000


class TeacherShard(Shard):
    pattern = PathPattern("teachers/{model}/{split}/shards/{shard}-of-{shards}.json")
    cache_kind = Teacher
