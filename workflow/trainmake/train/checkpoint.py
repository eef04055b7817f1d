"""A checkpoint: everything that the next step depends on, and the best weights, in one file."""

import json
from dataclasses import dataclass, field

import safetensors.torch

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.meta import FORMAT, check_format
from trainmake.train import weights
from trainmake.train.run import Run
from trainmake.train.weights import State

_KEPT = 2


@dataclass
class Checkpoint:
    step: int = 0
    network: State = field(default_factory=dict)
    optimizer: State = field(default_factory=dict)
    sums: State = field(default_factory=dict)
    """Each loss term, summed since the last row of the history."""
    best: State = field(default_factory=dict)
    best_step: int = 0
    best_value: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    divisions: list[dict[str, int]] = field(default_factory=list)
    """Each `from_step` at which `processes` or `accumulate` changed, with their new values."""


def save(run: Run, checkpoint: Checkpoint) -> None:
    tensors: State = {}
    facts = {"format": FORMAT, "terms": list(checkpoint.sums)}
    for key, value in vars(checkpoint).items():
        if isinstance(value, dict):
            tensors |= {f"{key}/{name}": tensor for name, tensor in weights.cpu_copy(value).items()}
        else:
            facts[key] = value
    # One metadata key, because safetensors writes several in a random order.
    data = safetensors.torch.save(tensors, {"trainmake": json.dumps(facts)})
    files.write(
        run.entry.work / f"step-{checkpoint.step:08d}-{bytes_hash(data)[:16]}.safetensors", data
    )
    for saved in run.checkpoints()[_KEPT:]:
        saved.path.unlink()


def newest(run: Run, *, repair: bool) -> Checkpoint | None:
    """Load the newest undamaged checkpoint. With `repair`, which needs the lock, delete damaged ones."""
    for saved in run.checkpoints():
        try:
            data = saved.path.read_bytes()
        except FileNotFoundError:
            return newest(run, repair=repair)  # the trainer has since replaced this file
        if not bytes_hash(data).startswith(saved.digest):
            console.warn(f"{saved.path} is damaged; going back to the checkpoint before it")
            if repair:
                saved.path.unlink()
            continue
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        facts = json.loads(header["__metadata__"]["trainmake"])
        check_format(facts.pop("format"), saved.path)
        tensors = safetensors.torch.load(data)
        facts["sums"] = {name: tensors[f"sums/{name}"] for name in facts.pop("terms")}
        facts |= {
            key: weights.under(tensors, f"{key}/") for key in ("network", "optimizer", "best")
        }
        return Checkpoint(**facts)
    return None
