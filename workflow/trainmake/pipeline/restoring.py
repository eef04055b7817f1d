"""Putting published results back into a store that was deleted, so that they can be tagged or pushed."""

from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import State
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker


def restore_lineage(end: Stage, state: State, worker: Worker) -> None:
    """Give each published result that leads to `end` its store entry again. A cache's rows are computed."""
    store = state.store
    for stage in end.lineage():
        meta = state.published(stage)
        if meta is None or not stage.is_shared or store.entry(meta.fingerprint).meta():
            continue
        _pin_precision(stage, state)
        if state.current(stage):
            stage.make_readable(worker)
        with store.entry(meta.fingerprint).lock(stage.target):
            worker.result(stage).copy_to_store()


def _pin_precision(stage: Stage, state: State) -> None:
    """Record again what `precision: auto` chose, or the result would be stale once it is in the store."""
    meta = state.current(stage)
    if meta is None or stage.first_phase.precision != "auto":
        return
    for precision in ("fp32", "bf16"):
        resolver = Resolver(state.store, unpinned=precision)
        wanted = resolver.wanted(stage)
        if wanted and wanted.fingerprint == meta.fingerprint:
            pin = resolver.hardware_pin(stage)
            pin.set(pin.get() or {"precision": precision})
