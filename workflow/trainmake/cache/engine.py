"""Computes rows in blocks that survive a kill, then joins the blocks into `.npy` files.

Each block is a file of its own, so shards on different machines never write to one page. Its
status is written after its data and holds its checksums, so neither is flushed: a block that a
power cut spoils is computed again. Joining moves the blocks one by one, so the disk holds each
row about once.
"""

import io
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.cache.lending import KEYS, Lender
from trainmake.cache.spec import RowSpec
from trainmake.compute import signals
from trainmake.data.rows import Column, Outcome, RowFile, Table
from trainmake.errors import UserError, examples

_HEADER_BYTES = 128


class RowCache:
    def __init__(self, entry: Entry, spec: RowSpec) -> None:
        self.entry, self.spec = entry, spec
        self._blocks = entry.work / "blocks"

    def _status(self, number: int) -> Any:
        return files.read_json(self._blocks / f"{number}.json")

    def _data(self, number: int) -> Path:
        return self._blocks / f"{number}.rows"

    def _joined(self, array: str) -> Path:
        return self.entry.folder / f"{array}.npy"

    def fill(self, shard: int = 0, shards: int = 1) -> None:
        """Compute this shard's missing blocks."""
        spec = self.spec
        mine = range(shard, len(spec.blocks), shards)
        missing = [number for number in mine if self._status(number) is None]
        if not missing:
            return
        self._blocks.mkdir(parents=True, exist_ok=True)
        items = sum(len(spec.blocks[number]) for number in missing)
        files.require_room(
            self._blocks,
            (items + len(spec.blocks[0])) * spec.item_bytes + spec.scratch_bytes,
            spec.title,
        )
        batches = [batch for number in missing for batch in spec.batches(spec.blocks[number])]
        lender = Lender(self.entry.store, spec, batches)
        new = [batch for batch in batches if not (lender and lender.has(spec.keys(batch)))]
        computed, is_new = spec.compute(new) if new else iter(()), {batch.start for batch in new}
        total = sum(len(spec.blocks[number]) for number in mine)
        with (
            console.Progress(spec.title, total, "rows", total - items) as progress,
            signals.deferred(),
        ):
            for number in missing:
                signals.check()
                outcomes: list[Outcome] = []
                for batch in spec.batches(spec.blocks[number]):
                    outcomes += (
                        [next(computed) for _ in batch]
                        if batch.start in is_new
                        else map(lender.lend, spec.keys(batch))
                    )
                    progress.advance(len(batch))
                spec.confirm()
                self._save(number, outcomes)
        count = sum(map(len, new))
        console.detail(f"{spec.title}: computed {count} rows, reused {total - count}")

    def _save(self, number: int, outcomes: Sequence[Outcome]) -> None:
        checks = {}
        with (
            files.replacing(self._data(number), flush=False) as temporary,
            temporary.open("wb") as file,
        ):
            for name, (shape, dtype) in self.spec.arrays.items():
                checks[name] = 0
                for outcome in outcomes:
                    if outcome.reason is None:
                        row = np.ascontiguousarray(outcome.values[name], dtype).reshape(shape)
                        checks[name] = zlib.crc32(row.data, checks[name])
                        file.write(row.data)
        status = {
            "crc32": checks,
            "items": [[outcome.reason, outcome.notes] for outcome in outcomes],
        }
        with files.replacing(self._blocks / f"{number}.json", flush=False) as temporary:
            temporary.write_text(json.dumps(status))

    def build(self) -> dict[str, Any]:
        """Compute whatever is missing, write the arrays and their lists, and return the counts."""
        self.entry.folder.mkdir(parents=True, exist_ok=True)
        for lock in self.entry.shard_locks():
            with locks.hold(lock, self.spec.title):
                pass  # a shard of a run that was killed may still be writing
        for _ in range(3):
            self.fill()
            skipped = [
                {"id": record["id"], "reason": reason}
                for record, reason, _ in self._items()
                if reason
            ]
            self._check_skipped(skipped)
            if self._join(len(self.spec.records) - len(skipped)):
                break
        else:
            raise UserError(
                f"{self.spec.title}: rows keep changing after they are written. Check the disk."
            )
        folder, spec = self.entry.folder, self.spec
        kept = (
            {key: record[key] for key in ("id", "split", "label", "group") if key in record}
            for record, reason, _ in self._items()
            if not reason
        )
        files.write_lines(folder / "rows.jsonl", kept)
        files.write_lines(folder / "skipped.jsonl", skipped)
        if spec.family:
            keys = (
                key
                for block in spec.blocks
                for batch in spec.batches(block)
                for key in spec.keys(batch)
            )
            files.write_lines(
                folder / KEYS,
                ([key, *item[1:]] for key, item in zip(keys, self._items(), strict=True)),
            )
        for note, caution in spec.cautions.items():
            if ids := [record["id"] for record, _, notes in self._items() if note in notes]:
                console.warn(f"{spec.title}: {len(ids)} {caution}: {examples(ids)}")
        notes = Counter(f"n_{note}" for *_, notes in self._items() for note in notes)
        return {"n_rows": len(spec.records) - len(skipped), "n_skipped": len(skipped), **notes}

    def _items(self) -> Iterator[tuple[Any, str | None, list[str]]]:
        for number, block in enumerate(self.spec.blocks):
            for position, (reason, notes) in zip(block, self._status(number)["items"], strict=True):
                yield self.spec.records[position], reason, notes

    def _check_skipped(self, skipped: list[dict[str, Any]]) -> None:
        if not skipped:
            return
        total, listed = (
            len(self.spec.records),
            examples(f"{item['id']} ({item['reason']})" for item in skipped),
        )
        problem = f"{self.spec.title}: {len(skipped)} of {total} images are unusable: {listed}"
        if len(skipped) == total or len(skipped) > self.spec.max_skipped * (
            self.spec.population or total
        ):
            raise UserError(
                f"{problem}. Mend or remove them, or raise `max_skipped` ({self.spec.max_skipped})."
            )
        console.warn(f"{problem}. They are listed in skipped.jsonl.")

    def _join(self, rows: int) -> bool:
        """False if a block was damaged; it is then missing again."""
        sound, row = True, 0
        with ExitStack() as stack:
            joined = {}
            for name, (shape, dtype) in self.spec.arrays.items():
                self._joined(name).touch()
                joined[name] = stack.enter_context(self._joined(name).open("r+b"))
                joined[name].write(_header((rows, *shape), dtype))
                joined[name].truncate(_HEADER_BYTES + rows * self.spec.row_bytes(name))
            for number in range(len(self.spec.blocks)):
                status, path = self._status(number), self._data(number)
                count = sum(reason is None for reason, _ in status["items"])
                moved = not path.exists()
                with io.BytesIO() if moved else path.open("rb") as block:
                    for name, file in joined.items():
                        file.seek(_HEADER_BYTES + row * self.spec.row_bytes(name))
                        data = (file if moved else block).read(count * self.spec.row_bytes(name))
                        if zlib.crc32(data) != status["crc32"][name]:
                            console.warn(
                                f"{self.spec.title}: block {number} is damaged; computing it again"
                            )
                            (self._blocks / f"{number}.json").unlink()
                            sound = False
                            break
                        if not moved:
                            file.write(data)
                        file.flush()
                        os.fsync(file.fileno())
                path.unlink(missing_ok=True)
                row += count
        return sound


def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    text = repr({"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
    return (
        b"\x93NUMPY\x01\x00"
        + (_HEADER_BYTES - 10).to_bytes(2, "little")
        + text.encode().ljust(_HEADER_BYTES - 11)
        + b"\n"
    )


def open_table(cache: Result, *arrays: str) -> Table:
    """A finished cache's rows: the named arrays, or all of them."""
    names = arrays or [
        name.removesuffix(".npy") for name in cache.meta.files if name.endswith(".npy")
    ]
    return Table(
        list(cache.lines("rows.jsonl")),
        {name: Column.whole(RowFile.npy(cache.file(f"{name}.npy"))) for name in names},
    )
