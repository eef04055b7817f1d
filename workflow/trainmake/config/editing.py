"""Editing a config file, with its comments and its layout kept."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.representer import RoundTripRepresenter


class _Number(str):
    """A number as it is written. The library would turn a run's id such as 12345e678901 into infinity."""

    tag: str


def _construct_number(_: object, node: ScalarNode) -> _Number:
    number = _Number(node.value)
    number.tag = str(node.tag)
    return number


class _Constructor(RoundTripConstructor):
    pass


class _Representer(RoundTripRepresenter):
    pass


_TAG = "tag:yaml.org,2002:"
for _kind in ("int", "float"):
    _Constructor.add_constructor(_TAG + _kind, _construct_number)
_Representer.add_representer(_Number, lambda out, each: out.represent_scalar(each.tag, str(each)))
# The library would write nothing for None.
_Representer.add_representer(type(None), lambda out, _: out.represent_scalar(f"{_TAG}null", "null"))


def _yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


def load(text: str) -> Any:
    """Return the document, or None if the text has only comments."""
    return _yaml().load(text)


def dump(document: Any) -> str:
    text = io.StringIO()
    _yaml().dump(document, text)
    return text.getvalue()


def with_values(text: str, path: Sequence[str], values: Mapping[str, str]) -> str:
    """Return the text with those values set in the mapping at `path`, which is made if need be."""
    loaded = load(text)
    document = mapping = {} if loaded is None else loaded
    for key in path:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = {}
        mapping = mapping[key]
    mapping.update(values)
    comments = "".join(f"{line}\n" for line in text.splitlines()) if loaded is None else ""
    return comments + dump(document)
