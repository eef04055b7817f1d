"""The JSON records of a remote and of tags, each with a checksum, so that one changed letter shows."""

import json
from collections.abc import Mapping
from typing import Any

from trainmake.artifact.digest import bytes_hash

_CHECKSUM = "checksum"


def _checksum(record: Mapping[str, Any]) -> str:
    return bytes_hash(json.dumps(record, sort_keys=True).encode())


def sealed(record: Mapping[str, Any]) -> bytes:
    plain = json.loads(json.dumps(record))  # so that its keys are text, as they will be when read
    return json.dumps(plain | {_CHECKSUM: _checksum(plain)}, indent=1).encode()


def opened(data: bytes) -> dict[str, Any] | None:
    """Return the record, or None if it is damaged. The checksum is optional."""
    try:
        record = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    written = record.pop(_CHECKSUM, None)
    return record if written in (None, _checksum(record)) else None
