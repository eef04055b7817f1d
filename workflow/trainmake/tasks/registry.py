"""The tasks by name. Planning reads this table, and only jobs and commands import a task."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trainmake.errors import UserError
from trainmake.tables.index import NORMAL

if TYPE_CHECKING:
    from trainmake.tasks.base import Task


@dataclass(frozen=True)
class Registered:
    implementation: str
    """The task's class, as `module:Class`."""
    on_photos: bool = False
    """Whether the task is a `PhotoTask`."""
    takes_own_recipes: bool = True
    """Whether a user's own recipe may name this `PhotoTask`."""
    targets: tuple[str, ...] = ("other",)
    """The keys of the targets that the task reads, which the survey of its dataset looks for."""
    stores_views: bool = False
    """Whether the task's models can store their outputs for augmented views, for a student to replay."""
    scores: Mapping[str, bool] = field(default_factory=dict)
    """The scores that `export.require` may name, and whether higher is better. By default, a model's metric."""


def _scores(higher: str = "", lower: str = "") -> dict[str, bool]:
    return dict.fromkeys(higher.split(), True) | dict.fromkeys(lower.split(), False)


THRESHOLD = "reject_threshold"
"""The key, in a model's summary and metadata, of the score from which a photo is rejected."""
DECISION_SCORES = _scores(
    "auroc caught group_auroc group_caught", "cost false_alarms group_false_alarms"
)
"""The scores of a model that passes or fails a photo."""
TASKS: dict[str | None, Registered] = {
    None: Registered("trainmake.tasks.base:Task"),  # a user's recipe with no `task`
    "classification": Registered(
        "trainmake.tasks.classification.task:Classification",
        on_photos=True,
        targets=("label",),
        stores_views=True,
        scores=_scores(
            "accuracy balanced_accuracy map precision recall",
            "calibration_error cost false_alarms unknown",
        ),
    ),
    "regression": Registered(
        "trainmake.tasks.regression.task:Regression",
        on_photos=True,
        targets=("values",),
        scores=_scores(lower="mae scaled_mae"),
    ),
    "detection": Registered(
        "trainmake.tasks.detection.task:Detection",
        on_photos=True,
        takes_own_recipes=False,
        targets=("boxes",),
        scores=_scores("box_map box_map50 precision recall", "count_error") | DECISION_SCORES,
    ),
    "segmentation": Registered(
        "trainmake.tasks.segmentation.task:Segmentation",
        on_photos=True,
        takes_own_recipes=False,
        targets=("mask",),
        scores=_scores("miou pixel_accuracy") | DECISION_SCORES,
    ),
    "anomaly": Registered(
        "trainmake.tasks.anomaly.task:Anomaly",
        on_photos=True,
        takes_own_recipes=False,
        targets=(NORMAL,),
        scores=DECISION_SCORES | _scores("pixel_auroc"),
    ),
    "localisation": Registered(
        "trainmake.tasks.localisation.task:Localisation",
        scores=_scores(lower="median_error_m p90_error_m"),
    ),
    "generation": Registered("trainmake.tasks.generation.task:Generation", scores=_scores("psnr")),
    "encoding": Registered("trainmake.tasks.encoding.task:Encoding"),
}
_IMPLIED_TASKS = {
    "probe": "classification",
    "classifier": "classification",
    "splat": "generation",
    "frames": "generation",
    "dloc": "localisation",
    "pixtral": "encoding",
}
SHARES = frozenset(
    _scores(
        "accuracy balanced_accuracy map box_map box_map50 miou pixel_accuracy precision recall unknown pixel_auroc"
    )
).union(DECISION_SCORES.keys() - {"cost"})
"""The scores that lie between 0 and 1."""


def higher_is_better(summary: Mapping[str, Any]) -> bool:
    """Whether a model's metric rises with its quality. If the summary does not say, the tasks do."""
    metric = summary["metric"].removeprefix("val_")
    return bool(summary.get("higher_is_better", any(t.scores.get(metric) for t in TASKS.values())))


def task_named(name: str | None) -> type["Task"]:
    return pkgutil.resolve_name(TASKS[name].implementation)


def task_name(metadata: Mapping[str, Any]) -> str | None:
    """Return an export's task. The format makes `task` optional where the recipe implies it."""
    recipe = metadata["recipe"]
    if recipe == "distill":
        recipe = "classifier" if "classes" in metadata else "dloc"
    return metadata.get("task") or _IMPLIED_TASKS.get(recipe)


def task_of(metadata: Mapping[str, Any]) -> "Task":
    name = task_name(metadata)
    if name not in TASKS:
        raise UserError(f"this release does not know the file's task, {name}. Upgrade trainmake.")
    return task_named(name)(metadata)
