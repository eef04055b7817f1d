"""Reading YAML files in the encodings that editors save, with errors that name the line."""

import codecs
import re
from pathlib import Path
from typing import Any, Self

import yaml

from trainmake.errors import UserError

MOST_VALUES = 100_000
"""The limit on a file's values, with its aliases written out."""


class _WithSpelling:
    """A number that keeps its spelling, for a key that wants text: `2024.10`, `12345e678901`."""

    spelling: str

    def with_spelling(self, spelling: str) -> Self:
        self.spelling = spelling
        return self

    def __str__(self) -> str:
        return self.spelling


class _Int(_WithSpelling, int):
    pass


class _Float(_WithSpelling, float):
    pass


class _Loader(yaml.SafeLoader):
    """YAML without its surprises: `no`, `010`, `1:30` and dates stay text for pydantic to read."""

    def construct_int(self, node: yaml.ScalarNode) -> int:
        return _Int(self.construct_yaml_int(node)).with_spelling(node.value)

    def construct_float(self, node: yaml.ScalarNode) -> float:
        return _Float(self.construct_yaml_float(node)).with_spelling(node.value)


_TAG = "tag:yaml.org,2002:"
_Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.endswith(("null", "merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _name, _form in {
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"[-+]?(0|[1-9]\d*(_\d+)*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_form})$"), None)
_Loader.add_constructor(f"{_TAG}int", _Loader.construct_int)
_Loader.add_constructor(f"{_TAG}float", _Loader.construct_float)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as fault:
        line = data.count(b"\n", 0, fault.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    value = parse_yaml(read_text(path), str(path))
    if not isinstance(value, dict | None):
        raise UserError(f"{path}: needs a mapping of settings, such as `models: ...`.")
    return value or {}


def parse_yaml(text: str, origin: str) -> Any:
    """Parse YAML text. `origin` names the text's source in error messages."""
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        if _count_values(node, {}) > MOST_VALUES:
            raise UserError(
                f"{origin}: with its aliases written out it has more than {MOST_VALUES:,} values, "
                "which is the limit. Nest fewer aliases."
            )
        _refuse_repeats(node, origin, [])
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as fault:
        line = fault.problem_mark.line if fault.problem_mark else 0
        source = "".join(text.splitlines()[line : line + 1])
        problem = f"{fault.problem}."
        if "\t" in source:
            problem = "a tab. YAML is indented and separated with spaces."
        elif "\\" in source and '"' in source:
            problem += " Put a Windows path in single quotes, or use forward slashes."
        raise UserError(f"{origin}, line {line + 1}: {problem}", source) from None
    except (yaml.YAMLError, ValueError, RecursionError) as fault:
        raise UserError(f"{origin}: not valid YAML: {fault}") from None


def _count_values(node: yaml.Node, counted: dict[yaml.Node, int]) -> int:
    if node not in counted:
        counted[node] = MOST_VALUES  # so that an alias inside its own anchor exceeds the limit
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [part for pair in node.value for part in pair]
        counted[node] = 1 + sum(_count_values(child, counted) for child in children)
    return counted[node]


def _refuse_repeats(node: yaml.Node, origin: str, place: list[str]) -> None:
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            _refuse_repeats(item, origin, [*place, str(number)])
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                full = ".".join([*place, name])
                raise UserError(
                    f"{origin}: {full} is given twice, on lines {lines[name]} and {line}. Keep one."
                )
            lines[name] = line
            _refuse_repeats(value, origin, [*place, name])
