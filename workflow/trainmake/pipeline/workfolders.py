"""Tracking the work folders that share a store by a link, so that `gc` in one keeps the others' work."""

import contextlib
from pathlib import Path

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Store
from trainmake.config.layers import MAIN
from trainmake.errors import UserError


def register(store: Store) -> None:
    """Record in the store that this work folder uses the store."""
    here = Path.cwd()
    note = store.root / "folders" / f"{value_hash(ascii(here))}.json"
    value = {"path": str(here), "linked": store.is_linked}
    if store.root.is_dir() and files.read_json(note) != value:
        with contextlib.suppress(OSError):  # a dry run must work on a disk that is read-only
            files.write_json(note, value)


def other_folders(store: Store) -> list[Path]:
    """Return the other work folders that use the store. Raise if one of them cannot be found."""
    home = store.root.resolve().parent.parent
    folders = {home} if (home / MAIN).is_file() else set()
    for note in sorted(store.root.glob("folders/*.json")):
        entry = files.read_json(note)
        if entry is None:
            continue
        folder = Path(entry["path"])
        folders.add(folder)
        # If a missing folder contained the store, that folder was only moved or copied to here.
        if entry["linked"] and not folder.is_dir():
            raise UserError(
                f"the work folder {folder} used this store and is not there now, so nothing was removed. "
                f"If it has moved, run `snakemake -n` in it. Then delete {note}."
            )
    stores = {folder: folder / store.root for folder in sorted(folders - {Path.cwd()})}
    return [folder for folder, own in stores.items() if own.is_dir() and own.samefile(store.root)]
