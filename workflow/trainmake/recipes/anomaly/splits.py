"""Which rows teach an anomaly model, and which score it."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.tables.index import Key, key_of
from trainmake.tables.rows import Array, Table
from trainmake.tasks import bootstrap

_FOLDS, _TESTED_EVERY = 10, 10


def roles(rows: Table, is_defective: Mapping[Key, bool | None]) -> dict[Key, str]:
    """Return the split in which each row serves. A row that is not known to be good or defective has none.

    Defects teach nothing, so those in the training split are shared between val and test, unless
    good photos of their group are learnt. A test split without good photos gets a tenth of the others.
    """
    assert rows.hashes is not None
    records = {key_of(each): each for each in rows.records}
    contents = zip(records.items(), rows.hashes[:, 0].tolist(), strict=True)
    scenes = {key: value_hash(each.get("scene", content)) for (key, each), content in contents}
    found = {key: each["split"] for key, each in records.items() if is_defective[key] is False}

    trained = sorted({scenes[key] for key, split in found.items() if split == "train"})
    if "test" not in found.values() and len(trained) > 2 and rows.split("test"):
        tested = set(trained[::_TESTED_EVERY])
        found |= {key: "test" for key in found if found[key] == "train" and scenes[key] in tested}

    groups = {records[key].get("group") for key in found if found[key] == "train"} - {None}
    for key, record in records.items():
        if is_defective[key] and record["split"] != "train":
            found[key] = record["split"]
        elif is_defective[key] and record.get("group") not in groups:
            found[key] = ("val", "test")[int(scenes[key], 16) % 2]
    return found


def folds(table: Table) -> Array:
    """Return each row's fold for cross-validation. A scene stays in one, and a camera's frames in runs."""
    places = next(iter(table.columns.values())).rows
    scenes: Sequence[str] = [each.get("scene", "") for each in table.records]
    order = sorted(
        range(len(table)), key=lambda row: (scenes[row], places[row] if scenes[row] else row)
    )
    numbers = np.empty(len(table), int)
    numbers[order] = bootstrap.clusters_of([table.records[row] for row in order]) % _FOLDS
    return numbers
