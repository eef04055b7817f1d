"""What each job requests from the machine or the scheduler: a local job slot, threads and GPUs."""

from typing import Any

from trainmake.compute import cards
from trainmake.pipeline.job import Job
from trainmake.snakemake.internals import Internals

_CLUSTER_THREADS = 4


class Resources:
    def __init__(self, snakemake: Internals, device: str) -> None:
        self._snakemake = snakemake
        self._device = device
        self._cards: list[str] = []
        """The cards that local jobs share out. Empty if there is only one card: jobs then take turns."""
        self.has_cards = False
        """Whether local jobs may use a card."""
        self._counted = False
        snakemake.limit_resource("local_jobs", 1)

    def count_cards(self) -> None:
        """Find the local cards, once. Call this while the graph is built, after the executor is chosen."""
        if not self._counted and self._snakemake.builds_here and self._device != "cpu":
            self._counted = True
            found = cards.visible()
            self.has_cards = bool(found)
            if len(found) > 1 and self._device in ("auto", "cuda"):
                self._cards = found
                self._snakemake.limit_resource("cards", len(found))

    @property
    def _is_local(self) -> bool:
        return self._snakemake.runs_jobs_here and not self._snakemake.is_cluster_job

    def nodes(self, job: Job) -> int:
        return 1 if self._is_local else job.nodes

    def cards(self, job: Job) -> int:
        """Return how many cards the job can use."""
        return job.processes if job.uses_gpu and self._device not in ("cpu", "mps") else 0

    def gpu(self, job: Job) -> int:
        """Return how many cards the job requests from a scheduler."""
        return self.cards(job) if self._device.startswith("cuda") else 0

    def _shares_cards(self, job: Job) -> bool:
        return bool(self._cards and self.cards(job))

    def local_jobs(self, job: Job) -> int:
        """Return 1 if the job must run alone with every core, as local jobs do unless they share out cards.

        `threads` cannot express this: given both `cores` and `-j`, Snakemake counts only jobs.
        """
        return int(
            job.takes_turn and self._snakemake.runs_jobs_here and not self._shares_cards(job)
        )

    def threads(self, job: Job | None) -> int:
        if not self._is_local:
            return _CLUSTER_THREADS * (job.processes // job.nodes if job else 1)
        if job and self._shares_cards(job):
            return max(self._snakemake.cores * job.processes // len(self._cards), 1)
        return self._snakemake.cores

    def options(self, job: Job, asked: dict[str, Any]) -> list[str]:
        """Return the flags that tell `trainmake job` which processes and cards it was given."""
        words = ["--processes", str(job.processes)] if job.processes > 1 else []
        words += ["--nodes", str(job.nodes)] if self.nodes(job) > 1 else []
        if self._shares_cards(job):
            return [*words, "--cards", *self._cards]
        scheduled = not self._is_local and (asked.get("gpu") or _gres_has_gpu(asked))
        return [*words, "--gpu"] if scheduled else words


def _gres_has_gpu(asked: dict[str, Any]) -> bool:
    return "gpu" in str(asked.get("gres", ""))


def one_gpu_request(asked: dict[str, Any]) -> dict[str, Any]:
    """Return a job's resources with exactly one request for cards, or with none if it can use none.

    The SLURM plugin sends `gres` beside `--gpus`, and a `gpu_model` even with a count of zero.
    """
    if not asked.get("cards"):
        unwanted = ["gres"] * _gres_has_gpu(asked) + ["gpu_model"] * (not asked.get("gpu"))
    elif _gres_has_gpu(asked):
        unwanted = ["gpu", "gpu_model"]
    else:
        return asked | ({"gpu": asked.get("gpu") or asked["cards"]} if "gpu_model" in asked else {})
    return {name: value for name, value in asked.items() if name not in unwanted}


def scheduled(asked: dict[str, Any]) -> dict[str, Any]:
    """Return a job's resources in the form that the SLURM plugin needs."""
    asked = one_gpu_request(asked)
    nodes = asked.get("nodes")
    if not isinstance(nodes, int) or nodes == 1 or "mpi" in asked:
        return asked
    # With `mpi` the plugin leaves `srun` to the job. Its `--gpus` is a total, which SLURM may spread unevenly.
    asked |= {"mpi": "srun", "tasks": nodes, "tasks_per_gpu": 0}
    count = asked.pop("gpu", 0)
    if count:
        cards = ":".join(map(str, filter(None, [asked.pop("gpu_model", ""), count // nodes])))
        if asked.get("gres"):  # the plugin takes only one
            extra = str(asked.get("slurm_extra", "")).strip("'\"")
            asked["slurm_extra"] = f"{extra} --gpus-per-node={cards}".strip()
        else:
            asked["gres"] = f"gpu:{cards}"
    return asked
