"""What `trainmake check` finds in one dataset: its targets, groups, ignored files and unusable photos."""

from collections import Counter
from pathlib import Path

import numpy as np

from trainmake import console
from trainmake.datasets.base import PictureDataset
from trainmake.decoders import imagefile, loader
from trainmake.drawing import sheets
from trainmake.errors import UserError, examples
from trainmake.stages.index import Index
from trainmake.tables.index import SPLITS, Contents, file_of, name_of
from trainmake.targets.base import Findings, Target, TextTable
from trainmake.targets.registry import TARGETS, targets_in
from trainmake.tasks.base import PhotoTask
from trainmake.tasks.registry import task_named

_MOST_DECODED = 5000
_DRAWN = 12
_NAMED = 5
_SQUARE = imagefile.Preprocessing(fit="pad", size=400)


def shown_targets(index: Index) -> list[Target]:
    """Return the dataset's targets. If its models learn only kinds that are drawn, no other is drawn."""
    tasks = map(task_named, index.tasks.values())
    learnt = {task.target if issubclass(task, PhotoTask) else None for task in tasks}
    is_choosy = bool(learnt) and all(kind and kind.drawn_as for kind in learnt)
    targets = targets_in(index.contents.layout)
    return [each for each in targets if type(each) in learnt or not (is_choosy and each.drawn_as)]


def inspect(index: Index, threads: int) -> Findings:
    """Return the tables and the facts for an index that has been examined."""
    contents = index.contents
    counts = Counter(item["split"] for item in contents.items)
    findings = Findings(facts={"items": {split: counts[split] for split in SPLITS}})
    for kind in TARGETS:
        findings.facts |= kind.facts_if_absent
    for target in shown_targets(index):
        own = target.inspect(contents, index.root(), threads)
        findings.tables += own.tables
        findings.facts |= own.facts
    findings.tables += [_groups(contents), _ignored(contents, index.hidden)]
    findings.facts["ignored"] = {reason: len(names) for reason, names in contents.ignored.items()}
    return findings


def _groups(contents: Contents) -> TextTable:
    splits = {item["group"]: item["split"] for item in contents.items if "group" in item}
    rows = []
    for split in contents.shown_splits() if splits else ():
        names = [name for name in sorted(splits) if splits[name] == split]
        rows.append([split, str(len(names)), examples(names, _NAMED)])
    return TextTable(["split", "groups", ""], rows)


def _ignored(contents: Contents, hidden: int) -> TextTable:
    rows = [
        [str(len(names)), why, examples(names, _NAMED)] for why, names in contents.ignored.items()
    ]
    if hidden:
        rows.append([str(hidden), "they are hidden, or the system's own", ""])
    return TextTable(["ignored", "because", ""], rows)


def draw_targets(index: Index, folder: Path, threads: int) -> None:
    """Save a sheet of some photos for each target that is drawn, which show something. Any whose orientation was guessed come first."""
    root, guessed = index.root(), set(index.contents.worth_a_look)
    for target in (each for each in shown_targets(index) if each.drawn_as):
        having = [item for item in index.contents.items if target.has(item)]
        having = list(filter(target.shows_something, having)) or having
        chosen = [item for item in having if file_of(item) in guessed][: _DRAWN // 2]
        others = [item for item in having if item not in chosen]
        chosen += [others[place] for place in sheets.spread(len(others), _DRAWN - len(chosen))]
        outcomes = loader.decoded(root, ([item] for item in chosen), _SQUARE, threads)
        squares = [
            target.draw(outcome.values["images"], item, root)
            for item, (outcome,) in zip(chosen, outcomes, strict=True)
            if not outcome.reason
        ]
        if squares:
            path = folder / f"{index.name}-{target.drawn_as}.png"
            sheets.save(path, sheets.grid(np.stack(squares), 4))
            console.say(
                f"{path} shows the {target.drawn_as} of {len(squares)} photos. See that they lie on their objects"
            )


def require_decodable(index: Index, threads: int) -> None:
    """Decode a sample of a dataset's pictures, and raise if more are unusable than it allows."""
    dataset, everything = index.dataset, index.contents.items
    if not isinstance(dataset, PictureDataset):
        return
    items = [everything[place] for place in sheets.spread(len(everything), _MOST_DECODED)]
    how = imagefile.Preprocessing(fit="crop", size=8, max_pixels=dataset.max_pixels)
    outcomes = loader.decoded(index.root(), ([item] for item in items), how, threads)
    pairs = zip(items, outcomes, strict=True)
    unusable = [f"{name_of(item)} ({each.reason})" for item, (each,) in pairs if each.reason]
    sample = "" if len(items) == len(everything) else "a sample of "
    found = f"{index.name}: {len(unusable)} unusable of {sample}{len(items)}"
    if unusable:
        found += f": {examples(unusable, 10)}"
    if len(unusable) == len(items) or len(unusable) > dataset.max_skipped * len(items):
        raise UserError(f"{found}. That is more than `max_skipped` ({dataset.max_skipped}).")
    console.say(found)
