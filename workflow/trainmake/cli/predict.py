"""`trainmake predict`: run an export in its real runtime, with the preprocessing that it records."""

from argparse import Namespace
from dataclasses import asdict

from trainmake import console
from trainmake.cli.reply import Reply
from trainmake.export.loading import load
from trainmake.tasks.registry import task_of
from trainmake.tasks.writer import PredictRequest

_OPTIONS = ("samples", "seed", "state", "threshold", "coco")


def run(arguments: Namespace) -> Reply:
    exported = load(arguments.model, arguments.threads)
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    request = PredictRequest(inputs=arguments.inputs, out=arguments.out, **options)
    writer = task_of(exported.about).writer(exported, request)
    for name, value in options.items():
        if value is not None and name not in (*writer.options, *writer.predictor.options):
            console.warn(f"--{name} has no effect on a model of this kind")
    writer.run()
    return Reply({"model": str(exported.path), **asdict(writer.log)})
