"""The config's JSON schema, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from trainmake.config.models import ModelSettings
from trainmake.config.schema import Config
from trainmake.datasets.registry import DATASETS
from trainmake.export.formats.registry import FORMATS
from trainmake.recipes.custom.settings import CustomSettings
from trainmake.recipes.registry import PUBLISHED, RECIPES


def json_schema() -> dict[str, Any]:
    recipes: dict[str, type[ModelSettings]] = {**RECIPES, r".+\.py:\w+": CustomSettings}
    models = [*recipes.values(), *PUBLISHED.values()]
    classes: list[type[BaseModel]] = [Config, *DATASETS.values(), *models]
    _, schema = models_json_schema([(kind, "validation") for kind in classes])
    definitions = schema["$defs"]
    top = definitions.pop("Config")

    def choice(tag: str, kinds: Mapping[str, type[BaseModel]]) -> list[dict[str, Any]]:
        classes = dict.fromkeys(kinds.values())
        for kind in classes:
            names = "|".join(name for name in kinds if kinds[name] is kind)
            definitions[kind.__name__]["properties"][tag]["pattern"] = f"^({names})$"
        return [{"$ref": f"#/$defs/{kind.__name__}"} for kind in classes]

    top["properties"]["datasets"]["additionalProperties"] = {"anyOf": choice("kind", DATASETS)}
    any_model = [*choice("recipe", recipes), *choice("recipe", PUBLISHED)]
    top["properties"]["models"]["additionalProperties"] = {"anyOf": any_model}
    formats = definitions["ExportSettings"]["properties"]["formats"]
    formats["items"]["enum"] = list(FORMATS)
    export = {"anyOf": [{"$ref": "#/$defs/ExportSettings"}, formats]}
    for kind in models:
        definitions[kind.__name__]["properties"]["export"] = export
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}
