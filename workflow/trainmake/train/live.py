"""What can be watched while a model trains: metrics.csv, the newest previews, and TensorBoard."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trainmake.artifact import files
from trainmake.drawing import sheets
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.train.events import Events
from trainmake.train.run import Run, cells, write_metrics


@dataclass
class Live:
    folder: Path
    events_folder: Path
    runs: Sequence[Run]
    """The model's phases so far. The last is the one in training."""
    _rows: list[Mapping[str, float]] = field(default_factory=list)
    _columns: list[str] = field(default_factory=list)
    _events: Events | None = None

    @contextlib.contextmanager
    def showing(self, history: Sequence[Mapping[str, float]]) -> Iterator[None]:
        """Open the live outputs at the checkpoint's `history`, dropping later rows left by a killed job."""
        self._rows = [*(row for run in self.runs[:-1] for row in run.history()), *history]
        self._columns = write_metrics(self.folder / "metrics.csv", self._rows)
        self._events = Events(self.events_folder, [run.id for run in self.runs], self._rows)
        with contextlib.closing(self._events):
            yield

    def add(self, row: Mapping[str, float], previews: Mapping[str, Array]) -> None:
        self._rows.append(row)
        if row.keys() <= set(self._columns):
            spreadsheet.append(self.folder / "metrics.csv", cells(row, self._columns))
        else:
            self._columns = write_metrics(self.folder / "metrics.csv", self._rows)
        for name, picture in previews.items():
            kept = self.runs[-1].entry.folder / "previews" / f"{name}_{row['step']:06.0f}.png"
            sheets.save(kept, picture)
            files.copy(kept, self.folder / f"{name}.png")
        if self._events:
            self._events.add(row, previews)

    def save(self) -> None:
        if self._events:
            self._events.save()
