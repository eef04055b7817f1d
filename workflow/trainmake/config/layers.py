"""The layers of the config, and how a later layer overrides an earlier one."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from trainmake.config.reading import parse_yaml, read_yaml
from trainmake.config.schema import SECTIONS
from trainmake.datasets.registry import DATASETS
from trainmake.errors import UserError

MAIN = Path("config.yaml")
LOCAL = Path("config.local.yaml")


def merge(
    base: Mapping[str, Any], over: Mapping[str, Any], section: str | None = None
) -> dict[str, Any]:
    """Return `base` overridden by `over`, key by key. `name: null` in a section removes that entry."""
    merged = dict(base)
    for key, value in over.items():
        if section in SECTIONS and key in base and value in (None, "null"):
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            below = _for_kind(base[key], value.get("kind")) if section == "datasets" else base[key]
            merged[key] = merge(below, value, key if section is None else "")
        else:
            merged[key] = value
    return merged


def _for_kind(dataset: Mapping[str, Any], kind: object) -> Mapping[str, Any]:
    """Return a dataset's entry without the keys that only its own kind has, if a later layer gives another."""
    was, now = (DATASETS.get(str(each)) for each in (dataset.get("kind"), kind))
    lost = was.model_fields.keys() - now.model_fields.keys() if was and now else ()
    return {key: value for key, value in dataset.items() if key not in lost}


def read_layers(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge config.yaml, config.local.yaml and the command line's overrides, in that order."""
    if not MAIN.is_file() and not overrides:
        raise UserError(
            f"there is no {MAIN} here. Go to a work folder, or make one with `trainmake init DIR`."
        )
    raw: dict[str, Any] = {}
    for path in (MAIN, LOCAL):
        if path.is_file():
            raw = merge(raw, read_yaml(path))
    return merge(raw, overrides)


def reread(
    config: Mapping[str, Any], configfiles: Iterable[Path], arguments: Iterable[str]
) -> dict[str, Any]:
    """Return Snakemake's `config`, with each value as it would have been read from config.yaml.

    Snakemake leaves the values inside `--config` as text, and reads a `--configfile` by other rules.
    A value that the Snakefile itself has set is kept.
    """
    ours: dict[str, Any] = {}
    # A file or argument that does not parse may be meant for another part of the user's workflow.
    for path in configfiles:
        with contextlib.suppress(UserError):
            ours = merge(ours, read_yaml(path), section="")
    for argument in arguments:
        key, _, text = argument.partition("=")
        if text.lstrip().startswith(("{", "[")):
            with contextlib.suppress(UserError):
                ours = merge(ours, {key: parse_yaml(text, key)}, section="")
    # A workflow that uses trainmake as a module passes on one part of its own config.
    for part in (*ours.values(), ours):
        config = _with_spellings(config, part)
    return dict(config)


def _with_spellings(theirs: Any, ours: Any) -> Any:
    """Return Snakemake's values (`theirs`), replaced by `ours` where both were parsed from the same text."""
    if isinstance(theirs, Mapping) and isinstance(ours, Mapping):
        return {
            key: _with_spellings(value, ours[key]) if key in ours else value
            for key, value in theirs.items()
        }
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        return list(map(_with_spellings, theirs, ours))
    # A --configfile's `no` or `off` has always meant false, and as text it would be taken for true.
    if type(theirs) is not type(ours) and not isinstance(theirs, bool):
        with contextlib.suppress(UserError, yaml.YAMLError, ValueError):
            if isinstance(theirs, str):
                return ours if parse_yaml(theirs, "") == ours else theirs
            if theirs == ours or (isinstance(ours, str) and yaml.safe_load(ours) == theirs):
                return ours
    return theirs
