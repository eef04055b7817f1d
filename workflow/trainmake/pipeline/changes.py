"""Why two records of a stage differ, in the user's words."""

from collections.abc import Iterator, Mapping
from typing import Any

from trainmake.pipeline.carryover import CARRIED_FROM


def changed_settings(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) == 1:
        yield from changed_settings(old[0], new[0], "" if place == "phases" else place)
    elif isinstance(old, list) and isinstance(new, list) and place == "phases":
        if len(old) != len(new):
            yield f"the number of phases went from {len(old)} to {len(new)}"
        for number, pair in enumerate(zip(old, new, strict=False)):
            yield from changed_settings(*pair, place=f"phases.{number}")
    elif isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from changed_settings(old.get(key), new.get(key), f"{place}.{key}".lstrip("."))
    elif old != new and not place.endswith(CARRIED_FROM):
        yield f"{place} went from {old} to {new}"


def shared_keys(settings: Any, others: Any) -> Any:
    """Return `settings` without the keys, at any depth, that `others` lacks."""
    if isinstance(settings, Mapping) and isinstance(others, Mapping):
        return {key: shared_keys(settings[key], others[key]) for key in settings if key in others}
    if isinstance(settings, list) and isinstance(others, list) and len(settings) == len(others):
        return list(map(shared_keys, settings, others))
    return settings


def what_changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    if old.get("version") != new["version"]:
        return "trainmake has changed"
    reasons = list(changed_settings(old["settings"], new["settings"]))
    for name, record in {**old["inputs"], **new["inputs"]}.items():
        if old["inputs"].get(name, {}).get("files") != new["inputs"].get(name, {}).get("files"):
            reasons.append(f"its {name} ({record['path'].removesuffix('/meta.json')}) changed")
    if not reasons and old.get("after") != new.get("after"):
        reasons.append("its earlier training changed")
    return ", ".join(reasons) or "trainmake has changed"
