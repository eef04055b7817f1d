"""The whole config, and the checks that span its sections."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, SerializeAsAny, ValidationError

from trainmake.config import editions
from trainmake.config.datasets import KINDS, Dataset, Features, Teacher
from trainmake.config.models import ExportSettings, ModelSettings, TrainedSettings
from trainmake.errors import UserError, nearest
from trainmake.settings import Name, Settings

S = TypeVar("S", bound=BaseModel)
SECTIONS = ("datasets", "features", "models", "teachers")


class Edition(Settings):
    edition: int = Field(1, ge=1, le=max(editions.EDITIONS))
    """The set of defaults. A new work folder starts at the newest; see [Editions](editions.md)."""


class Config(Edition):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds initial weights, batches, augmentation and noise."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 only where the hardware has it."""
    deterministic: bool = False
    """Use only deterministic CUDA kernels, so that a resumed run gives the same bytes there too."""
    datasets: dict[Name, SerializeAsAny[Dataset]] = {}
    """Datasets by name."""
    features: dict[Name, Features] = {}
    """Pooled-feature caches by name."""
    models: dict[Name, SerializeAsAny[ModelSettings]] = {}
    """Models by name."""
    teachers: dict[Name, Teacher] = {}
    """Models whose outputs on their own dataset are computed once."""


def validate(
    raw: Mapping[str, Any],
    settings_of: Callable[[str], type[ModelSettings] | None],
    recipes: list[str],
    formats: list[str],
) -> Config:
    """Check the user's settings, and stop at the first fault with its key's full path."""
    values = dict(raw)
    edition = parse(Edition, {"edition": values.get("edition", 1)}, "").edition

    def with_defaults(entry: object, group: str) -> object:
        return editions.defaults(edition, group) | entry if isinstance(entry, dict) else entry

    for section in SECTIONS:
        entries = values.get(section) or {}
        if not isinstance(entries, dict):
            raise fault(section, "needs a mapping from names to settings")
        values[section] = {str(name): entry for name, entry in entries.items()}
    for name, entry in values["datasets"].items():
        key = f"datasets.{name}"
        kind = _choose(entry, key, "kind", KINDS.get, list(KINDS))
        values["datasets"][name] = parse(
            kind, with_defaults(entry, f"datasets.{entry['kind']}"), key
        )
    for name, entry in values["models"].items():
        key = f"models.{name}"
        recipe = _choose(entry, key, "recipe", settings_of, recipes)
        model = parse(recipe, with_defaults(entry, f"models.{entry['recipe']}"), key)
        values["models"][name] = model
        for ending in model.export.formats:
            if ending not in formats:
                raise fault(
                    f"{key}.export", f"unknown format '{ending}'. {nearest(ending, formats)}"
                )
        if isinstance(model, TrainedSettings):
            for number, phase in enumerate(model.phase_values()):
                parse(model.phase_type, phase, f"{key}.phases.{number}")
    for name, entry in values["features"].items():
        values["features"][name] = parse(
            Features, with_defaults(entry, "features"), f"features.{name}"
        )
    for name, entry in values["teachers"].items():
        values["teachers"][name] = parse(
            Teacher, with_defaults(entry or {}, "teachers"), f"teachers.{name}"
        )
    config = parse(Config, values, "")
    if not config.datasets and not config.models:
        raise fault(
            "models", "the config lists no datasets and no models, so there is nothing to build."
        )
    _check_names(config)
    return config


def fault(key: str, problem: str) -> UserError:
    return UserError(f"config: {key}: {problem}")


def parse(kind: type[S], value: object, key: str) -> S:
    try:
        return kind.model_validate(value)
    except ValidationError as invalid:
        # A mistyped key also makes the real one missing; the typo is the cause.
        first = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
        place = [str(part) for part in first["loc"] if part != "[key]"]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("extra_forbidden", "invalid_key"):
            known = ExportSettings if place[:-1] == ["export"] else kind
            hint = (
                "Put a space after the colon."
                if ":" in place[-1]
                else nearest(place[-1], known.model_fields)
            )
            problem = f"unknown key. {hint}"
        elif first["type"] == "missing":
            problem = "is required."
        elif first["type"] == "model_type":
            problem = "needs a mapping of settings."
        elif not isinstance(first["input"], dict):
            problem += f" (got {first['input']!r})."
        raise fault(".".join(filter(None, [key, *place])), problem) from None


def _choose(
    entry: object, key: str, tag: str, lookup: Callable[[str], type[S] | None], choices: list[str]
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


def _refer_to_data(key: str, name: str, kinds: tuple[str, ...], config: Config) -> None:
    _refer(key, name, "datasets", config)
    if (kind := config.datasets[name].kind) not in kinds:
        raise fault(key, f"needs a dataset of kind {' or '.join(kinds)}, and '{name}' is {kind}.")


def _check_names(config: Config) -> None:
    for name, features in config.features.items():
        _refer_to_data(f"features.{name}.data", features.data, ("images", "coco"), config)
    for name, model in config.models.items():
        if model.data_kinds and (data := getattr(model, "data", None)) is not None:
            _refer_to_data(f"models.{name}.data", data, model.data_kinds, config)
        for key, section in (("features", "features"), ("teacher", "models")):
            if key in type(model).model_fields:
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
        except ValueError as problem:
            raise fault(f"models.{name}", str(problem)) from None
    for name in config.teachers:
        _refer(f"teachers.{name}", name, "models", config)
        if config.models[name].dataset(config) is None:
            raise fault(f"teachers.{name}", "this model has no `data` to compute its outputs on.")
