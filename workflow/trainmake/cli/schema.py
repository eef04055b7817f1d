"""`trainmake schema`."""

import json
from argparse import Namespace

from trainmake.reference.json_schema import json_schema
from trainmake.reference.markdown import markdown


def run(arguments: Namespace) -> None:
    print(markdown() if arguments.markdown else json.dumps(json_schema(), indent=1))
