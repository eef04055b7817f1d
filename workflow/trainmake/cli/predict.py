"""`trainmake predict`: run an export in its real runtime, with the preprocessing that it records."""

from argparse import Namespace
from typing import TYPE_CHECKING

from trainmake import console, runnable
from trainmake.cli.reply import Reply
from trainmake.tasks.registry import task_of
from trainmake.tasks.writer import PredictRequest

if TYPE_CHECKING:
    from trainmake.pipeline.graph import Graph

_OPTIONS = ("samples", "seed", "state", "threshold", "coco", "track", "line")


def run(arguments: Namespace) -> Reply:
    def graph() -> "Graph | None":
        from trainmake.cli.options import graph_if_any  # a file needs none of the pipeline

        return graph_if_any(arguments)

    names = (each.strip() for given in arguments.classes or () for each in given.split(","))
    classes = list(filter(None, names))
    exported = runnable.named(arguments.model, graph, arguments.threads, classes)
    if classes and exported.about.get("classes") != classes:
        console.warn(
            "--classes has an effect only on a published detector that is not in the config"
        )
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    request = PredictRequest(inputs=arguments.inputs, out=arguments.out, **options)
    writer = task_of(exported.about).writer(exported, request)
    for name, value in options.items():
        if value is not None and name not in (*writer.options, *writer.predictor.options):
            console.warn(f"--{name} has no effect on a model of this kind")
    writer.run()
    return Reply({"model": str(exported.path), **writer.log.as_json()})
