"""Send and fetch an unfinished run through the remote, so that another machine can continue it."""

import contextlib
import re
import tempfile
from pathlib import Path

from pydantic import BaseModel

from trainmake.artifact import files
from trainmake.artifact.meta import FORMAT, FileFacts
from trainmake.artifact.remote import Unsound
from trainmake.artifact.transfer import Transfer, parsed
from trainmake.train.run import LEARNT, Run

_BESIDE = ("run.json", LEARNT, "work/progress.json", "work/compile.json")
_OTHERS = r"previews/[^/]+\.png|work/step-\d+-\w+\.safetensors"


class RunRecord(BaseModel):
    format: int = FORMAT
    step: int
    files: dict[str, FileFacts]


def offered(transfer: Transfer, run: Run) -> RunRecord | None:
    name = f"runs/{run.entry.fingerprint}"
    saved = transfer.remote.read(name)
    if saved is None:
        return None
    record = parsed(RunRecord, saved, name)
    if not all(file in _BESIDE or re.fullmatch(_OTHERS, file) for file in record.files):
        raise Unsound.record(name)
    return record


def send(transfer: Transfer, run: Run) -> bool:
    """Send the run's newest checkpoint, unless the remote's is as new. Return whether it was sent."""
    if run.entry.meta() or not (saved := run.checkpoints()):
        return False
    with contextlib.suppress(Unsound):
        theirs = offered(transfer, run)
        if theirs and theirs.step >= saved[0].step and transfer.has_all(theirs.files):
            return False
    folder = run.entry.folder
    paths = [saved[0].path, *(folder / name for name in _BESIDE), *folder.glob("previews/*.png")]
    # A running trainer may replace these files, so links preserve them while they are sent.
    with tempfile.TemporaryDirectory(dir=transfer.store.root, prefix="sending-") as kept:
        listed = {}
        for path in (path for path in paths if path == saved[0].path or path.exists()):
            name = path.relative_to(folder).as_posix()
            link = Path(kept, name)
            files.link(path, link)
            listed[name] = FileFacts.of(link)
        transfer.send_files(Path(kept), listed)
    record = RunRecord(step=saved[0].step, files=listed)
    transfer.remote.write(f"runs/{run.entry.fingerprint}", record.model_dump(exclude_none=True))
    return True


def fetch(transfer: Transfer, run: Run) -> bool:
    """Fetch the remote's checkpoint if it is ahead of the local one. The caller holds the run's lock."""
    theirs = offered(transfer, run)
    if theirs is None or theirs.step <= run.step():
        return False
    transfer.fetch_files(theirs.files, run.entry.folder, run.entry.work / "arriving")
    return True
