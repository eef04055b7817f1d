"""Content hashes of a user's files, remembered so that only changed files are read again."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import file_hash, value_hash
from trainmake.artifact.store import STORE
from trainmake.data.listing import Stat
from trainmake.data.threads import ordered_map, shared_out
from trainmake.errors import UserError


def changed(path: Path) -> UserError:
    return UserError(
        f"{path} changed after it was indexed. Run the same command again (without `freeze: true`) to take the change."
    )


def hash_files(root: Path, wanted: Sequence[Stat], threads: int) -> dict[str, str]:
    """Each file's SHA-256 by its name. The journal is appended to, so a kill loses little."""
    journal = STORE / "hashes" / f"{value_hash(ascii(root))}.jsonl"
    current = {stat[0]: stat for stat in wanted}
    known: dict[str, str] = {}
    if journal.exists():
        with journal.open("rb") as lines:
            for line in lines:
                try:
                    *stat, digest = json.loads(line)
                except ValueError:
                    continue  # cut short by a kill
                if current.get(stat[0]) == tuple(stat):
                    known[stat[0]] = digest
    if missing := [stat for stat in wanted if stat[0] not in known]:
        files.write_lines(journal, ([*current[name], digest] for name, digest in known.items()))

        def hash_some(stats: Iterable[Stat]) -> list[tuple[Stat, str]]:
            return [(stat, file_hash(root / stat[0])) for stat in stats]

        parts = shared_out(missing, threads, 64)
        with (
            journal.open("a") as file,
            console.Progress("hashing", len(missing), "files") as progress,
        ):
            for hashed in ordered_map(hash_some, parts, threads):
                file.writelines(json.dumps([*stat, digest]) + "\n" for stat, digest in hashed)
                file.flush()
                known.update((stat[0], digest) for stat, digest in hashed)
                progress.advance(len(hashed))
    return known
