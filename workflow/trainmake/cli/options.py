"""The config as the commands read it."""

from argparse import Namespace

from trainmake.config.reading import read_yaml
from trainmake.errors import UserError, nearest
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan


def graph_of(arguments: Namespace, *models: str) -> Graph:
    graph = Graph(Plan.here(read_yaml(arguments.configfile) if arguments.configfile else {}))
    for name in models:
        if name not in graph.config.models:
            raise UserError(f"there is no model '{name}'. {nearest(name, graph.config.models)}")
    return graph
