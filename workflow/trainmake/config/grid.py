"""A model's `grid`, which stands for one model for each combination of some settings."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from trainmake import console
from trainmake.artifact.digest import value_hash
from trainmake.config.schema import InvalidSetting

MOST = 1000
_LONGEST_NAME = 100


def expanded(models: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the config's `models`, with each grid replaced by one model for each combination."""
    found: dict[str, Any] = {}
    for name, entry in models.items():
        for member, settings in _members(str(name), entry):
            if found.setdefault(member, settings) is not settings:
                raise InvalidSetting(
                    f"models.{name}",
                    f"two models would be called {member}. A fraction counts to 12 digits in a name.",
                )
    return found


def _members(name: str, entry: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(entry, dict) or not (grid := entry.get("grid")):
        yield name, entry
        return
    if isinstance(grid, dict):
        grid = {key: values for key, values in grid.items() if values not in (None, "null")}
    if not isinstance(grid, dict) or not all(v and isinstance(v, list) for v in grid.values()):
        raise InvalidSetting(
            f"models.{name}.grid", "needs a list for each setting, as in {lr: [1e-3, 3e-4]}."
        )
    for key in (key for key in grid if key in entry):
        console.warn(
            f"models.{name}.{key} has no effect: `grid` sweeps it. Change the grid's list, or end the sweep with `grid: {{{key}: null}}`."
        )
    if "grid" in grid:
        raise InvalidSetting(f"models.{name}.grid", "cannot hold another grid.")
    count = math.prod(map(len, grid.values()))
    if count > MOST:
        raise InvalidSetting(
            f"models.{name}.grid", f"has {count:,} combinations, and the limit is {MOST:,}."
        )
    keys = sorted(grid, key=str)
    for values in itertools.product(*(grid[key] for key in keys)):
        chosen = dict(zip(keys, values, strict=True))
        member = "-".join(
            [name, *(f"{key}_{_format_value(value)}" for key, value in chosen.items())]
        )
        if len(member) > _LONGEST_NAME:
            member = f"{member[: _LONGEST_NAME - 7]}-{value_hash(member)[:6]}"
        yield member, entry | chosen | {"grid": {}}


def _format_value(value: Any) -> str:
    """Spell a value for a model's name, independently of the other values and of a number's notation."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and float(f"{value:.12g}") != value:
        return f"{value:d}".replace("-", "m")
    with contextlib.suppress(TypeError, ValueError):
        return f"{float(value):.12g}".replace(".", "p").replace("+", "").replace("-", "m")
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9_]{1,30}", value):
        return value
    words = re.findall(r"[A-Za-z0-9]+", str(value).rpartition("/")[2])
    return "_".join([*words[:3], value_hash(value)[:4]])
