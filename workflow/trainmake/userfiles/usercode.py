"""Loading a user's Python file with the modules beside it, and pointing at the line where it fails."""

import importlib.abc
import importlib.machinery
import sys
import traceback
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainmake.artifact.digest import value_hash
from trainmake.errors import UserError, nearest
from trainmake.userfiles.imports import modules_beside

_loaded: set[str] = set()


def _run(path: Path, source: bytes, module: types.ModuleType) -> None:
    """Execute `source` in `module`. It is compiled afresh, since a `.pyc` can miss a quick edit."""
    _loaded.add(str(path))
    module.__file__ = str(path)
    exec(compile(source, str(path), "exec"), vars(module))


class _Neighbours(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the modules beside a user's file, from their source at the time the file was loaded."""

    def __init__(self, package: str, paths: Mapping[str, Path]) -> None:
        self._prefix = f"{package}."
        self._paths = paths
        self._sources = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}

    def find_spec(
        self, name: str, *_: object, **__: object
    ) -> importlib.machinery.ModuleSpec | None:
        path = self._paths.get(name.removeprefix(self._prefix))
        if path is None:
            return None
        is_package = path.name == "__init__.py"
        return importlib.machinery.ModuleSpec(name, self, origin=str(path), is_package=is_package)

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__.removeprefix(self._prefix)
        if name in self._sources:
            _run(self._paths[name], self._sources[name], module)


def _forget_neighbours() -> None:
    """Unload the modules beside the previous user file, since the next may have its own `model.py`."""
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _Neighbours)]
    for name, module in list(sys.modules.items()):
        if isinstance(module, types.ModuleType) and isinstance(
            vars(module).get("__loader__"), _Neighbours
        ):
            del sys.modules[name]


def load(path: Path, name: str) -> Any:
    """Run the user's Python file, and return the object that it calls `name`."""
    module = types.ModuleType(f"trainmake_user_{value_hash(ascii(path))}")
    # Make the module a package, so that relative imports of its neighbours work too.
    module.__package__, module.__path__ = module.__name__, []
    _forget_neighbours()
    beside = modules_beside(path)
    if beside:
        sys.meta_path.insert(0, _Neighbours(module.__name__, beside))
    sys.modules[module.__name__] = module
    _run(path, path.read_bytes(), module)
    if not hasattr(module, name):
        raise UserError(
            f"{path} defines no `{name}`. {nearest(name, (key for key in vars(module) if key[0] != '_'))}"
        )
    return getattr(module, name)


def blame(error: BaseException) -> UserError | None:
    """Return a `UserError` with the file and line, if `error` came from a user's file."""
    if isinstance(error, SyntaxError) and error.filename in _loaded:
        return UserError(f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}")
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _loaded
    ]
    if not frames:
        return None
    file, number, _, line = frames[-1]
    return UserError(f"{file}, line {number}: {type(error).__name__}: {error}", line)
