"""Lines of config, as messages offer them and `trainmake use` writes them."""

import json
import re
from collections.abc import Mapping
from typing import Any


def as_yaml(value: Any) -> str:
    """Write a value on one line, with quotes only where they are needed."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{as_yaml(k)}: {as_yaml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    is_word = re.fullmatch(
        r"(?!(?i:true|false|null|yes|no|on|off)$)(?:\.\./|[A-Za-z_/])[\w./-]*", str(value)
    )
    return value if isinstance(value, str) and is_word else json.dumps(value, ensure_ascii=False)


def line(key: str, value: Any) -> str:
    """Quote a line of config for a message."""
    return f"`{key}: {as_yaml(value)}`"
