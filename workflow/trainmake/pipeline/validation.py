"""Validating the merged YAML into a config. The first error stops it, and gives the key's full path."""

import copy
import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from trainmake.compute import cards
from trainmake.config import grid
from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ModelSettings, TrainedSettings
from trainmake.config.schema import SECTIONS, Config, InvalidSetting, parse
from trainmake.datasets.base import Dataset, PictureDataset
from trainmake.datasets.registry import DATASETS
from trainmake.errors import nearest
from trainmake.export.formats.registry import formats_for
from trainmake.recipes.registry import RECIPES, settings_of
from trainmake.settings import Settings
from trainmake.tasks.registry import SHARES, TASKS

S = TypeVar("S", bound=Settings)

MOST_CHUNKS = 20_000
"""The limit on a config's chunks. Snakemake holds every chunk's job in memory while it plans."""


_CHUNK_ON_A_CARD = 20_000
"""A card takes some minutes for these steps, and so outlasts the ten seconds in which a chunk starts."""


def validate(raw: Mapping[str, Any]) -> Config:
    values = dict(raw)
    # Check the URL first, so that no other error message quotes a password in it.
    if re.search(r"://(.*:.*@|.*\?)|https?://.*@", str(values.get("remote"))):
        raise InvalidSetting(
            "remote",
            "a password or token in the URL would reach the plan and the logs. Give it in the environment, or in the library's own files.",
        )
    readers = {"datasets": _dataset, "features": _features, "models": _model, "teachers": _teacher}
    for section in SECTIONS:
        entries = values.get(section) or {}
        if not isinstance(entries, dict):
            raise InvalidSetting(section, "needs a mapping from names to settings")
        entries = grid.expanded(entries) if section == "models" else entries
        values[section] = {
            str(name): readers[section](entry, f"{section}.{name}")
            for name, entry in entries.items()
        }
    config = parse(Config, values, "")
    if not config.datasets and not config.models:
        raise InvalidSetting(
            "models", "the config lists no datasets and no models, so there is nothing to build."
        )
    _check_names(config)
    _lengthen_chunks(config)
    _check_chunks(config)
    return config


def validate_recorded(raw: Mapping[str, Any]) -> Config:
    """Validate the resolved config in a tag. A key that is now unknown or invalid takes its default."""
    values = copy.deepcopy(dict(raw))
    while True:
        try:
            return validate(values)
        except InvalidSetting as invalid:
            *parents, key = invalid.place
            entry = functools.reduce(lambda group, name: group.get(name, {}), parents, values)
            if key not in entry:
                raise
            del entry[key]


def _entry(kind: type[S], entry: object, key: str) -> S:
    if isinstance(entry, dict):
        entry = kind.implied_defaults(entry) | entry
    return parse(kind, entry, key)


def _dataset(entry: Any, key: str) -> Settings:
    kind = _choose(entry, key, "kind", DATASETS.get, DATASETS)
    return _entry(kind, entry, key)


def _features(entry: Any, key: str) -> Settings:
    return _entry(FeatureSettings, entry, key)


def _teacher(entry: Any, key: str) -> Settings:
    return _entry(TeacherSettings, entry or {}, key)


def _model(entry: Any, key: str) -> Settings:
    lookup = functools.partial(
        settings_of, has_weights=isinstance(entry, dict) and "weights" in entry
    )
    kind: type[ModelSettings] = _choose(entry, key, "recipe", lookup, RECIPES)
    model = _entry(kind, entry, key)
    if model.only_teaches and model.export.formats:
        raise InvalidSetting(
            f"{key}.export",
            "published `weights` only teach. Export a model that has this one as its `teacher`, or a detector that has it as its `network`.",
        )
    for name in model.export.formats:
        known = formats_for(model)
        if name not in known:
            raise InvalidSetting(
                f"{key}.export", f"this model has no format '{name}'. {nearest(name, known)}"
            )
    if isinstance(model, TrainedSettings):
        for number, phase in enumerate(model.phase_values()):
            rows = parse(model.phase_type, phase, f"{key}.phases.{number}").batch
            pieces = model.all_processes * model.accumulate
            if pieces > max(rows // 2, 1):
                raise InvalidSetting(
                    f"{key}.batch",
                    f"is {rows}, and must give two rows to each of {pieces} pieces (`nodes` times `processes` times `accumulate`).",
                )
    return model


def _lengthen_chunks(config: Config) -> None:
    """Give the models that will train on a card its default. A plan records that, so every node sees the same."""
    unset = {
        name: model
        for name, model in config.models.items()
        if isinstance(model, TrainedSettings) and not model.given
        if "chunk_steps" not in model.model_fields_set
    }
    if unset and (
        config.device.startswith("cuda") or (config.device == "auto" and cards.visible())
    ):
        for name, model in unset.items():
            config.models[name] = model.model_copy(update={"chunk_steps": _CHUNK_ON_A_CARD})


def _check_chunks(config: Config) -> None:
    counts = {name: model.chunk_count() for name, model in config.models.items()}
    total = sum(counts.values())
    if total > MOST_CHUNKS:
        most = max(counts, key=counts.__getitem__)
        raise InvalidSetting(
            f"models.{most}.chunk_steps",
            f"the config has {total:,} chunks, {counts[most]:,} of them in this model, and the limit is "
            f"{MOST_CHUNKS:,}. Raise `chunk_steps`, which does not change the result.",
        )


def _choose(
    entry: object,
    key: str,
    tag: str,
    lookup: Callable[[str], type[S] | None],
    choices: Iterable[str],
) -> type[S]:
    if not isinstance(entry, dict):
        raise InvalidSetting(key, "needs a mapping of settings.")
    if tag not in entry:
        raise InvalidSetting(
            f"{key}.{tag}",
            f"is required. {nearest('', choices)} The keys here are: {', '.join(map(str, entry))}.",
        )
    kind = lookup(str(entry[tag]))
    if kind is None:
        raise InvalidSetting(
            f"{key}.{tag}", f"unknown {tag} '{entry[tag]}'. {nearest(str(entry[tag]), choices)}"
        )
    return kind


def _refer(key: str, name: str, section: str, known: Collection[str]) -> None:
    if name not in known:
        raise InvalidSetting(key, f"'{name}' is not under `{section}`. {nearest(name, known)}")


def _refer_to_data(key: str, name: str, family: type[Dataset], config: Config) -> None:
    _refer(key, name, "datasets", config.datasets)
    dataset = config.datasets[name]
    if not isinstance(dataset, family):
        kinds = " or ".join(kind for kind in DATASETS if issubclass(DATASETS[kind], family))
        raise InvalidSetting(
            key, f"needs a dataset of kind {kinds}, and '{name}' is {dataset.kind}."
        )


def _check_names(config: Config) -> None:
    for name, features in config.features.items():
        _refer_to_data(f"features.{name}.data", features.data, PictureDataset, config)
    for name, model in config.models.items():
        named, place = model.references(), f"models.{name}"
        if named.data is not None:
            _refer_to_data(f"{place}.data", named.data, model.data_type, config)
        if named.features is not None:
            _refer(f"{place}.features", named.features, "features", config.features)
        if named.distance_features is not None:
            _refer(
                f"{place}.distance_features", named.distance_features, "features", config.features
            )
        if named.teacher is not None:
            _refer(f"{place}.teacher", named.teacher, "models", config.models)
    for name in config.models:
        chain = [name]
        while (teacher := config.models[chain[-1]].references().teacher) is not None:
            if teacher in chain:
                raise InvalidSetting(
                    f"models.{name}.teacher",
                    f"a circle of teachers: {' -> '.join([*chain, teacher])}.",
                )
            chain.append(teacher)
    for name, model in config.models.items():
        try:
            model.needs(config)
            model.scoring_needs(config)
        except ValueError as problem:
            raise InvalidSetting(f"models.{name}", str(problem)) from None
        scores = TASKS[model.task_name(config)].scores
        for score, bound in model.export.require.items():
            if score in SHARES and not 0 <= bound <= 1:
                raise InvalidSetting(
                    f"models.{name}.export.require.{score}",
                    "needs a share from 0 to 1, such as 0.8.",
                )
        for score in (each for each in model.export.require if scores and each not in scores):
            raise InvalidSetting(
                f"models.{name}.export.require",
                f"it has no score '{score}'. {nearest(score, scores)}",
            )
    for name in config.teachers:
        _refer(f"teachers.{name}", name, "models", config.models)
        if config.models[name].dataset(config) is None:
            raise InvalidSetting(
                f"teachers.{name}", "this model has no `data` to compute its outputs on."
            )
        task = TASKS[config.models[name].task_name(config)]
        if config.teachers[name].views and not task.stores_views:
            raise InvalidSetting(
                f"teachers.{name}.views", "only a classifier or a probe can answer for views."
            )
