"""Where the workflow's own files are: in a checkout, or inside the installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
WORKFLOW = str(ROOT / "workflow" / "Snakefile")
LAUNCHER = PACKAGE / "__main__.py"
"""A script that runs this very package, in any Python that has its libraries."""
