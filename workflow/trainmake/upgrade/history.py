"""The keys and the defaults of the earlier releases. To change a default, add its last value here."""

from collections.abc import Mapping
from typing import Any

FIRST_RELEASE = "0.1.0"
OWN_RECIPE = "file.py:Class"
NOW_CHOSEN = ("flips", "tight_crops")
"""The settings that a run now takes from the data. An earlier run continues with what it had."""

SPLIT_DEFAULTS: dict[str, Any] = {
    **{"val_fraction": 0.1, "test_fraction": 0, "group_pattern": None},
    **{"splits": None, "manifest": None, "columns": {}, "split_values": {}},
}
"""The keys by which a user moves items between splits, with the defaults that they had."""

REMOVED_KEYS: Mapping[str, tuple[str, ...]] = {
    "config": ("packs",),
    "datasets": ("boxes", "keep_parents", "quick_resize", "test_folder"),
    "features": ("independent_rows", "padded_passes"),
    "teachers": ("independent_rows",),
    "models": (
        *("attention", "calibrate", "drop_unused", "probe_start"),
        *("refresh_norm", "relative_lr", "stretch_codes", "to_label"),
    ),
    "regressor": ("train_scale",),
}
"""By the config's section, or by the one recipe that has lost the key."""

PAST_DEFAULTS: Mapping[str, Mapping[str, tuple[Any, ...]]] = {
    "features": {"pool": ("max",)},
    "classifier": {
        "min_crop": (0.12,),
        "max_crop": (0.7,),
        "rotation": (10.0,),
        "train_scale": (0.8,),
        "balance": (0.5,),
        "flips": (True,),
        "tight_crops": (False,),
    },
    **{
        recipe: {"flips": (True,)}
        for recipe in ("regressor", "detector", "segmenter", "distill", OWN_RECIPE)
    },
    "splat": {
        "init": ("random", "pca"),
        "packets": (128,),
        "encoder_width": (32,),
        "pixel_stride": (1,),
        "steps": (1600,),
        "batch": (16,),
        "lr": (5e-4, 1.5e-4),
        "filter_lr_scale": (1.0, 20.0),
        "head_lr_scale": (1.0,),
        "frozen_norm": (False, True),
        "beta": (1e-5, 1e-6),
        "beta_warmup": (0.1,),
        "shift": (0.0, 0.08),
        "prior_axes": (None, 20),
    },
}
"""Each default that has changed, the oldest value first, by recipe or by kind of stage.

Up to release 0.3.0, a record left out a key that the first release lacked while it had its oldest default.
"""


def unrecorded_value(group: str, key: str, default: Any) -> Any:
    """Return the value of a key that an earlier record lacks, given today's default."""
    return PAST_DEFAULTS.get(group, {}).get(key, (default,))[0]


def was_default(group: str, key: str, value: Any) -> bool:
    return value in PAST_DEFAULTS.get(group, {}).get(key, ())


def other_training(recipe: str, recorded: Mapping[str, Any], *, is_pretrained: bool) -> list[str]:
    """Return the removed switches that were off in a run, and that its further steps would feel."""
    switches = {
        "classifier": ("probe_start", "relative_lr", "drop_unused"),
        "detector": ("relative_lr",),
        "segmenter": ("relative_lr",),
    }.get(recipe, ("drop_unused",))
    return [key for key in switches if is_pretrained and not recorded.get(key)]
