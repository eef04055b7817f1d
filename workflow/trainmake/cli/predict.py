"""`trainmake predict`: run an export in its real runtime, with the preprocessing that it records."""

from argparse import Namespace
from dataclasses import asdict, fields

from trainmake import console
from trainmake.cli.result import Result
from trainmake.export.loading import load
from trainmake.tasks.predictor import OPTIONS, Request
from trainmake.tasks.registry import task_of


def run(arguments: Namespace) -> Result:
    exported = load(arguments.model, arguments.threads)
    request = Request(**{field.name: getattr(arguments, field.name) for field in fields(Request)})
    predictor = task_of(exported.about).predictor(exported, request)
    for option in OPTIONS:
        if getattr(request, option) is not None and option not in predictor.options:
            console.warn(f"--{option} has no effect on a model of this kind")
    predictor.predict()
    return Result({"model": str(exported.path), **asdict(predictor.outcome)})
