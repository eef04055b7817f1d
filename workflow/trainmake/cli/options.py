"""Loading the config and its job graph for a command."""

from argparse import Namespace

from trainmake import console
from trainmake.config import layers
from trainmake.config.advice import ignored_settings
from trainmake.config.reading import read_yaml
from trainmake.errors import UserError, nearest
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.outdated import why_outdated
from trainmake.pipeline.plan import Plan


def graph_of(arguments: Namespace, *models: str, needs_upgraded: bool = False) -> Graph:
    overrides = read_yaml(arguments.configfile) if arguments.configfile else {}
    graph = Graph(Plan.here(overrides), KINDS)
    for warning in ignored_settings(graph.config):
        console.warn(warning)
    reason = why_outdated(graph)
    if reason:
        if needs_upgraded:
            raise UserError(reason)
        console.warn(reason)
    for name in models:
        if name not in graph.config.models:
            raise UserError(f"there is no model '{name}'. {nearest(name, graph.config.models)}")
    return graph


def graph_if_any(arguments: Namespace) -> Graph | None:
    """Return the graph, for a command that also runs outside a work folder."""
    return graph_of(arguments) if layers.MAIN.is_file() or arguments.configfile else None


def remote_of(graph: Graph) -> str:
    if graph.config.remote is None:
        raise UserError("the config has no `remote`. Set it to a folder, or to s3://bucket/prefix.")
    return graph.config.remote
