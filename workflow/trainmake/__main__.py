"""`python -m trainmake`, and the script that every job runs."""

import atexit
import gc
import importlib.util
import sys
from pathlib import Path

# Importing torch makes a million objects that live until exit. Scanning them for reference cycles,
# during the import and again at exit, would take a quarter of a short job.
gc.set_threshold(*gc.get_threshold()[:2], 1000)
atexit.register(gc.freeze)

if not __package__:
    # A job must run the same trainmake that planned it, even if its conda environment has none or
    # another. Putting the package's parent on sys.path would expose the libraries beside it.
    spec = importlib.util.spec_from_file_location(
        "trainmake", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["trainmake"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["trainmake"])

from trainmake.cli.main import main  # noqa: E402

raise SystemExit(main())
