"""`trainmake job`: what every rule runs."""

import os
from argparse import Namespace

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.compute import cards, launch, signals
from trainmake.jobs import KINDS
from trainmake.pipeline import workfolders
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.plan import LAST_LINE, Plan
from trainmake.pipeline.worker import Worker
from trainmake.snakemake import retries


def run(arguments: Namespace) -> int:
    signals.install()
    if launch.is_launched():
        return _as_one_of_several(arguments)
    store, processes = Results().store, arguments.processes
    with cards.claimed(store, arguments.cards, processes):
        if processes > 1:
            return _launch(arguments)
        console.log_to(arguments.log, brief=arguments.brief)
        with retries.noted(store, arguments.output), signals.insisting():
            _perform(*_opened(arguments))
    return 0


def _launch(arguments: Namespace) -> int:
    """Start the job's processes. For several nodes, first start this same command on each of them."""
    words = ["job", arguments.plan, arguments.output, "--log", arguments.log]
    words += [f"--{flag}" for flag in ("gpu", "brief") if getattr(arguments, flag)]
    nodes, here = arguments.nodes, arguments.processes // arguments.nodes
    if nodes > 1 and arguments.port is None:
        words += ["--threads", arguments.threads, "--processes", arguments.processes]
        return launch.on_nodes([*words, "--nodes", nodes], nodes)
    words += ["--threads", max(arguments.threads // here, 1)]
    return launch.run(words, here, nodes, arguments.port)


def _opened(arguments: Namespace) -> tuple[Worker, Job]:
    workfolders.register(Results().store)
    plan = Plan.read(arguments.plan)
    worker = Worker.of(plan, arguments.threads, needs_gpu=arguments.gpu)
    return worker, Graph(plan, KINDS).find(arguments.output)


def _perform(worker: Worker, job: Job) -> None:
    with console.sharing_silence(LAST_LINE), console.working(job.activity, job.usually):
        job.perform(worker)


def _as_one_of_several(arguments: Namespace) -> int:
    launch.end_with_launcher()
    console.log_to(arguments.log, brief=arguments.brief, only_errors=os.environ["RANK"] != "0")
    with retries.noted(Results().store, arguments.output), signals.insisting():
        from trainmake.compute.team import joined

        worker, job = _opened(arguments)
        with joined() as worker.team:
            if worker.team.leads:
                _perform(worker, job)
            else:
                with signals.deferred():  # on a signal, the leader stops all ranks and saves
                    job.assist(worker)
    return 0
