"""Finding and verifying the user's files from which a finished index or source was made."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.errors import UserError
from trainmake.userfiles import listing
from trainmake.userfiles.hashes import Guard, Hashes

LIST = "files.jsonl"
"""A line for each of the user's files that was read, with its `name` and `sha256`."""
HUB_SUFFIXES = (".json", ".safetensors", "merges.txt")
"""The files of a model on Hugging Face that are downloaded and hashed."""


def write_list(entry: Entry, hashes: Mapping[str, str]) -> None:
    lines = ({"name": name, "sha256": hashes[name]} for name in sorted(hashes))
    files.write_lines(entry.folder / LIST, lines)


def has_list(meta: Meta) -> bool:
    return LIST in meta.files


def hub_folder(name: str, commit: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}" / "snapshots" / commit


def origin(meta: Meta) -> Path:
    """Return the path of the user's files, or of the model in the Hugging Face cache."""
    if "hub" in meta.settings:
        return hub_folder(meta.settings["hub"], meta.settings["revision"])
    return listing.user_path(meta.inputs["data"].path)


@contextmanager
def guarded(result: Result, threads: int) -> Iterator[Guard]:
    """Check that the files have their recorded hashes, and raise if any changes during the block."""
    root = origin(result.meta)
    wanted = {line["name"]: line["sha256"] for line in result.lines(LIST)}
    with ExitStack() as held:
        try:
            guard = held.enter_context(Hashes(result.store, root, threads).verified(wanted))
        except UserError:
            # Unpublish the result, since planning does not watch the hub's cache or demo data.
            if not result.folder.is_relative_to(result.store.root):
                (result.folder / "meta.json").unlink(missing_ok=True)
            raise
        yield guard


@contextmanager
def opened(result: Result, threads: int) -> Iterator[Path]:
    """Like `guarded`, but yield the path of the file or folder."""
    with guarded(result, threads):
        yield origin(result.meta) / result.meta.settings.get("file", "")
