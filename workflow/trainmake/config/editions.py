"""The defaults that each edition changes.

A settings class always declares the defaults of edition 1, and later editions override them.
A `Change` is never edited once it is released, since that would retrain users' models.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trainmake.settings import is_code


@dataclass(frozen=True)
class Change:
    group: str
    """`datasets.<kind>`, `models.<recipe>`, `features`, `teachers`, or `config` for the top level."""
    defaults: Mapping[str, Any]
    only_with: Mapping[str, Any] = field(default_factory=dict)
    """Apply the defaults only to an entry with these values, for which the defaults were tuned."""
    only_if: Callable[[Mapping[str, Any]], bool] = lambda entry: True
    """The same for a condition that is no plain value."""


def names_published_network(entry: Mapping[str, Any]) -> bool:
    return bool((network := entry.get("network")) and not is_code(str(network)))


def _has_a_librarys_backbone(entry: Mapping[str, Any]) -> bool:
    return not (is_code(str(entry.get("backbone"))) or entry.get("trust_remote_code"))


def _leaves_the_rate_open(entry: Mapping[str, Any]) -> bool:
    phases = entry.get("phases")
    parts = [entry, *(phases if isinstance(phases, list) else ())]
    return names_published_network(entry) and not any(
        isinstance(each, Mapping) and "lr" in each for each in parts
    )


EDITIONS: dict[int, list[Change]] = {
    1: [],
    2: [
        Change("datasets.images", {"test_folder": True, "label_folder": "auto"}),
        Change("datasets.coco", {"test_folder": True, "keep_parents": False}),
        Change("features", {"pool": "cls", "independent_rows": True}),
        Change("teachers", {"independent_rows": True}),
        Change("models.probe", {"calibrate": True}),
        Change("models.pixtral", {"attention": "blocked"}),
        Change("models.splat", {"init": "pca"}),
        Change(
            "models.splat",
            {
                "lr": 1.5e-4,
                "filter_lr_scale": 20.0,
                "frozen_norm": True,
                "beta": 1e-6,
                "shift": 0.08,
                "prior_axes": 20,
            },
            only_with={"init": "pca"},
        ),
    ],
    3: [
        Change("config", {"packs": True}),
        Change("features", {"padded_passes": True}, only_if=_has_a_librarys_backbone),
        Change("datasets.coco", {"boxes": True}),
        Change("datasets.images", {"quick_resize": True, "masks": "auto"}),
        Change("models.splat", {"init": "ppca"}),
        Change(
            "models.splat",
            {
                "packets": 256,
                "encoder_width": 16,
                "pixel_stride": 2,
                "steps": 2200,
                "batch": 64,
                "lr": 2e-3,
                "filter_lr_scale": 2.0,
                "head_lr_scale": 0.5,
                "frozen_norm": True,
                "beta": "auto",
                "beta_warmup": 0.0,
                "shift": "auto",
                "prior_axes": "auto",
                "stretch_codes": True,
            },
            only_with={"init": "ppca"},
        ),
        Change(
            "models.classifier",
            {
                "probe_start": True,
                "min_crop": 0.7,
                "max_crop": 1.0,
                "rotation": 0.0,
                "train_scale": 1.0,
                "balance": 0.0,
                "refresh_norm": True,
                "drop_unused": True,
            },
            only_if=names_published_network,
        ),
        Change("models.classifier", {"relative_lr": True}, only_if=_leaves_the_rate_open),
        Change("models.classifier", {"to_label": True}),
        Change("models.probe", {"to_label": True}),
    ],
}
"""What each edition changes from the one before."""


def defaults(edition: int, group: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the edition's defaults for one entry of the config."""
    found: dict[str, Any] = {}
    for change in (
        change for number in EDITIONS if number <= edition for change in EDITIONS[number]
    ):
        so_far = {**found, **entry}
        fits = all(so_far.get(k) == v for k, v in change.only_with.items())
        if change.group == group and fits and change.only_if(so_far):
            found |= change.defaults
    return found
