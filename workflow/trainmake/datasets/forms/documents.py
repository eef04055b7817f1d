"""Parsing an annotation file's JSON or XML, with errors that name the file."""

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from trainmake.datasets.files import as_text
from trainmake.errors import UserError

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")


def parse_json(data: bytes, file: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(as_text(data), object_hook=hook)
    except (ValueError, RecursionError) as fault:
        raise UserError(f"{file} is not valid JSON: {fault}") from None


def records(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a JSON list, with an empty one in place of anything else."""
    return [as_record(each) for each in value] if isinstance(value, list) else []


def as_record(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class _Builder(TreeBuilder):
    def __init__(self, skipped: int) -> None:
        """`skipped` is the number of blank lines before the text that it is fed."""
        super().__init__()
        self._skipped = skipped
        self.lines: dict[Element, int] = {}
        self.reader: Any = DefusedXMLParser(target=self)

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        element = super().start(tag, attributes)
        self.lines[element] = self._skipped + self.reader.parser.CurrentLineNumber
        return element


def parse_xml(data: bytes, file: str) -> tuple[Element, dict[Element, int]]:
    """Return the root, and the line on which each element starts. An empty file has a root without a tag."""
    text, declared = as_text(data), _DECLARED.match(data)
    if declared:
        with contextlib.suppress(LookupError, UnicodeError):
            text = data.decode(declared[1].decode())
    content = text.lstrip()
    if not content:
        return Element(""), {}
    builder = _Builder(skipped=text[: -len(content)].count("\n"))
    try:
        builder.reader.feed(content)
        return builder.reader.close(), builder.lines
    except DefusedXmlException:
        raise UserError(f"{file} declares XML entities, which are not read. Remove them.") from None
    except ParseError as fault:
        raise UserError(f"{file} is not valid XML: {fault}.") from None
