"""Rewriting the config's files for this release, with their comments."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap

from trainmake import __version__
from trainmake.artifact import files
from trainmake.config import editing, layers
from trainmake.config.reading import parse_yaml, read_text, read_yaml
from trainmake.config.schema import SECTIONS
from trainmake.upgrade import history
from trainmake.upgrade.earlier import EarlierWork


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
    kept = dict(_kept_defaults(merged, earlier))
    return [_rewrite_file(path, merged, kept) for path in dict.fromkeys(paths)]


def merged_values(config: list[ConfigFile]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for file in config:
        values = layers.merge(values, file.values())
    return values


class _Kept(NamedTuple):
    """An earlier default that is written into the config, because stored rows depend on it."""

    key: str
    value: object
    reason: str


_KeptByEntry = dict[tuple[str, Any], _Kept]


def _kept_defaults(
    merged: Mapping[str, Any], earlier: EarlierWork
) -> Iterator[tuple[tuple[str, Any], _Kept]]:
    def recorded(*folders: str) -> list[dict[str, Any]]:
        metas = (earlier.at(f"{folder}/meta.json") for folder in folders)
        return [meta.settings for meta in metas if meta]

    for name, entry in _entries(merged, "features"):
        stored = recorded(f"features/{name}/train", f"features/{name}/val")
        if "pool" not in entry and any(each.get("pool", "max") == "max" for each in stored):
            reason = "which the stored features have. The default, `cls`, scores better"
            yield ("features", name), _Kept("pool", "max", reason)
    for name, entry in _entries(merged, "teachers"):
        views = [each["views"] for each in recorded(f"teachers/{name}/train") if "views" in each]
        if "flips" not in entry and any(each["limits"]["flips"] is True for each in views):
            reason = "which the stored views have. The default, `auto`, mirrors only where that is harmless"
            yield ("teachers", name), _Kept("flips", True, reason)
    for name, entry in _entries(merged, "datasets"):
        is_open = entry.get("kind") == "arrays" and "test_fraction" not in entry
        if is_open and any(
            each.get("test_fraction") != "auto" for each in recorded(f"index/{name}")
        ):
            reason = (
                "which the stored rows have. The default, `auto`, gives a score that chose nothing"
            )
            yield ("datasets", name), _Kept("test_fraction", 0, reason)


def _entries(values: Mapping[str, Any], section: str) -> Iterator[tuple[Any, Any]]:
    entries = values.get(section)
    if isinstance(entries, dict):
        yield from ((name, entry) for name, entry in entries.items() if isinstance(entry, dict))


def _rewrite_file(path: Path, merged: Mapping[str, Any], kept: _KeptByEntry) -> ConfigFile:
    """`kept` has the defaults that are yet to be written down. Those written here leave it."""
    text = read_text(path)
    document = editing.load(text)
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
            if (section, name) in kept:
                key, value, reason = kept.pop((section, name))
                entry.insert(0, key, value)
                changes.append(f"{place}{key} is written as `{str(value).lower()}`, {reason}")
    if not changes:
        return ConfigFile(path, text)
    return ConfigFile(path, editing.dump(document), changes)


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
