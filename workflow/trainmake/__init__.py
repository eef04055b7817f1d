"""trainmake: from a folder of data to a small deployable model."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainmake.errors import UserError
    from trainmake.loaded import load

__all__ = ["UserError", "load"]
__version__ = "0.4.0"
_HOMES = {"UserError": "trainmake.errors", "load": "trainmake.loaded"}


def __getattr__(name: str) -> object:
    """Import the public names on first use, since planning must not load what they need."""
    if name == "answers":
        return importlib.import_module("trainmake.answers")
    if name not in _HOMES:
        raise AttributeError(f"module 'trainmake' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
