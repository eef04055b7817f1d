"""Why two records of a stage differ, in the user's words."""

from collections.abc import Iterator, Mapping
from typing import Any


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
    elif old != new:
        yield f"{place} went from {old} to {new}"


def what_changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    reasons = list(changed_settings(old["settings"], new["settings"]))
    for name, record in {**old["inputs"], **new["inputs"]}.items():
        if old["inputs"].get(name, {}).get("files") != new["inputs"].get(name, {}).get("files"):
            reasons.append(f"its {name} ({record['path'].removesuffix('/meta.json')}) changed")
    if not reasons and old.get("after") != new.get("after"):
        reasons.append("its earlier training changed")
    return ", ".join(reasons) or "this release computes it differently"
