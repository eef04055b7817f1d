"""Reading YAML as people save it, and merging the layers of the config."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from trainmake.config.schema import SECTIONS
from trainmake.errors import UserError

MAIN = Path("config.yaml")
LOCAL = Path("config.local.yaml")


class _Loader(yaml.SafeLoader):
    """YAML without its surprises: `no`, `010`, `1:30` and dates stay text for pydantic to read."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.endswith(("null", "merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _form in {
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"[-+]?(0|[1-9]\d*(_\d+)*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_form})$"), None)


def read_yaml(path: Path) -> dict[str, Any]:
    data = path.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as fault:
        line = data.count(b"\n", 0, fault.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        _refuse_repeats(node, path, [])
        value = loader.construct_document(node) if node else None
    except yaml.MarkedYAMLError as fault:
        line = fault.problem_mark.line if fault.problem_mark else 0
        source = "".join(text.splitlines()[line : line + 1])
        problem = f"{fault.problem}."
        if "\t" in source:
            problem = "a tab. YAML is indented and separated with spaces."
        elif "\\" in source and '"' in source:
            problem += " Put a Windows path in single quotes, or use forward slashes."
        raise UserError(f"{path}, line {line + 1}: {problem}\n  {source}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as fault:
        raise UserError(f"{path}: not valid YAML: {fault}") from None
    if not isinstance(value, dict | None):
        raise UserError(f"{path}: needs a mapping of settings, such as `models: ...`.")
    return value or {}


def _refuse_repeats(node: yaml.Node | None, path: Path, place: list[str]) -> None:
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            _refuse_repeats(item, path, [*place, str(number)])
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                full = ".".join([*place, name])
                raise UserError(
                    f"{path}: {full} is given twice, on lines {lines[name]} and {line}. Keep one."
                )
            lines[name] = line
            _refuse_repeats(value, path, [*place, name])


def merge(
    base: Mapping[str, Any], over: Mapping[str, Any], section: str | None = None
) -> dict[str, Any]:
    """`over` laid on `base`, key by key. `name: null` in a section removes that entry."""
    merged = dict(base)
    for key, value in over.items():
        if section in SECTIONS and key in base and value in (None, "null"):
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            merged[key] = merge(base[key], value, key if section is None else "")
        else:
            merged[key] = value
    return merged


def read_layers(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """config.yaml, then config.local.yaml, then the command line."""
    if not MAIN.is_file() and not overrides:
        raise UserError(
            f"there is no {MAIN} here. Go to a work folder, or make one with `trainmake init DIR`."
        )
    raw: dict[str, Any] = {}
    for path in (MAIN, LOCAL):
        if path.is_file():
            raw = merge(raw, read_yaml(path))
    return merge(raw, overrides)
