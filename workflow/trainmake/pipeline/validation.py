"""Validating the merged YAML into a config. The first error stops it, and gives the key's full path."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from trainmake.config import editions, grid
from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ModelSettings, TrainedSettings
from trainmake.config.schema import SECTIONS, Config, Edition, fault, parse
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
_REFERENCES = {"features": "features", "distance_features": "features", "teacher": "models"}
"""The keys of a model that name another entry, each with that entry's section."""


def validate(raw: Mapping[str, Any]) -> Config:
    values = dict(raw)
    edition = parse(Edition, {"edition": values.get("edition", 1)}, "").edition
    # Check the URL first, so that no other error message quotes a password in it.
    if re.search(r"://(.*:.*@|.*\?)|https?://.*@", str(values.get("remote"))):
        raise fault(
            "remote",
            "a password or token in the URL would reach the plan and the logs. Give it in the environment, or in the library's own files.",
        )
    readers = {"datasets": _dataset, "features": _features, "models": _model, "teachers": _teacher}
    for section in SECTIONS:
        entries = values.get(section) or {}
        if not isinstance(entries, dict):
            raise fault(section, "needs a mapping from names to settings")
        entries = grid.expanded(entries) if section == "models" else entries
        values[section] = {
            str(name): readers[section](entry, f"{section}.{name}", edition)
            for name, entry in entries.items()
        }
    config = parse(Config, editions.defaults(edition, "config", values) | values, "")
    if not config.datasets and not config.models:
        raise fault(
            "models", "the config lists no datasets and no models, so there is nothing to build."
        )
    _check_names(config)
    _check_chunks(config)
    return config


def _entry(kind: type[S], entry: object, key: str, edition: int, group: str) -> S:
    if isinstance(entry, dict):
        entry = kind.implied_defaults(entry) | editions.defaults(edition, group, entry) | entry
    return parse(kind, entry, key)


def _dataset(entry: Any, key: str, edition: int) -> Settings:
    kind = _choose(entry, key, "kind", DATASETS.get, DATASETS)
    return _entry(kind, entry, key, edition, f"datasets.{entry['kind']}")


def _features(entry: Any, key: str, edition: int) -> Settings:
    return _entry(FeatureSettings, entry, key, edition, "features")


def _teacher(entry: Any, key: str, edition: int) -> Settings:
    return _entry(TeacherSettings, entry or {}, key, edition, "teachers")


def _model(entry: Any, key: str, edition: int) -> Settings:
    kind: type[ModelSettings] = _choose(entry, key, "recipe", settings_of, RECIPES)
    model = _entry(kind, entry, key, edition, f"models.{entry['recipe']}")
    for name in model.export.formats:
        if name not in (known := formats_for(model)):
            raise fault(
                f"{key}.export", f"this model has no format '{name}'. {nearest(name, known)}"
            )
    if isinstance(model, TrainedSettings):
        for number, phase in enumerate(model.phase_values()):
            rows = parse(model.phase_type, phase, f"{key}.phases.{number}").batch
            if (pieces := model.all_processes * model.accumulate) > max(rows // 2, 1):
                raise fault(
                    f"{key}.batch",
                    f"is {rows}, and must give two rows to each of {pieces} pieces (`nodes` times `processes` times `accumulate`).",
                )
    return model


def _check_chunks(config: Config) -> None:
    counts = {name: model.chunk_count() for name, model in config.models.items()}
    if (total := sum(counts.values())) > MOST_CHUNKS:
        most = max(counts, key=counts.__getitem__)
        raise fault(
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
        raise fault(key, "needs a mapping of settings.")
    if tag not in entry:
        raise fault(
            f"{key}.{tag}",
            f"is required. {nearest('', choices)} The keys here are: {', '.join(map(str, entry))}.",
        )
    if (kind := lookup(str(entry[tag]))) is None:
        raise fault(
            f"{key}.{tag}", f"unknown {tag} '{entry[tag]}'. {nearest(str(entry[tag]), choices)}"
        )
    return kind


def _refer(key: str, name: str, section: str, config: Config) -> None:
    if name not in (known := getattr(config, section)):
        raise fault(key, f"'{name}' is not under `{section}`. {nearest(name, known)}")


def _refer_to_data(key: str, name: str, family: type[Dataset], config: Config) -> None:
    _refer(key, name, "datasets", config)
    if not isinstance(dataset := config.datasets[name], family):
        kinds = " or ".join(kind for kind in DATASETS if issubclass(DATASETS[kind], family))
        raise fault(key, f"needs a dataset of kind {kinds}, and '{name}' is {dataset.kind}.")


def _check_names(config: Config) -> None:
    for name, features in config.features.items():
        _refer_to_data(f"features.{name}.data", features.data, PictureDataset, config)
    for name, model in config.models.items():
        if (data := getattr(model, "data", None)) is not None:
            _refer_to_data(f"models.{name}.data", data, model.data_type, config)
        for key, section in _REFERENCES.items():
            if getattr(model, key, None) is not None:
                _refer(f"models.{name}.{key}", getattr(model, key), section, config)
    for name in config.models:
        chain = [name]
        while (teacher := getattr(config.models[chain[-1]], "teacher", None)) in config.models:
            if teacher in chain:
                raise fault(
                    f"models.{name}.teacher",
                    f"a circle of teachers: {' -> '.join([*chain, teacher])}.",
                )
            chain.append(teacher)
    for name, model in config.models.items():
        try:
            model.needs(config)
            model.scoring_needs(config)
        except ValueError as problem:
            raise fault(f"models.{name}", str(problem)) from None
        scores = TASKS[model.task_name(config)].scores
        for score, bound in model.export.require.items():
            if score in SHARES and not 0 <= bound <= 1:
                raise fault(
                    f"models.{name}.export.require.{score}",
                    "needs a share from 0 to 1, such as 0.8.",
                )
        for score in (each for each in model.export.require if scores and each not in scores):
            raise fault(
                f"models.{name}.export.require",
                f"it has no score '{score}'. {nearest(score, scores)}",
            )
    for name in config.teachers:
        _refer(f"teachers.{name}", name, "models", config)
        if config.models[name].dataset(config) is None:
            raise fault(f"teachers.{name}", "this model has no `data` to compute its outputs on.")
        task = TASKS[config.models[name].task_name(config)]
        if config.teachers[name].views and not task.stores_views:
            raise fault(
                f"teachers.{name}.views", "only a classifier or a probe can answer for views."
            )
