"""Rewriting the config's files for this release, with their comments."""

import io
import itertools
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter

from trainmake import __version__
from trainmake.artifact import files
from trainmake.config import layers
from trainmake.config.reading import parse_yaml, read_text, read_yaml
from trainmake.config.schema import SECTIONS
from trainmake.upgrade import history
from trainmake.upgrade.earlier import EarlierWork


class _Representer(RoundTripRepresenter):
    """Writes `null`, where the library would write nothing."""


_Representer.add_representer(
    type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
)


@dataclass
class ConfigFile:
    path: Path
    text: str
    """The file's text after the changes."""
    changes: list[str] = field(default_factory=list)

    def values(self) -> dict[str, Any]:
        return parse_yaml(self.text, str(self.path)) or {}

    def save(self) -> Path:
        """Replace the file, and return the path of a copy of what it had."""
        before = self.path.read_bytes()
        names = (f"{self.path.name}.before-{__version__}{'+' * n}" for n in itertools.count())
        copies = map(self.path.with_name, names)
        copy = next(each for each in copies if not each.exists() or each.read_bytes() == before)
        files.write(copy, before)
        files.write(self.path.resolve(), self.text.encode())
        return copy


def rewrite(override: Path | None, earlier: EarlierWork) -> list[ConfigFile]:
    """Return each layer of the config as this release needs it. Nothing is written."""
    merged = layers.read_layers(read_yaml(override) if override else {})
    paths = [path for path in (layers.MAIN, layers.LOCAL, override) if path and path.is_file()]
    max_pooled = {
        name
        for name, entry in _entries(merged, "features")
        if "pool" not in entry and _pools_by_max(str(name), earlier)
    }
    return [_rewrite_file(path, merged, max_pooled) for path in dict.fromkeys(paths)]


def merged_values(config: list[ConfigFile]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in config:
        values = layers.merge(values, file.values())
    return values


def _pools_by_max(features: str, earlier: EarlierWork) -> bool:
    metas = (earlier.at(f"features/{features}/{split}/meta.json") for split in ("train", "val"))
    return any(meta and meta.settings.get("pool", "max") == "max" for meta in metas)


def _entries(values: Mapping[str, Any], section: str) -> Iterator[tuple[Any, Any]]:
    entries = values.get(section)
    if isinstance(entries, dict):
        yield from ((name, entry) for name, entry in entries.items() if isinstance(entry, dict))


def _rewrite_file(path: Path, merged: Mapping[str, Any], max_pooled: set[Any]) -> ConfigFile:
    """`max_pooled` has the features whose `pool` is yet to be written down. Those written here leave it."""
    yaml = YAML()
    yaml.Representer, yaml.preserve_quotes, yaml.width = _Representer, True, 4096
    text = read_text(path)
    document = yaml.load(text)
    if document is None:
        return ConfigFile(path, text)

    old_edition = ("edition",) if str(document.get("edition", 3)) != "3" else ()
    changes = _remove(document, (*old_edition, *history.REMOVED_KEYS["config"]), "")
    for section in SECTIONS:
        for name, entry in _entries(document, section):
            place, keys = f"{section}.{name}.", history.REMOVED_KEYS[section]
            if section == "models":
                recipe = dict(_entries(merged, section)).get(name, {}).get("recipe")
                keys += history.REMOVED_KEYS.get(str(recipe), ())
                changes += _remove(entry.get("grid"), keys, f"{place}grid.")
                for number, phase in enumerate(entry.get("phases") or ()):
                    changes += _remove(phase, keys, f"{place}phases.{number}.")
            changes += _remove(entry, keys, place)
            if section == "datasets" and entry.get("label_folder", "auto") is None:
                entry["label_folder"] = "first"
                changes.append(f"{place}label_folder becomes `first`, which is what `null` meant")
            if section == "features" and name in max_pooled:
                max_pooled.remove(name)
                entry.insert(0, "pool", "max")
                changes.append(
                    f"{place}pool is written as `max`, which the stored features have. The default, `cls`, scores better"
                )
    if not changes:
        return ConfigFile(path, text)
    rewritten = io.StringIO()
    yaml.dump(document, rewritten)
    return ConfigFile(path, rewritten.getvalue(), changes)


def _remove(mapping: object, keys: tuple[str, ...], place: str) -> list[str]:
    """Remove those of the keys that the mapping itself has, and describe each removal."""
    if not isinstance(mapping, CommentedMap):
        return []
    present = [key for key, _ in mapping.non_merged_items() if key in keys]
    for key in present:
        _remove_key(mapping, key)
    return [f"{place}{key} is removed" for key in present]


def _remove_key(mapping: CommentedMap, key: str) -> None:
    """Remove a key, and keep the comments on and below its line, which the library ties to the key."""
    slots = mapping.ca.items.pop(key, [None] * 4)
    order = [each for each, _ in mapping.non_merged_items()]
    position = order.index(key)
    # The library's own `del` fails on a mapping that another one merges with `<<`.
    OrderedDict.__delitem__(mapping, key)
    kept = [*(slots[1] or ()), *filter(None, [slots[2]])]
    if not kept:
        return
    for token in kept:
        token.column = 0
        token.value = token.value.removeprefix("\n")
    following = order[position + 1 : position + 2]
    if following:
        before = mapping.ca.items.setdefault(following[0], [None] * 4)
        before[1] = [*kept, *(before[1] or ())]
    else:
        mapping.ca.end.extend(kept)
        mapping.ca.comment = mapping.ca.comment or [None, None]
