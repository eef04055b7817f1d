"""`trainmake trial`: what `trainmake check` runs for each model. It prints one line of JSON."""

import json
from argparse import Namespace

from trainmake.checking.estimates import run_trial


def run(arguments: Namespace) -> None:
    costs = run_trial(arguments.plan, arguments.model, arguments.scratch, arguments.threads)
    print(json.dumps(costs))
