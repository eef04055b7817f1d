"""Where the workflow's own files are: in a checkout, or inside the installed package."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
WORKFLOW = str(ROOT / "workflow" / "Snakefile")
LAUNCHER = PACKAGE / "__main__.py"
"""A script that runs this copy of the package, in any Python that has its dependencies."""


def command(*words: object, python: str = sys.executable) -> list[str]:
    """Return the command line that runs `trainmake WORDS` in a new process."""
    return [python, "-P", *map(str, (LAUNCHER, *words))]
