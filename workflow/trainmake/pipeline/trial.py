"""What a stage is given when `trainmake check` times it on a small sample of the data."""

from dataclasses import dataclass

from trainmake.artifact.publish import Result
from trainmake.config.schema import Config
from trainmake.pipeline.worker import Worker


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float
    of_steps: float = 0
    """The part of the seconds that is in proportion to a model's steps."""


@dataclass(frozen=True)
class Trial:
    worker: Worker
    """A worker that publishes to a scratch folder."""
    real_config: Config
    indexes: dict[str, Result]
    """Each dataset's real index, by the dataset's name."""
    start_up: float
    """The seconds that a job takes to start."""

    def count(self, dataset: str, split: str = "items") -> int:
        """Return how many items the real dataset has, in all or in one split."""
        return int(self.indexes[dataset].meta.summary.get(f"n_{split}", 0))
