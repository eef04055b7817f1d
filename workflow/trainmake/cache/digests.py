"""Digests of what a model can learn from a cache. A training run's fingerprint holds these, and no more.

Each is a small file for one split. `digests/train` covers every row, and `digests/train.label` the rows
that have that kind of target, with their targets. No id, file name or other split is in a digest.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.config.models import TrainingData
from trainmake.tables.index import Layout
from trainmake.targets.base import Record
from trainmake.targets.registry import TARGETS, targets_in

ROW_HASHES = "row_hashes.bin"
"""Eight bytes of each row's hash, by which training orders the rows. A sequence keeps its order, and has none."""
_SPLITS = ("train", "val")

HashedRows = Sequence[tuple[Record, str]]
"""Each row's record and hash."""


def file_name(split: str, target_key: str | None = None) -> str:
    return f"digests/{split}.{target_key}" if target_key else f"digests/{split}"


def read_by(data: TrainingData) -> list[str]:
    """Return the digests that stand for a model's training data. A cache may lack some of them."""
    keys = [*data.targets, None] if data.unlabelled else data.targets
    return [file_name(split, key) for split in data.splits for key in keys]


def of_rows(rows: HashedRows, layout: Layout, *, is_sequence: bool) -> dict[str, object]:
    """Return the content of each digest, by its file's name."""

    def listed(parts: Iterator[str]) -> list[str]:
        return list(parts) if is_sequence else sorted(parts)

    of_targets = {key for kind in TARGETS for key in kind.layout_keys}
    rest = {key: value for key, value in layout.items() if key not in of_targets}
    contents: dict[str, object] = {}
    for split in _SPLITS:
        own = [(record, digest) for record, digest in rows if record["split"] == split]
        contents[file_name(split)] = [rest, listed(digest for _, digest in own)]
        for target in (each for each in targets_in(layout) if each.is_in_rows):
            pairs = listed(
                digest + json.dumps(target.canonical(record))
                for record, digest in own
                if target.has(record)
            )
            if pairs:  # so that the first labels, if they are all held out, train nothing again
                contents[file_name(split, target.key)] = [target.definition(), pairs]
    return contents


def write(folder: Path, contents: Mapping[str, object]) -> None:
    for name, content in contents.items():
        files.write(folder / name, f"{value_hash(content)}\n".encode())


def write_row_hashes(folder: Path, hashes: Iterable[str]) -> None:
    files.write(folder / ROW_HASHES, bytes.fromhex("".join(hashes)))
