"""`python -m trainmake`, and the script that every job runs."""

import atexit
import gc
import importlib.util
import sys
from pathlib import Path

# Importing torch makes a million objects that live to the end. Walking them for cycles, during the
# import and again on leaving, would take a quarter of a short job.
gc.set_threshold(*gc.get_threshold()[:2], 1000)
atexit.register(gc.freeze)

if not __package__:
    # A job must run the package that planned it, even in a conda environment that lacks it or has
    # another. Adding its parent to the path would bring along the libraries installed beside it.
    spec = importlib.util.spec_from_file_location(
        "trainmake", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["trainmake"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["trainmake"])

from trainmake.cli.main import main  # noqa: E402

raise SystemExit(main())
