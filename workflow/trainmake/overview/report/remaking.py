"""The settings that make a model again, as a config."""

from collections.abc import Callable
from typing import Any

import yaml

from trainmake.config.schema import Config
from trainmake.overview import privacy
from trainmake.pipeline.graph import State
from trainmake.stages.index import Index


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def config_of(state: State, name: str) -> str:
    """Return the model's entry with every default filled in, and the entries that it names."""
    config: Config = state.graph.config
    whole = config.model_dump(mode="json")
    kept: dict[str, Any] = {key: whole[key] for key in ("seed", "precision")}
    waiting = [("models", name)]
    while waiting:
        section, key = waiting.pop()
        entry = kept.setdefault(section, {})[key] = whole[section][key]
        if section == "models":
            named = config.models[key].references()
            pairs = [("datasets", named.data), ("models", named.teacher)]
            pairs += [("features", named.features), ("features", named.distance_features)]
            pairs += [("teachers", key)] * (key in config.teachers)
            waiting += ((where, each) for where, each in pairs if each)
        elif section == "features":
            waiting.append(("datasets", entry["data"]))
        elif section == "datasets" and (index := state.current(state.graph.job(Index, key))):
            entry |= index.summary.get("reading", {})
    # The paths are shortened first, since YAML may fold or quote one.
    shown = _with_texts(kept, privacy.hider(whole))
    return yaml.safe_dump(shown, sort_keys=False, allow_unicode=True, default_flow_style=None)
