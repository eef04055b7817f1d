"""A model's curves and previews as TensorBoard events, where TensorBoard is installed."""

import importlib.util
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.tables.rows import Array


class Events:
    """Writes one event file for each chunk, which first purges any steps that a killed job did not save."""

    def __init__(
        self, folder: Path, runs: Sequence[str], history: Sequence[Mapping[str, float]]
    ) -> None:
        """`runs` has the run ids of the model's phases so far, and `history` has their saved metric rows."""
        self._folder = folder
        self._runs = list(runs)
        self._writer: Any = None
        if importlib.util.find_spec("tensorboard") is None:
            return
        from torch.utils.tensorboard import SummaryWriter

        saved = files.read_json(folder / "saved.json")
        if not saved or saved["runs"] != self._runs[: len(saved["runs"])]:
            shutil.rmtree(folder, ignore_errors=True)
            saved = {"step": 0}
        self._step = min(saved["step"], int(history[-1]["step"]) if history else 0)
        # TensorBoard reads files in name order, and names have the time only to the second.
        if any(folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
            time.sleep(1 - time.time() % 1)
        self._writer = SummaryWriter(str(folder), purge_step=self._step + 1, flush_secs=5)
        for row in history:
            if row["step"] > self._step:
                self.add(row, {})

    def add(self, row: Mapping[str, float], previews: Mapping[str, Array]) -> None:
        if self._writer:
            self._step = int(row["step"])
            for name in (name for name in row if name not in ("step", "phase")):
                self._writer.add_scalar(name, row[name], self._step)
            for name, picture in previews.items():
                self._writer.add_image(name, picture, self._step, dataformats="HWC")

    def save(self) -> None:
        """Flush the events and record the last step written, so that a later chunk does not repeat them."""
        if self._writer:
            self._writer.flush()
            files.sync(max(self._folder.glob("events.out.tfevents.*")))
            files.write_json(self._folder / "saved.json", {"runs": self._runs, "step": self._step})

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
