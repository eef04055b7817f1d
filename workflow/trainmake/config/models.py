"""Settings that all models share, and how a model declares its inputs. Recipes extend these."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from trainmake.datasets.base import Dataset
from trainmake.settings import CodeReference, Settings, UserPath
from trainmake.tables.index import Item, Layout
from trainmake.targets.registry import TARGETS

if TYPE_CHECKING:
    from trainmake.config.schema import Config


class Need:
    """A model's declaration of one input: a stage's kind, and the arguments of that stage's class."""

    def __init__(self, stage: str, *arguments: Hashable, setting: str | None = None) -> None:
        """`setting` is the config's key for the input, where that is not the input's own name."""
        self.stage, self.arguments, self.setting = stage, arguments, setting


def source(
    name: str, role: str, reference: str | None, *more: Hashable, setting: str | None = None
) -> dict[str, Need]:
    """Return the `Need` for a user's file or a downloaded model, or {} if there is no `reference`."""
    return {name: Need("source", role, reference, *more, setting=setting)} if reference else {}


class References(NamedTuple):
    """What a model's settings name: other entries of the config, and any finished weights."""

    data: str | None = None
    features: str | None = None
    teacher: str | None = None
    distance_features: str | None = None
    weights: str | None = None


class TrainingData(NamedTuple):
    """The part of a dataset that a model's weights depend on. No change to the rest trains it again."""

    targets: tuple[str, ...]
    """The keys of the kinds of target that it learns."""
    unlabelled: bool
    """Whether it also learns from the rows that have none of those."""
    splits: tuple[str, ...] = ("train",)
    """These include val if the model is the checkpoint that scores best there."""
    chosen: Callable[[list[Item], Layout], list[Item]] | None = None
    """Given the training items, returns those that the model learns from, if their targets decide that."""


class Suggestion(NamedTuple):
    """A model's setting that `trainmake use` writes, with the reason in a few words."""

    value: Any
    reason: str


class ExportSettings(Settings):
    formats: list[str] = ["onnx"]
    """What a bare `snakemake` builds: any of `onnx`, `int8.onnx`, `pte`, `int8.pte`, `tflite`, `int8.tflite` and, for a splat, `encoder.onnx` and `sampler.onnx`."""
    max_memory_mb: PositiveFloat | None = None
    """Refuse a `.pte` whose planned working memory exceeds this."""
    int8_max_loss: float | None = Field(None, ge=0)
    """The quality that int8 may lose, in the unit of the recipe's measure."""
    opencv_python: UserPath | None = None
    """A second Python whose OpenCV must also run the ONNX, such as one with OpenCV 4."""
    render_size: int | None = Field(None, ge=2, le=2048)
    """For a splat: the side of the images that its exports draw. By default, the side that it was trained at."""
    input: Literal["features", "image", "photo", "pixels"] | None = None
    """For a task on photos, what the export takes: `photo` is a picture of any size, `pixels` the bytes of one that the app has resized, `image` the same as floats, and `features` (a probe's default) the backbone's vector."""
    max_size_mb: PositiveFloat | None = None
    """Refuse a larger file. If `formats` has an int8 format, the limit applies only to the int8 files."""
    outputs: list[Literal["logits", "decision", "novelty", "heatmap", "embedding"]] | None = None
    """For a `classifier`, [the file's outputs](classifiers.md#the-outputs). `logits` always comes first, and `decide` adds those that it needs."""
    max_detections: int | None = Field(None, ge=1, le=1000)
    """For a `detector`, the boxes that the file returns. By default it is 100, or more if a training photo has more."""
    longest_side: int = Field(2048, ge=64, le=16384)
    """The longest side of a `photo` that a `.pte` takes. Its working memory is planned for a square of that side."""
    require: dict[str, float] = {}
    """Refuse a file whose [held-out scores](scripts.md#refusing-a-weak-file) miss these, such as `{accuracy: 0.8}`. For an error, such as `mae`, the number is the most allowed."""

    @property
    def takes_pictures(self) -> bool:
        return self.input in ("image", "photo", "pixels")


class ModelSettings(Settings):
    version: ClassVar[int] = 1
    """Increase this with any change to the recipe that alters its results."""
    recipe_class: ClassVar[str]
    """`module:name` of the recipe's class, or of a function that chooses one, which only jobs import."""
    usual_task: ClassVar[str | None] = None
    """The task of the recipe's models, if they all have the same task."""
    extra_files: ClassVar[tuple[str, ...]] = ()
    """The files that the recipe adds to results/models/<model>/ and that can be Snakemake targets."""
    network_files: ClassVar[tuple[str, ...]] = ("model.safetensors",)
    """The model's files from which its network is rebuilt."""
    data_type: ClassVar[type[Dataset]] = Dataset
    """The class of dataset that the `data` key must name."""
    finishing_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that only affect what happens after training."""
    export_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that only affect exports."""
    export_options: ClassVar[tuple[str, ...]] = ()
    """The keys under `export` that the recipe itself reads."""
    parts: ClassVar[tuple[str, ...]] = ()
    """Parts of the network that can be exported alone, each in a format that names the part."""
    only_teaches: ClassVar[bool] = False
    """Whether it is a published model, which is neither trained, scored nor exported."""
    memory_mb: ClassVar[int] = 4000
    figures: ClassVar[tuple[str, ...]] = ()
    """For the report: the summary keys to show beside the held-out metrics."""
    explorer: ClassVar[str | None] = None
    """For the report: a `module:function` that returns a finished model's interactive HTML and script."""

    recipe: str
    """`splat`, `probe`, `classifier`, `regressor`, `detector`, `segmenter`, `anomaly`, `distill`, `dloc`, `frames`, `pixtral`, or `file.py:Class`."""
    export: ExportSettings = ExportSettings()
    """A list of formats, or a mapping of the export settings."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """A seed for this model, in place of the config's `seed`."""
    grid: dict[str, list[Any]] = {}
    """Lists of values for some of the model's settings. The entry then stands for [one model for each combination](scores.md#sweeps)."""

    @field_validator("export", mode="before")
    @classmethod
    def _formats_alone(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"formats": [value]}
        return {"formats": value} if isinstance(value, list) else value

    def implementation(self, config: "Config") -> str:
        return self.recipe_class

    def task_name(self, config: "Config") -> str | None:
        """Return the name of the model's task in `tasks/registry.py`."""
        return self.usual_task

    def needs(self, config: "Config") -> dict[str, Need]:
        """Return the model's inputs, by the names under which the recipe receives them."""
        raise NotImplementedError

    def references(self) -> References:
        return References()

    def also_wanted(self) -> tuple[str, ...]:
        """Return what the survey of its dataset must know, beside the targets of its task."""
        return ()

    def training_data(self) -> TrainingData:
        return TrainingData(tuple(kind.key for kind in TARGETS), True, ("train", "val"))

    def stored_needs(self, config: "Config") -> dict[str, Need]:
        """Return the needs for the model's features and teacher, which must be on its own dataset."""
        features, teacher = self.references().features, self.references().teacher
        theirs = {"features": config.features[features].data} if features else {}
        theirs |= {"teacher": config.models[teacher].dataset(config) or "none"} if teacher else {}
        for key, name in theirs.items():
            ours = self.dataset(config)
            if name != ours:
                raise ValueError(
                    f"its `{key}` must be on its own dataset ({ours or 'none'}), not on {name}."
                )
        return {key: Need(key, features if key == "features" else teacher) for key in theirs}

    def scoring_needs(self, config: "Config") -> dict[str, Need]:
        """Return the extra inputs needed only to score the finished model. Training does not get them."""
        return {}

    def image_needs(self, config: "Config") -> dict[str, Need]:
        """Return the extra inputs needed to run on a new picture, if the network does not take pictures."""
        return {}

    def dataset(self, config: "Config") -> str | None:
        """Return the name of the dataset that the model is trained and evaluated on."""
        named = self.references()
        if named.data:
            return named.data
        if named.features:
            return config.features[named.features].data
        return config.models[named.teacher].dataset(config) if named.teacher else None

    def needs_labels(self, config: "Config") -> bool:
        """Whether the dataset must have targets, because no published model gives them."""
        teacher = self.references().teacher
        return not self.only_teaches and (
            not teacher or config.models[teacher].needs_labels(config)
        )

    def check_against(self, layout: Layout) -> None:
        """Raise if the settings name something that the dataset lacks. This runs before any long work."""

    def suggestions(
        self,
        items: Sequence[Item],
        layout: Layout,
        photo_sizes: Callable[[], list[tuple[int, int]]],
    ) -> dict[str, Suggestion]:
        """Return settings that suit the dataset. `photo_sizes` gives the width and the height of some photos."""
        return {}

    def data_advice(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        """Return warnings about settings that do not suit the dataset's items."""
        return []

    def fitted_for_exports(self) -> dict[str, Any]:
        """Return, for its fingerprint, what the finished model must fit because its `export` asks for it."""
        return {}

    def resolved_phases(self) -> list["Phase"]:
        return []

    def chunk_count(self) -> int:
        return 0

    def ignored(self, config: "Config") -> dict[str, str]:
        """Return the keys that have no effect given the other settings, each with the reason."""
        ignored = {}
        if "render_size" not in self.export_options:
            ignored["export.render_size"] = "only a splat can be drawn at another size"
        if "outputs" not in self.export_options:
            ignored["export.outputs"] = "only the `classifier` recipe has a choice of outputs"
        if "max_detections" not in self.export_options:
            ignored["export.max_detections"] = "only the `detector` recipe gives boxes"
        if self.given:
            ignored["seed"] = "given `weights` are not trained"
        if "input" not in self.export_options:
            ignored["export.input"] = "only a model with a task on photos has a choice of inputs"
        elif self.export.input == "features" and not self.image_needs(config):
            ignored["export.input"] = "only a probe can take features"
        return ignored

    @property
    def given(self) -> bool:
        """Whether the user supplies the model's weights, so that nothing is trained."""
        return self.references().weights is not None


class Phase(Settings):
    tuning_keys: ClassVar[tuple[str, ...]] = ("lr_end", "warmup", "clip_norm", "weight_decay")

    steps: int = Field(1000, ge=1, le=100_000_000)
    """Optimiser steps."""
    batch: PositiveInt = 32
    """Rows in a step."""
    lr: PositiveFloat = 1e-3
    """The learning rate at the start of the cosine decay."""
    lr_end: float = Field(0.0, ge=0)
    """The learning rate at the end of the cosine decay."""
    warmup: float = Field(0.02, ge=0, le=1)
    """The share of the steps over which the rate rises from zero."""
    clip_norm: PositiveFloat | None = 5.0
    """The limit on the gradient's norm."""
    weight_decay: float = Field(0.0, ge=0)
    """The optimiser's weight decay."""
    val_steps: PositiveInt = 250
    """Validate and draw previews this often, and at the end of each phase."""


class TrainedSettings(Phase, ModelSettings):
    """A model that is trained by gradient steps. Its own phase keys are each phase's defaults."""

    phase_type: ClassVar[type[Phase]] = Phase

    phases: list[dict[str, Any]] | None = Field(None, min_length=1)
    """Phases to run in turn. Each may set any of the keys that the settings reference marks with †."""
    chunk_steps: PositiveInt = 500
    """Steps in one job. It does not change the result. [On a GPU](hardware.md#keeping-a-gpu-busy) the default is 20,000."""
    save_seconds: float = Field(60.0, ge=0)
    """Save a checkpoint this often inside a chunk."""
    init_from: UserPath | None = None
    """Start from a weights file, or from a run id that `trainmake status` shows."""
    compile: bool | Literal["auto"] = "auto"
    """Use `torch.compile`. `auto` compiles only [where that saves time](how-it-works.md#compiling)."""
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    processes: int = Field(1, ge=1, le=64)
    """Processes that share each batch, each on a card of its own or on a share of the cores."""
    nodes: int = Field(1, ge=1, le=256)
    """[Machines](hardware.md#one-model-on-several-nodes) that each run that many processes, under SLURM. Outside a cluster they all run on one."""
    accumulate: int = Field(1, ge=1, le=4096)
    """Split each process's share of a batch into this many passes, to save memory."""
    residence: Literal["auto", "device", "host", "disk"] = "auto"
    """Where the training rows are kept once they have been read. It does not change the result."""

    @property
    def all_processes(self) -> int:
        return self.nodes * self.processes

    @field_validator("compile", mode="before")
    @classmethod
    def _one_message(cls, value: Any) -> Any:
        if str(value).lower() not in ("auto", "true", "false"):
            raise ValueError("needs auto, true or false")
        return value

    def phase_values(self) -> list[dict[str, Any]]:
        defaults = self.only(*self.phase_type.model_fields)
        return [defaults | phase for phase in self.phases or [{}]]

    def resolved_phases(self) -> list[Phase]:
        return [self.phase_type.model_validate(v) for v in self.phase_values() if not self.given]

    def chunk_count(self) -> int:
        return sum(math.ceil(phase.steps / self.chunk_steps) for phase in self.resolved_phases())

    def ignored(self, config: "Config") -> dict[str, str]:
        keys = list(self.phase_type.model_fields)
        if self.given:
            keys += TrainedSettings.model_fields.keys() - ModelSettings.model_fields.keys()
            return super().ignored(config) | dict.fromkeys(keys, "given `weights` are not trained")
        overridden = set(keys).intersection(*self.phases or [{}])
        return super().ignored(config) | dict.fromkeys(overridden, "every phase sets its own")

    @model_validator(mode="after")
    def _given_or_trained(self) -> Self:
        if self.given and self.init_from:
            raise ValueError(
                "`weights` are used as they are. To train on from them, keep only `init_from`"
            )
        return self


class ListsSuspects(ModelSettings):
    checked: UserPath | None = None
    """A file with the rows of suspects.csv that you have [looked at and found right](labelling.md#checking-suspect-labels). They are not listed again."""

    def scoring_needs(self, config: "Config") -> dict[str, Need]:
        return super().scoring_needs(config) | source("checked", "file", self.checked)


class PublishedNetwork(Settings):
    """Settings of a recipe whose `network` may be one that timm or transformers publishes."""

    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    stages: PositiveInt | None = None
    """Keep only this many of a pretrained network's first stages, or of a transformer's blocks."""


class OwnNetwork(Settings):
    network: CodeReference | None = None
    """`file.py:factory`, which returns a module that replaces the built-in network."""
    network_args: dict[str, Any] = {}
    """Keyword arguments of the `network` factory."""
    weights: UserPath | None = None
    """Finished weights to use as they are. Nothing is trained."""

    def unused_by_network(self, *built_in_keys: str) -> dict[str, str]:
        """Return unused keys, with reasons: `built_in_keys` if `network` is set, else `network_args`."""
        if not self.network:
            return {"network_args": "there is no `network` to pass it to"}
        reason = "it belongs to the built-in network, which `network` replaces"
        return dict.fromkeys(built_in_keys, reason)

    def own_needs(self) -> dict[str, Need]:
        return source("network", "code", self.network) | source("weights", "weights", self.weights)
