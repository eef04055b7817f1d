"""Computes rows in blocks that survive a kill, then joins the blocks into `.npy` files.

Each block is a file of its own, so shards on different machines never write to one page. A block's
status file is written after its data and holds its checksums, so neither is flushed: a block that a
power cut spoils is computed again. Joining moves the blocks one by one, so the disk holds each
row about once. A block whose rows are all in an older cache is copied from there while joining.
"""

import functools
import io
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.cache.reuse import KEYS, ReusableRows, Verdict
from trainmake.cache.spec import RowSpec
from trainmake.compute import signals
from trainmake.errors import UserError, examples
from trainmake.tables.index import TARGETS
from trainmake.tables.rows import Column, Outcome, RowFile, Table

_HEADER_BYTES = 128
_RECORDED = ("id", "split", *TARGETS, "size", "group")


class RowCache:
    def __init__(self, entry: Entry, spec: RowSpec) -> None:
        self.entry, self.spec = entry, spec
        self._blocks = entry.work / "blocks"
        self._keys = functools.cache(spec.keys)

    def _status(self, number: int) -> Any:
        return files.read_json(self._blocks / f"{number}.json")

    def _data(self, number: int) -> Path:
        return self._blocks / f"{number}.rows"

    def _joined(self, array: str) -> Path:
        return self.entry.folder / f"{array}.npy"

    def fill(self, shard: int = 0, shards: int = 1) -> None:
        """Compute this shard's missing blocks."""
        self._fill(range(shard, len(self.spec.blocks), shards), joins=False)

    def _fill(self, mine: range, *, joins: bool) -> dict[int, ReusableRows]:
        """Compute missing blocks. With `joins`, skip and return those that an older cache has in full."""
        spec = self.spec
        missing = [number for number in mine if self._status(number) is None]
        if not missing:
            return {}
        self._blocks.mkdir(parents=True, exist_ok=True)
        items = sum(len(spec.blocks[number]) for number in missing)
        room = (items + len(spec.blocks[0])) * spec.item_bytes + spec.scratch_bytes
        files.require_room(self._blocks, room, spec.title)
        reusable = ReusableRows(
            self.entry.store, spec, (key for n in missing for key in self._keys(n))
        )
        copied = {
            n: reusable for n in missing if joins and reusable and reusable.has(self._keys(n))
        }
        missing = [number for number in missing if number not in copied]
        new = [
            batch
            for number in missing
            for batch in spec.batches(spec.blocks[number])
            if not (reusable and reusable.has(self._batch_keys(number, batch)))
        ]
        computed, is_new = spec.compute(new) if new else iter(()), {batch.start for batch in new}
        total, left = (sum(len(spec.blocks[n]) for n in each) for each in (mine, missing))
        with (
            console.Progress(spec.title, total, "rows", total - left) as progress,
            signals.deferred(),
        ):
            for number in missing:
                signals.check()
                outcomes: list[Outcome] = []
                for batch in spec.batches(spec.blocks[number]):
                    outcomes += (
                        [next(computed) for _ in batch]
                        if batch.start in is_new
                        else map(reusable.outcome, self._batch_keys(number, batch))
                    )
                    progress.advance(len(batch))
                spec.confirm()
                self._save(number, outcomes)
        count = sum(map(len, new))
        console.detail(f"{spec.title}: computed {count} rows, reused {total - count}")
        return copied

    def _batch_keys(self, number: int, batch: range) -> list[str]:
        first = self.spec.blocks[number].start
        return self._keys(number)[batch.start - first : batch.stop - first]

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
        status = {"crc32": checks, "items": [[each.reason, each.notes] for each in outcomes]}
        with files.replacing(self._blocks / f"{number}.json", flush=False) as temporary:
            temporary.write_text(json.dumps(status))

    def build(self) -> dict[str, Any]:
        """Compute whatever is missing, write the arrays and their lists, and return the counts."""
        self.entry.folder.mkdir(parents=True, exist_ok=True)
        for lock in self.entry.shard_locks():
            with locks.hold(lock, self.spec.title):
                pass  # a shard of a run that was killed may still be writing
        folder, spec, numbers = self.entry.folder, self.spec, range(len(self.spec.blocks))
        for _ in range(3):
            copied = self._fill(numbers, joins=True)
            verdicts = [each for number in numbers for each in self._verdicts(number, copied)]
            items = list(zip(spec.records, verdicts, strict=True))
            skipped = [
                {"id": record["id"], "reason": reason} for record, (reason, _) in items if reason
            ]
            self._check_skipped(skipped)
            if self._join(len(items) - len(skipped), copied):
                break
        else:
            raise UserError(
                f"{spec.title}: rows keep changing after they are written. Check the disk."
            )
        kept = (
            {key: record[key] for key in _RECORDED if key in record}
            for record, (reason, _) in items
            if not reason
        )
        files.write_lines(folder / "rows.jsonl", kept)
        files.write_lines(folder / "skipped.jsonl", skipped)
        if spec.family:
            keys = (key for number in numbers for key in self._keys(number))
            lines = ([key, *verdict] for key, verdict in zip(keys, verdicts, strict=True))
            files.write_lines(folder / KEYS, lines)
        counts = Counter(note for _, notes in verdicts for note in notes)
        for note in (note for note in spec.cautions if counts[note]):
            ids = [record["id"] for record, (_, notes) in items if note in notes]
            console.warn(f"{spec.title}: {len(ids)} {spec.cautions[note]}: {examples(ids)}")
        noted = {f"n_{note}": count for note, count in counts.items()}
        return {"n_rows": len(items) - len(skipped), "n_skipped": len(skipped), **noted}

    def _verdicts(self, number: int, copied: Mapping[int, ReusableRows]) -> list[Verdict]:
        if number in copied:
            return list(map(copied[number].verdict, self._keys(number)))
        return [(reason, tuple(notes)) for reason, notes in self._status(number)["items"]]

    def _check_skipped(self, skipped: list[dict[str, Any]]) -> None:
        if not skipped:
            return
        total = len(self.spec.records)
        listed = examples(f"{item['id']} ({item['reason']})" for item in skipped)
        problem = f"{self.spec.title}: {len(skipped)} of {total} images are unusable: {listed}"
        if len(skipped) == total or len(skipped) > self.spec.max_skipped * (
            self.spec.population or total
        ):
            raise UserError(
                f"{problem}. Mend or remove them, or raise `max_skipped` ({self.spec.max_skipped})."
            )
        console.warn(f"{problem}. They are listed in skipped.jsonl.")

    def _join(self, rows: int, copied: Mapping[int, ReusableRows]) -> bool:
        """Write the arrays. If a block was damaged, mark it as missing and return False."""
        sound, row = True, 0
        with ExitStack() as stack:
            joined: dict[str, BinaryIO] = {}
            for name, (shape, dtype) in self.spec.arrays.items():
                self._joined(name).touch()
                joined[name] = stack.enter_context(self._joined(name).open("r+b"))
                joined[name].write(_header((rows, *shape), dtype))
                joined[name].truncate(_HEADER_BYTES + rows * self.spec.row_bytes(name))
            for number in range(len(self.spec.blocks)):
                for name, file in joined.items():
                    file.seek(_HEADER_BYTES + row * self.spec.row_bytes(name))
                count = sum(reason is None for reason, _ in self._verdicts(number, copied))
                if number in copied:
                    for name, file in joined.items():
                        file.write(copied[number].data(name, self._keys(number)))
                elif not self._move(number, count, joined):
                    console.warn(
                        f"{self.spec.title}: block {number} is damaged; computing it again"
                    )
                    (self._blocks / f"{number}.json").unlink()
                    sound = False
                self._data(number).unlink(missing_ok=True)
                row += count
            _flush(joined.values())
        return sound

    def _move(self, number: int, count: int, joined: Mapping[str, BinaryIO]) -> bool:
        """Copy a block into the arrays, unless a killed join already has. Return whether its CRCs match."""
        checks, path = self._status(number)["crc32"], self._data(number)
        moved = not path.exists()
        with io.BytesIO() if moved else path.open("rb") as block:
            for name, file in joined.items():
                data = (file if moved else block).read(count * self.spec.row_bytes(name))
                if zlib.crc32(data) != checks[name]:
                    return False
                if not moved:
                    file.write(data)
        _flush(joined.values())
        return True


def _flush(opened: Iterable[BinaryIO]) -> None:
    for file in opened:
        file.flush()
        os.fsync(file.fileno())


def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    text = repr({"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
    length = (_HEADER_BYTES - 10).to_bytes(2, "little")
    return b"\x93NUMPY\x01\x00" + length + text.encode().ljust(_HEADER_BYTES - 11) + b"\n"


def open_table(cache: Result, *arrays: str) -> Table:
    """Open a finished cache as a table of the named arrays, or of all its arrays."""
    names = arrays or [
        name.removesuffix(".npy") for name in cache.meta.files if name.endswith(".npy")
    ]
    columns = {name: Column.whole(RowFile.npy(cache.file(f"{name}.npy"))) for name in names}
    return Table(list(cache.lines("rows.jsonl")), columns)
