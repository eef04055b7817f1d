"""Choosing an int8 method on training rows, and judging its file on held-out rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from trainmake import console
from trainmake.export import judging
from trainmake.export.candidate import Candidate, Refusal
from trainmake.export.formats.base import Int8Format
from trainmake.tables.rows import NamedArrays, concatenated, in_batches


def write_best(
    candidate: Candidate,
    attempts: Sequence[Int8Format],
    metadata: Mapping[str, Any],
    first: tuple[NamedArrays, NamedArrays],
) -> dict[str, Any]:
    """Write the file by the first method that suits the training rows, and return its summary.

    Held-out rows do not choose among the methods: if they refuse the file, only the last is left to try.
    `first` is one row of inputs, which times the file, and PyTorch's outputs for it.
    """
    *cheaper, nearest = attempts
    trial, passed_over = _trial(candidate) if cheaper else None, dict[str, str]()

    def written(attempt: Int8Format) -> dict[str, Any]:
        summary = replace(candidate, format=attempt).write(metadata)
        return summary | {"int8_method": attempt.method.value, "int8_passed_over": passed_over}

    def pass_over(attempt: Int8Format, refusal: Refusal) -> None:
        passed_over[attempt.method.value] = refusal.reason
        console.log(f"int8 method '{attempt.method}': {refusal.reason}")

    for attempt in cheaper:
        try:
            summary = written(attempt)
            if trial:
                trial()
        except Refusal as refusal:
            pass_over(attempt, refusal)
            continue
        try:
            return summary | _judged(candidate, *first, excusing=False)
        except Refusal as refusal:
            pass_over(attempt, refusal)
            break
    return written(nearest) | _judged(candidate, *first, excusing=True)


def _trial(candidate: Candidate) -> Callable[[], None] | None:
    """Return a function that refuses the file if it loses too much on training rows, if there are any."""
    model = candidate.model
    quality = model.training_quality() if model.training_quality else None
    if quality:
        parts = list(map(candidate.photo, quality.photos or ())) or in_batches(quality.inputs)
    elif model.calibration:
        parts = in_batches(model.calibration())
    else:
        return None
    wanted, limit = candidate.eager(*parts), candidate.settings.int8_max_loss

    def trial() -> None:
        found = concatenated(candidate.run(parts)[0])
        reason = judging.int8_in_training(quality, wanted, found, limit)
        if reason:
            raise candidate.refusal(f"on training rows, {reason}")

    return trial


def _judged(
    candidate: Candidate, first: NamedArrays, first_wanted: NamedArrays, *, excusing: bool
) -> dict[str, Any]:
    """Judge the file on held-out rows. With `excusing`, a loss that may be chance does not refuse it."""
    model = candidate.model
    quality = model.quality() if model.quality else None
    rows = quality.inputs if quality else model.inputs
    parts = in_batches(rows)
    photos = list(map(candidate.photo, quality.photos or ())) if quality else []
    if photos and model.front and not model.front.resizes:
        parts = photos  # what the app's resizing loses is not int8's doing
    alone = quality is None and len(next(iter(rows.values()))) == 1
    wanted = first_wanted if alone else candidate.eager(*parts)
    outputs, report = candidate.run([first] if alone else [first, *(photos or parts)])
    found = outputs[0] if alone else concatenated(outputs[1:])
    strict = quality and replace(quality, chance=None)
    limit = candidate.settings.int8_max_loss
    figures, reason = judging.int8(quality if excusing else strict, wanted, found, limit)
    if reason:
        raise candidate.refusal(reason)
    label = f"{candidate.format.runtime().name} {report.pop('version')}"
    gaps = judging.differences(*model.comparison.paired(wanted, found))
    summary = {"quality": figures, "parity": {label: gaps | report}}
    if quality and quality.agree:
        summary["from_files" if photos else "from_rows"] = quality.agreement(wanted, found)
    return summary
