"""An exported file, opened in its real runtime. It needs no work folder, and for an ONNX no torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trainmake import console
from trainmake.errors import UserError
from trainmake.export.formats.base import output_shapes
from trainmake.export.formats.registry import format_of
from trainmake.tables.rows import NamedArrays
from trainmake.userfiles import listing

Prompter = Callable[[object, NamedArrays], NamedArrays]
"""Given the name of an input and its batch, returns further inputs."""


class Exported(NamedTuple):
    path: Path
    run: Callable[[NamedArrays], NamedArrays]
    about: dict[str, Any]
    """The metadata inside the file."""
    threads: int
    prompts: Prompter | None = None
    """For SAM, gives a photo's boxes."""


def load(given: Path, threads: int) -> Exported:
    path = listing.require(str(given), "MODEL_FILE")
    kind = format_of(path)
    missing = kind.missing_runtime()
    if missing:
        raise UserError(missing)
    refusal = f"{path} is not an .onnx, .pte or .tflite that trainmake exported"
    with console.hushed():  # ExecuTorch chatters as it loads
        try:
            about = kind.read_metadata(path)
        except (OSError, MemoryError):
            raise
        except Exception as fault:  # each runtime raises its own exception types
            raise UserError(f"{refusal} ({type(fault).__name__}).") from None
        if not {"recipe", "preprocessing", "input_shapes", "output"} <= about.keys():
            raise UserError(f"{refusal} (it has none of its metadata).")
        run, _ = kind.runtime().load(path, threads, list(output_shapes(about)))
    return Exported(path, run, about, threads)
