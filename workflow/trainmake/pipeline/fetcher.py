"""Fetching results from the remote before building them. If the remote fails, the job builds instead."""

from collections.abc import Callable, Collection
from typing import TypeVar

from trainmake import console
from trainmake.artifact.meta import Meta
from trainmake.artifact.place import Unreachable
from trainmake.artifact.remote import Remote, Unsound
from trainmake.artifact.store import Entry, Store
from trainmake.artifact.transfer import Transfer
from trainmake.pipeline.definition import Definition
from trainmake.pipeline.fingerprints import Resolver
from trainmake.train import remote_runs
from trainmake.train.run import Run, is_run_id

T = TypeVar("T")


class Fetcher:
    def __init__(self, store: Store, url: str | None, *, required: bool = False) -> None:
        """With `required`, a remote that is down is an error."""
        self.transfer = Transfer(store, Remote(url)) if url else None
        self.faults = 0
        """How many missing or damaged items were found on the remote."""
        self._store = store
        self._required = required
        self._down = store.pin("unreachable", url)

    def try_again(self) -> None:
        """Clear the mark that the remote is down, which makes the rest of a run's jobs skip the remote."""
        self._down.path.unlink(missing_ok=True)

    def _asking(self, ask: Callable[[Transfer], T]) -> T | None:
        if self.transfer is None or (self._down.get() and not self._required):
            return None
        try:
            return ask(self.transfer)
        except Unsound as fault:
            self.faults += 1
            console.warn(
                f"{fault}, so it is not used. A push from here will mend it once it is built."
            )
        except Unreachable as fault:
            if self._required:
                raise
            self._down.set(True)
            console.warn(f"{fault}. This run goes on without it.")
        return None

    def entry(self, entry: Entry, title: str, required: Collection[str] = ()) -> Meta | None:
        """Download the entry if the remote has it, and return its record. The caller holds its lock."""
        meta = self._asking(lambda transfer: transfer.fetch(entry, required))
        if meta:
            console.detail(f"{title}: fetched from the remote")
        return meta

    def checkpoint(self, run: Run, title: str) -> bool:
        fetched = bool(self._asking(lambda transfer: remote_runs.fetch(transfer, run)))
        if fetched:
            console.say(f"{title}: fetched the checkpoint of step {run.step()} from the remote")
        return fetched

    def run(self, run_id: str) -> None:
        """Fetch the run whose id that is, finished or not, if the remote has it."""

        def fingerprints(transfer: Transfer) -> list[str]:
            names = (*transfer.remote.names("entries"), *transfer.remote.names("runs"))
            return [name for name in names if name.startswith(run_id) and is_run_id(name)]

        for fingerprint in (self._asking(fingerprints) or [])[:1]:
            entry = self._store.entry(fingerprint)
            title = f"run {run_id}"
            with entry.lock(title):
                if not (entry.meta() or self.entry(entry, title)):
                    self.checkpoint(Run(entry), title)

    def adopt_precision(self, stage: Definition, resolver: Callable[[str], Resolver]) -> None:
        """Resolve `precision: auto` to the precision of the remote's work, so that the work can be reused."""

        def has(transfer: Transfer, precision: str) -> bool:
            wanted = resolver(precision).wanted(stage)
            if wanted is None:
                return False
            run = Run(self._store.entry(wanted.fingerprint))
            return bool(transfer.meta(wanted.fingerprint) or remote_runs.offered(transfer, run))

        found = self._asking(lambda t: [each for each in ("fp32", "bf16") if has(t, each)])
        if found:
            pin = resolver(found[0]).hardware_pin(stage)
            with pin.lock():
                pin.set(pin.get() or {"precision": found[0]})
