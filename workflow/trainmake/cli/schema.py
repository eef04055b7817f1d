"""`trainmake schema`: the JSON schema and the settings reference, both from the pydantic models."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from trainmake.config.datasets import KINDS, Dataset, Features, Teacher
from trainmake.config.models import ExportSettings, ModelSettings, TrainedSettings
from trainmake.config.schema import Config
from trainmake.export.formats.registry import FORMATS
from trainmake.recipes.custom import CustomSettings
from trainmake.recipes.registry import RECIPES


def json_schema() -> dict[str, Any]:
    classes: list[type[BaseModel]] = [Config, *KINDS.values(), *RECIPES.values(), CustomSettings]
    _, schema = models_json_schema([(kind, "validation") for kind in classes])
    definitions = schema["$defs"]
    top = definitions.pop("Config")

    def choice(tag: str, kinds: Mapping[str, type[BaseModel]]) -> list[dict[str, Any]]:
        for name, kind in kinds.items():
            definitions[kind.__name__]["properties"][tag]["pattern"] = f"^{name}$"
        return [{"$ref": f"#/$defs/{kind.__name__}"} for kind in kinds.values()]

    recipes: dict[str, type[ModelSettings]] = {**RECIPES, r".+\.py:\w+": CustomSettings}
    top["properties"]["datasets"]["additionalProperties"] = {"anyOf": choice("kind", KINDS)}
    top["properties"]["models"]["additionalProperties"] = {"anyOf": choice("recipe", recipes)}
    definitions["ExportSettings"]["properties"]["formats"]["items"]["enum"] = list(FORMATS)
    for kind in recipes.values():
        definitions[kind.__name__]["properties"]["export"] = {
            "anyOf": [
                {"$ref": "#/$defs/ExportSettings"},
                definitions["ExportSettings"]["properties"]["formats"],
            ]
        }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def _section(title: str, kind: type[BaseModel], *bases: type[BaseModel]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    for name, field in kind.model_fields.items():
        inherited = any(
            name in base.model_fields and base.model_fields[name].default == field.default
            for base in bases
        )
        if not inherited:
            default = (
                field.default.formats
                if isinstance(field.default, ExportSettings)
                else field.default
            )
            yield f"| `{name}` | {'required' if field.is_required() else f'`{json.dumps(default)}`'} | {field.description} |"


def markdown() -> str:
    lines = [
        "# Settings\n\n`trainmake schema --markdown` writes this page from the code, and `trainmake schema` the JSON schema."
    ]
    lines += _section("Top level", Config)
    lines += _section("Every dataset", Dataset)
    for name, dataset in KINDS.items():
        lines += _section(f"Datasets of kind `{name}`", dataset, Dataset)
    lines += [
        *_section("`features`", Features),
        *_section("`teachers`", Teacher),
        *_section("Every model", ModelSettings),
        *_section("A model's `export`", ExportSettings),
    ]
    lines += _section("Every trained model", TrainedSettings, ModelSettings)
    recipes: dict[str, type[ModelSettings]] = {**RECIPES, "file.py:Class": CustomSettings}
    for name, recipe in recipes.items():
        lines += _section(
            f"Recipe `{name}`",
            recipe,
            TrainedSettings if issubclass(recipe, TrainedSettings) else ModelSettings,
        )
        if issubclass(recipe, TrainedSettings) and (
            own := [
                key
                for key in recipe.phase_type.model_fields
                if key not in TrainedSettings.model_fields
            ]
        ):
            lines.append(f"\nA phase may also set {', '.join(f'`{key}`' for key in own)}.")
    return "\n".join(lines)


def run(arguments: Namespace) -> None:
    print(markdown() if arguments.markdown else json.dumps(json_schema(), indent=1))
