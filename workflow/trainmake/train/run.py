"""One phase's run in the store, read without importing torch."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.store import Entry, Store
from trainmake.errors import UserError
from trainmake.tables import spreadsheet

CHOICES = "choices.json"
LEARNT = "learnt.json"
"""The file in which a run or a model lists the items that it has learnt from."""
ID_LENGTH = 12


@dataclass(frozen=True)
class Saved:
    """A checkpoint file. The name holds the step and the hash, so one rename commits them with the data."""

    path: Path
    step: int
    digest: str


@dataclass(frozen=True)
class Run:
    entry: Entry

    @property
    def id(self) -> str:
        return self.entry.fingerprint[:ID_LENGTH]

    def about(self) -> Any:
        """Return the `model`, `first_step`, `settings` and `inputs` that the run began with, or None."""
        return files.read_json(self.entry.folder / "run.json")

    def progress(self) -> Any:
        """Return the run's `steps_per_second` and `history` at the last save, or None."""
        return files.read_json(self.entry.work / "progress.json")

    def checkpoints(self) -> list[Saved]:
        """Return the run's checkpoint files, newest first."""
        names = (
            re.fullmatch(r"step-(\d+)-(\w+)\.safetensors", path.name)
            for path in self.entry.work.glob("step-*")
        )
        found = [Saved(self.entry.work / name[0], int(name[1]), name[2]) for name in names if name]
        return sorted(found, key=lambda saved: -saved.step)

    def step(self) -> int:
        meta = self.entry.meta()
        if meta:
            return int(meta.settings["steps"])
        return max((saved.step for saved in self.checkpoints()), default=0)

    def history(self) -> list[dict[str, float]]:
        if self.entry.meta():
            return read_metrics(self.entry.folder / "metrics.csv")
        return list((self.progress() or {}).get("history", []))

    def is_training(self) -> bool:
        return not self.entry.meta() and self.entry.is_locked()

    def last_weights(self) -> Path | None:
        if self.entry.meta():
            return self.entry.folder / "last.safetensors"
        return next((saved.path for saved in self.checkpoints()), None)


def runs(store: Store) -> list[Run]:
    return [Run(entry) for entry in store.entries() if (entry.folder / "run.json").exists()]


def is_run_id(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{ID_LENGTH},24}}", text) is not None and not Path(text).exists()


def find(store: Store, run_id: str) -> Run:
    for run in runs(store):
        if is_run_id(run_id) and run.entry.fingerprint.startswith(run_id):
            return run
    raise UserError(f"there is no run {run_id}. `trainmake status` lists the runs.")


def write_metrics(path: Path, history: Sequence[Mapping[str, float]]) -> list[str]:
    """Write the history as a CSV file, and return the column names."""
    keys = list(dict.fromkeys(key for row in history for key in row))
    spreadsheet.write(path, keys, (cells(row, keys) for row in history))
    return keys


def cells(row: Mapping[str, float], keys: Sequence[str]) -> list[str]:
    return [f"{row[key]:.9g}" if key in row else "" for key in keys]


def read_metrics(path: Path) -> list[dict[str, float]]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0].decode()  # a trainer may be appending
    rows, text = csv.DictReader(io.StringIO(whole_lines, newline="")), spreadsheet.from_text
    return [{text(key): float(text(value)) for key, value in row.items() if value} for row in rows]
