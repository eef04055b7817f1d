"""What `trainmake check` shows of a dataset's boxes."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from trainmake import console
from trainmake.cli.tables import print_table
from trainmake.decoders import imagefile, loader
from trainmake.drawing import sheets
from trainmake.drawing.boxes import class_marks, drawn
from trainmake.tables import boxes
from trainmake.tables.index import SPLITS, Contents

_SIZES = {"small": 0.05, "medium": 0.15, "large": np.inf}
"""The greatest side of each size of box, as a share of the photo's longer side. They are COCO's at 640 px."""
_LISTED, _DRAWN = 50, 12
_TILE = imagefile.Preprocessing(fit="pad", size=400)


def print_counts(contents: Contents) -> None:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item in contents.items:
        rows = boxes.of_record(item)
        sizes = np.searchsorted(list(_SIZES.values()), boxes.sides(rows))
        for (number, *_, standing), size in zip(rows.astype(int).tolist(), sizes, strict=True):
            counts[number].update(
                ["not scored"] if standing else [item["split"], list(_SIZES)[size]]
            )
    keys = [*SPLITS, *_SIZES, "not scored"]
    keys = [key for key in keys if key in _SIZES or any(each[key] for each in counts.values())]
    classes = enumerate(contents.layout["classes"])
    lines = [
        [each["name"], *(str(counts[number][key]) for key in keys)] for number, each in classes
    ]
    print_table(["boxes of", *keys], lines)
    print_table(["unusable boxes"], [[line] for line in contents.unusable_boxes[:_LISTED]])
    if (more := len(contents.unusable_boxes) - _LISTED) > 0:
        print(f"There are {more} more. The index's unusable_boxes.txt lists all.")


def draw_some(contents: Contents, root: Path, path: Path, threads: int) -> None:
    """Draw the boxes of some photos, first of those whose orientation was guessed."""
    having, guessed = (
        [item for item in contents.items if item.get("boxes")],
        set(contents.worth_a_look),
    )
    chosen = [item for item in having if item["id"] in guessed][: _DRAWN // 2]
    others = [item for item in having if item not in chosen]
    chosen += [others[place] for place in sheets.spread(len(others), _DRAWN - len(chosen))]
    names = [each["name"] for each in contents.layout["classes"]]
    outcomes = loader.decoded(root, ([item] for item in chosen), _TILE, threads)
    tiles = [
        drawn(outcome.values["images"], class_marks(names, boxes.of_record(item)))
        for item, (outcome,) in zip(chosen, outcomes, strict=True)
        if not outcome.reason
    ]
    if tiles:
        sheets.save(path, sheets.grid(np.stack(tiles), 4))
        console.say(
            f"{path} shows the boxes of {len(tiles)} photos. See that they lie on their objects"
        )
