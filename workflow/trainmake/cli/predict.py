"""`trainmake predict`: an export, in its real runtime, with the preprocessing that it records."""

import pkgutil
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trainmake import console
from trainmake.config.models import ModelSettings
from trainmake.errors import UserError
from trainmake.export.formats.base import Format
from trainmake.export.formats.registry import format_of
from trainmake.recipes.predicting import Inputs, Request
from trainmake.recipes.registry import RECIPES
from trainmake.tables.rows import Array
from trainmake.userfiles import listing


class Loaded(NamedTuple):
    run: Callable[[Inputs], Array]
    about: dict[str, Any]
    """The metadata inside the file."""


def load(given: Path, threads: int) -> Loaded:
    path = listing.require(str(given), "MODEL_FILE")
    if missing := (kind := format_of(path)).missing_library():
        raise UserError(missing)
    with console.hushed():  # ExecuTorch chatters as it loads
        about = _metadata(path, kind)
        return Loaded(kind.runtime().load(path, threads)[0], about)


def run(arguments: Namespace) -> None:
    model, about = load(arguments.model, arguments.threads)
    request = Request(
        model=listing.user_path(str(arguments.model)),
        inputs=arguments.inputs,
        out=arguments.out,
        samples=arguments.samples,
        seed=arguments.seed,
        state=arguments.state,
        threads=arguments.threads,
    )
    predictor = RECIPES.get(about["recipe"], ModelSettings).predictor(about)
    pkgutil.resolve_name(predictor)(model, about, request).predict()


def _metadata(path: Path, kind: Format) -> dict[str, Any]:
    refusal = f"{path} is not an .onnx or .pte that trainmake exported"
    try:
        about = kind.read_metadata(path)
    except (OSError, MemoryError):
        raise
    except Exception as fault:  # each runtime has its own
        raise UserError(f"{refusal} ({type(fault).__name__}).") from None
    if not {"recipe", "preprocessing", "input_shapes", "output"} <= about.keys():
        raise UserError(f"{refusal} (it has none of its metadata).")
    return about
