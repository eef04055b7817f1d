"""The modules that a user's Python file imports from beside it, found without running it."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path


def modules_beside(file: Path) -> dict[str, Path]:
    """Map the dotted name of each local module that `file` imports, directly or not, to its path.

    A folder that holds such a module is a package, whether or not its `__init__.py` exists.
    """
    found: dict[str, Path] = {}
    waiting: list[tuple[Path, list[str]]] = [(file, [])]
    while waiting:
        for parts in _imported(*waiting.pop()):
            if parts[0] in (*sys.stdlib_module_names, "trainmake"):
                continue
            place = file.parent.joinpath(*parts)
            forms = (place / "__init__.py", place.with_name(f"{place.name}.py"))
            path = next(filter(Path.is_file, forms), None)
            if path is None:
                continue
            for depth in range(1, len(parts) + 1):
                name = ".".join(parts[:depth])
                if name not in found:
                    package = file.parent.joinpath(*parts[:depth], "__init__.py")
                    found[name] = path if depth == len(parts) else package
                    waiting.append((found[name], parts[: depth - (found[name] != package)]))
    return found


def _imported(file: Path, package: list[str]) -> Iterator[list[str]]:
    """Yield each imported name that could be a module, split at its dots."""
    try:
        tree = ast.parse(file.read_bytes())
    except (FileNotFoundError, IsADirectoryError, SyntaxError, ValueError):
        return  # the error is reported when the file is run
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: max(len(package) + 1 - node.level, 0)] if node.level else []
            base += node.module.split(".") if node.module else []
            yield from filter(None, [base, *([*base, alias.name] for alias in node.names)])
