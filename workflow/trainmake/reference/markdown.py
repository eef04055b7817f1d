"""The settings reference. Each key stands once, under the widest group that shares its meaning."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ExportSettings, ModelSettings, Phase, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.photos.settings import KINDS
from trainmake.datasets.registry import DATASETS
from trainmake.recipes.custom.settings import CustomSettings
from trainmake.recipes.registry import PUBLISHED, RECIPES
from trainmake.settings import Settings

_INTRODUCTION = """# Settings

`trainmake schema --markdown` writes this page from the code, and `trainmake schema` the JSON schema. A key marked † can also be set for each of a model's `phases`. The keys under [Tuning](#tuning) seldom need to change."""
_OWN_RECIPE = "file.py:Class"


@dataclass
class _Key:
    """A key with one meaning, and its default in each dataset kind or recipe that has it."""

    name: str
    meaning: str
    is_tuning: bool
    is_in_phases: bool
    defaults: dict[str, str] = field(default_factory=dict)

    def row(self, *, with_owners: bool = False) -> str:
        owners: dict[str, list[str]] = defaultdict(list)
        for owner, default in self.defaults.items():
            owners[default].append(owner)
        usual, *others = sorted(owners, key=lambda default: -len(owners[default]))
        defaults = [usual, *(f"{', '.join(owners[each])}: {each}" for each in others)]
        cells = [f"`{self.name}`" + ("†" if self.is_in_phases else "")]
        if with_owners:
            cells.append(", ".join(self.defaults))
        return f"| {' | '.join([*cells, '<br>'.join(defaults), self.meaning])} |"


def _settings_bases(kind: type[Settings]) -> list[type[Settings]]:
    return [base for base in kind.__mro__ if issubclass(base, Settings)]


def _default(kind: type[Settings], name: str) -> str:
    """Return a key's default as the config would have it, with any condition that changes it."""
    if kind.model_fields[name].is_required():
        return "required"
    default = kind.model_fields[name].default
    if isinstance(default, Settings):
        default = (
            default.formats
            if isinstance(default, ExportSettings)
            else default.model_dump(exclude_none=True)
        )
    usual = f"`{json.dumps(default)}`"
    others = [
        f"`{json.dumps(each.values[name])}` {each.condition}"
        for each in kind.conditional_defaults
        if each.values.get(name, default) != default
    ]
    return f"{usual} ({'; '.join(others)})" if others else usual


def _keys(kinds: Mapping[str, type[Settings]]) -> list[_Key]:
    keys: dict[tuple[str, str], _Key] = {}
    for owner, kind in kinds.items():
        bases = _settings_bases(kind)
        phase = kind.phase_type if issubclass(kind, TrainedSettings) else Settings
        for name in kind.model_fields:
            # A subclass that only changes a default keeps the description.
            meanings = (
                base.model_fields[name].description for base in bases if name in base.model_fields
            )
            meaning = next(filter(None, meanings))
            is_tuning = any(name in base.tuning_keys for base in bases)
            key = _Key(name, meaning, is_tuning, name in phase.model_fields)
            keys.setdefault((name, meaning), key).defaults[owner] = _default(kind, name)
    return list(keys.values())


def _section(title: str, keys: Iterable[_Key], owners: str | None = None) -> Iterator[str]:
    """Yield a heading and a table, if there are any keys. `owners` heads a column of who has each key."""
    rows = [key.row(with_owners=owners is not None) for key in keys]
    columns = ["Key", *filter(None, [owners]), "Default", "Meaning"]
    if rows:
        yield from (
            "",
            f"## {title}",
            "",
            f"| {' | '.join(columns)} |",
            "|---" * len(columns) + "|",
        )
        yield from rows


def _had_by(keys: Iterable[_Key], owners: Iterable[str]) -> list[_Key]:
    wanted = set(owners)
    return [key for key in keys if key.defaults.keys() == wanted]


def _datasets() -> Iterator[str]:
    keys = _keys(DATASETS)
    yield from _section("Every dataset", _had_by(keys, DATASETS))
    of_photos = _had_by(keys, KINDS)
    yield from _section("Every dataset of photos", of_photos)
    shared = (key for key in keys if 1 < len(key.defaults) < len(DATASETS) and key not in of_photos)
    yield from _section("Several kinds of dataset", shared, "Kinds")
    for kind in DATASETS:
        yield from _section(f"Datasets of kind `{kind}`", _had_by(keys, [kind]))


def _nested(recipe: str, kind: type[Settings]) -> Iterator[str]:
    """Yield a section for each of a recipe's keys whose value is a mapping of further settings."""
    for name, info in kind.model_fields.items():
        for option in get_args(info.annotation):
            if isinstance(option, type) and issubclass(option, Settings):
                yield from _section(f"A {recipe}'s `{name}`", _keys({recipe: option}))


def _models() -> Iterator[str]:
    recipes: dict[str, type[Settings]] = {**RECIPES, _OWN_RECIPE: CustomSettings}
    trained = [name for name, kind in recipes.items() if issubclass(kind, Phase)]
    everything = _keys(recipes)
    keys = [key for key in everything if not key.is_tuning]
    universal, of_trained = _had_by(keys, recipes), _had_by(keys, trained)
    yield from _section("Every model", universal)
    yield from _section("A model's `export`", _keys({"export": ExportSettings}))
    yield from _section("Every trained model", of_trained)
    shared = (key for key in keys if len(key.defaults) > 1 and key not in universal + of_trained)
    yield from _section("Several recipes", shared, "Recipes")
    for name, kind in recipes.items():
        yield from _section(f"Recipe `{name}`", _had_by(keys, [name]))
        yield from _nested(name, kind)
    published = (key for key in _keys(PUBLISHED) if key.name not in ModelSettings.model_fields)
    yield from _section("A published teacher", published, "Recipes")
    yield from _section("Tuning", (key for key in everything if key.is_tuning), "Recipes")


def markdown() -> str:
    return "\n".join(
        [
            _INTRODUCTION,
            *_section("Top level", _keys({"config": Config})),
            *_datasets(),
            *_section("`features`", _keys({"features": FeatureSettings})),
            *_section("`teachers`", _keys({"teachers": TeacherSettings})),
            *_models(),
        ]
    )
