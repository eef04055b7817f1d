"""What a command gives to a script: an exit status, and the facts that `--json` prints."""

import json
import math
from dataclasses import dataclass
from typing import Any

CONDITION_MET = 3
"""The exit status when the condition of a `--fail-if` flag holds."""


@dataclass(frozen=True)
class Reply:
    facts: dict[str, Any]
    status: int = 0


def as_json(facts: dict[str, Any]) -> str:
    return json.dumps(_finite(facts), indent=2)


def _finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
