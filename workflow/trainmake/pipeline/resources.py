"""What each job asks a scheduler for. A profile's `set-resources` overrides these."""

from trainmake.config.schema import Config
from trainmake.pipeline.targets import Job

CLUSTER_THREADS = 4
_MEM_MB = {
    "index": 2000,
    "source": 1000,
    "images": 4000,
    "samples": 8000,
    "features": 8000,
    "tensor": 2000,
}


def mem_mb(job: Job, config: Config) -> int:
    return _MEM_MB.get(job.stage.kind) or config.models[job.stage.args["model"]].memory_mb


def gpus(job: Job, config: Config) -> int:
    """One where the config names CUDA and the job runs a network on data."""
    stage = job.stage
    if not config.device.startswith("cuda"):
        return 0
    if stage.kind in ("features", "teacher"):
        return int(job.shard is not None or stage.args["shards"] == 1)
    return int(stage.kind == "train" or (stage.kind == "model" and "data" in stage.inputs))
