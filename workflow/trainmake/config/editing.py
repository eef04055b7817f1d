"""Editing a config file, with its comments and its layout kept."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from trainmake.datasets.lines import as_yaml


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
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    return yaml


def load(text: str) -> Any:
    """Return the document, or None if the text has only comments."""
    return _yaml().load(text)


def dump(document: Any) -> str:
    text = io.StringIO()
    _yaml().dump(document, text)
    return text.getvalue()


def _in_one_line(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = CommentedMap((key, _in_one_line(each)) for key, each in value.items())
    elif isinstance(value, list):
        value = CommentedSeq(map(_in_one_line, value))
    else:
        # The config is read as YAML 1.1, in which more words than here are no text.
        is_plain = not isinstance(value, str) or as_yaml(value) == value
        return value if is_plain else DoubleQuotedScalarString(value)
    value.fa.set_flow_style()
    return value


def with_values(
    text: str, path: Sequence[str], values: Mapping[str, Any], remarks: Mapping[str, str] = {}
) -> str:
    """Return the text with those values set in the mapping at `path`, which is made if need be.

    Each new value is on one line, which ends in its remark.
    """
    loaded = load(text)
    document = mapping = CommentedMap() if loaded is None else loaded
    for key in path:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = CommentedMap()
        if remarks:
            mapping.fa.set_block_style()
            mapping[key].fa.set_block_style()
        mapping = mapping[key]
    for key, value in values.items():
        is_new = key not in mapping
        mapping[key] = _in_one_line(value)
        if is_new and key in remarks:
            mapping.yaml_add_eol_comment(remarks[key], key, column=0)
    comments = "".join(f"{line}\n" for line in text.splitlines()) if loaded is None else ""
    return comments + dump(document)
