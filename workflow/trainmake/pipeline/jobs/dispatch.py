"""From a job to the code that does it."""

import importlib
from pathlib import Path
from typing import Any

from trainmake.artifact import files, locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import FORMAT
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import LOCKS, Entry
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.targets import Job


def _code(kind: str) -> Any:
    return importlib.import_module(f"{__package__}.{kind}")


def run(worker: Worker, job: Job) -> None:
    # Killing snakemake alone leaves its job running. The next run's job waits here, so it writes last.
    with locks.hold(LOCKS / f"output-{value_hash(job.output)}", job.output):
        stage = job.stage
        if job.step is not None:
            files.write_json(
                Path(job.output),
                {"format": FORMAT, **_code("train").chunk(worker, stage, job.step)},
            )
        elif job.shard is not None:
            _shard(worker, job, job.shard)
        else:
            build(worker, stage)


def build(worker: Worker, stage: Stage) -> None:
    """Finish and publish a stage whose inputs are published."""
    if stage.watches is not None:
        _code(stage.kind).run(worker, stage)
    else:
        worker.produce(
            stage, worker.record(stage), lambda entry: _code(stage.kind).build(worker, stage, entry)
        )


def _shard(worker: Worker, job: Job, shard: int) -> None:
    from trainmake.cache.engine import RowCache

    stage = job.stage
    entry = Entry(worker.record(stage).fingerprint)
    with entry.lock_shard(shard, stage.target):
        if entry.meta() is None:
            RowCache(entry, _code(stage.kind).rows(worker, stage, entry)).fill(
                shard, stage.args["shards"]
            )
    files.write_json(
        Path(job.output), {"format": FORMAT, "fingerprint": entry.fingerprint, "shard": shard}
    )
