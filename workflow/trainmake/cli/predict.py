"""`trainmake predict`: an export, in its real runtime, with the preprocessing that it records."""

import pkgutil
from argparse import Namespace
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.config.models import ModelSettings
from trainmake.data import listing
from trainmake.errors import UserError
from trainmake.export.formats.base import Format
from trainmake.export.formats.registry import format_of
from trainmake.recipes.predicting import Request
from trainmake.recipes.registry import RECIPES


def run(arguments: Namespace) -> None:
    path = listing.require(str(arguments.model), "MODEL_FILE")
    if missing := (kind := format_of(path)).missing_library():
        raise UserError(missing)
    with console.hushed():  # ExecuTorch chatters as it loads
        about = _metadata(path, kind)
        model, _ = kind.runtime().load(path, arguments.threads)
    request = Request(
        model=path,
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
