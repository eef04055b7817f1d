"""`trainmake schema`: the JSON schema and the settings reference, both from the pydantic models."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ExportSettings, ModelSettings, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.base import Dataset
from trainmake.datasets.registry import DATASETS
from trainmake.export.formats.registry import FORMATS
from trainmake.recipes.custom.settings import CustomSettings
from trainmake.recipes.registry import RECIPES


def json_schema() -> dict[str, Any]:
    classes: list[type[BaseModel]] = [Config, *DATASETS.values(), *RECIPES.values(), CustomSettings]
    _, schema = models_json_schema([(kind, "validation") for kind in classes])
    definitions = schema["$defs"]
    top = definitions.pop("Config")

    def choice(tag: str, kinds: Mapping[str, type[BaseModel]]) -> list[dict[str, Any]]:
        for name, kind in kinds.items():
            definitions[kind.__name__]["properties"][tag]["pattern"] = f"^{name}$"
        return [{"$ref": f"#/$defs/{kind.__name__}"} for kind in kinds.values()]

    recipes: dict[str, type[ModelSettings]] = {**RECIPES, r".+\.py:\w+": CustomSettings}
    top["properties"]["datasets"]["additionalProperties"] = {"anyOf": choice("kind", DATASETS)}
    top["properties"]["models"]["additionalProperties"] = {"anyOf": choice("recipe", recipes)}
    formats = definitions["ExportSettings"]["properties"]["formats"]
    formats["items"]["enum"] = list(FORMATS)
    export = {"anyOf": [{"$ref": "#/$defs/ExportSettings"}, formats]}
    for kind in recipes.values():
        definitions[kind.__name__]["properties"]["export"] = export
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def _section(title: str, kind: type[BaseModel], base: type[BaseModel] | None) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    for name, field in kind.model_fields.items():
        inherited = base.model_fields.get(name) if base else None
        if not inherited or inherited.default != field.default:
            default = getattr(field.default, "formats", field.default)
            yield f"| `{name}` | {'required' if field.is_required() else f'`{json.dumps(default)}`'} | {field.description} |"


def sections() -> Iterator[tuple[str, type[BaseModel], type[BaseModel] | None]]:
    """Yield each section's title, its settings class, and the base class whose keys it omits."""
    yield "Top level", Config, None
    yield "Every dataset", Dataset, None
    for name, dataset in DATASETS.items():
        yield f"Datasets of kind `{name}`", dataset, Dataset
    yield "`features`", FeatureSettings, None
    yield "`teachers`", TeacherSettings, None
    yield "Every model", ModelSettings, None
    yield "A model's `export`", ExportSettings, None
    yield "Every trained model", TrainedSettings, ModelSettings
    recipes: dict[str, type[ModelSettings]] = {**RECIPES, "file.py:Class": CustomSettings}
    for name, recipe in recipes.items():
        trained = issubclass(recipe, TrainedSettings)
        yield f"Recipe `{name}`", recipe, TrainedSettings if trained else ModelSettings
        for key, field in recipe.model_fields.items():
            for option in get_args(field.annotation):
                if isinstance(option, type) and issubclass(option, BaseModel):
                    yield f"A {name}'s `{key}`", option, None


def markdown() -> str:
    lines = [
        "# Settings\n\n`trainmake schema --markdown` writes this page from the code, and `trainmake schema` the JSON schema. "
        "The defaults are those of edition 1, and [Editions](editions.md) lists what later ones change."
    ]
    for title, kind, base in sections():
        lines += _section(title, kind, base)
        phase_keys = kind.phase_type.model_fields if issubclass(kind, TrainedSettings) else {}
        if own := [key for key in phase_keys if key not in TrainedSettings.model_fields]:
            lines.append(f"\nA phase may also set {', '.join(f'`{key}`' for key in own)}.")
    return "\n".join(lines)


def run(arguments: Namespace) -> None:
    print(markdown() if arguments.markdown else json.dumps(json_schema(), indent=1))
