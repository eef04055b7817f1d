"""YOLO's rows: a file for each photo. A row is a class and a box, a polygon, or a box and its keypoints."""

import re
from collections import defaultdict
from collections.abc import Sequence

from trainmake.datasets.files import as_text
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet, numbers, refuse_too_many
from trainmake.errors import UserError
from trainmake.tables.index import Contents

_FAR_OUTSIDE = 2
_IF_MOST_ARE = {
    "pixels": "most values are far above 1, as in {}, so they seem to be pixels. YOLO's are a box's centre and size as "
    "fractions of the photo's sides. Export the labels again.",
    "unreadable": "most rows are not a class's number and four more numbers, as in {}, so these are not YOLO's labels.",
    "odd": "most rows are neither a box nor a polygon, as in {}. If they are a box and keypoints, give `kpt_shape` in "
    "data.yaml, or set `keypoint_values`.",
}


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    sheet = Sheet(file, in_fractions=True, box_format=settings.box_format or "cxcywh")
    text = as_text(data)
    refuse_too_many(text.strip().count("\n") + 1, file)
    for line, row in enumerate(map(str.strip, text.splitlines()), 1):
        if not row or row.startswith("#"):
            continue
        values = numbers(_fields(row))
        if values is None or len(values) < 5 or values[0] < 0 or not values[0].is_integer():
            sheet.reject(line, "it is not a class's number and at least four more numbers")
            sheet.oddities.append(("unreadable", line))
        else:
            _add(sheet, int(values[0]), values[1:], line, settings.keypoint_values)
    return AnnotationFile([sheet], unlisted="empty")


def _fields(row: str) -> list[str]:
    """Split at spaces, where that gives a row, so that a comma between digits is a decimal comma."""
    spaced = [field for each in re.split(r"[\s;]+", row) if (field := each.strip(","))]
    return spaced if len(spaced) >= 5 else [each for each in re.split(r"[\s,]+", row) if each]


def _add(sheet: Sheet, label: int, values: list[float], line: int, keypoint_values: int) -> None:
    count, flags = len(values), values[6::3]
    if max(values[:4]) > _FAR_OUTSIDE:
        sheet.oddities.append(("pixels", line))
    # A tracker adds an object's number after the score. No polygon's point lies that far out.
    is_scored = count == 5 or (count == 6 and values[5] >= _FAR_OUTSIDE and values[5].is_integer())
    has_keypoints = count % 3 == 1 and 2 in flags and set(flags) <= {0, 1, 2}
    if count in (4, 4 + keypoint_values) or is_scored:
        sheet.oddities += [("score", line)] * is_scored
        sheet.add_box(label, values[:4], line)
    elif has_keypoints or count % 2:
        sheet.reject(line, f"its {count} numbers are neither a box nor a polygon")
        sheet.oddities.append(("odd", line))
    else:
        sheet.add_polygon(label, values, line)


def review(sheets: Sequence[Sheet], settings: BoxSettings, contents: Contents) -> None:
    rows, places = sum(len(s.boxes) + len(s.unusable) for s in sheets), defaultdict(list)
    for sheet in sheets:
        for oddity, line in sheet.oddities:
            places[oddity].append(sheet.where(line))
    for oddity, problem in _IF_MOST_ARE.items():
        if 2 * len(places[oddity]) > rows:
            raise UserError(problem.format(places[oddity][0]))
    if not rows:
        contents.question_shapes(
            f"every label file is empty, such as {sheets[0].file}. CVAT's YOLO 1.1 export leaves polygons and masks "
            "out, so export those in COCO's form."
        )
    contents.warn_of(
        places["score"],
        "rows have a sixth column, so they seem to be a model's predictions. All are taken as true",
    )
