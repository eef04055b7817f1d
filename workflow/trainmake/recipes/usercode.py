"""Loading a user's Python file, and pointing at the line where it fails."""

import sys
import traceback
import types
from pathlib import Path
from typing import Any

from trainmake.artifact.digest import value_hash
from trainmake.errors import UserError, nearest

_loaded: set[str] = set()


def load(path: Path, name: str) -> Any:
    """`name` from the file. It is compiled afresh: a `.pyc` can miss a quick edit."""
    _loaded.add(str(path))
    module = types.ModuleType(f"trainmake_user_{value_hash(ascii(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    if not hasattr(module, name):
        raise UserError(
            f"{path} defines no `{name}`. {nearest(name, (key for key in vars(module) if key[0] != '_'))}"
        )
    return getattr(module, name)


def blame(error: BaseException) -> str | None:
    """The error with its file and line, if it came from a user's file."""
    if isinstance(error, SyntaxError) and error.filename in _loaded:
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _loaded
    ]
    if not frames:
        return None
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {type(error).__name__}: {error}\n  {frames[-1].line}"
