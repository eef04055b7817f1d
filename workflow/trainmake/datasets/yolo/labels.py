"""One YOLO label file. A row is a class and a box, a polygon, or a box and its keypoints."""

import re
from collections import defaultdict

from trainmake.datasets.boxes.sheet import Corners, Outline, Sheet, extent, numbers, refuse_too_many
from trainmake.decoders import outlines

_FAR_OUTSIDE = 2


class Parser:
    def __init__(self, keypoint_values: int) -> None:
        """`keypoint_values` is how many numbers follow the box in a row with keypoints."""
        self._keypoint_values = keypoint_values
        self.rows = 0
        self.unusual: dict[str, list[str]] = defaultdict(list)
        """The places of the rows that are `unreadable`, have an `odd` count of numbers, seem to be in `pixels`, or end in a `score`."""

    def parse(self, text: str, file: str) -> Sheet:
        sheet = Sheet(file, in_fractions=True)
        refuse_too_many(text.strip().count("\n") + 1, file)
        for line, row in enumerate(text.splitlines(), 1):
            row = row.strip()
            if not row or row.startswith("#"):
                continue
            self.rows += 1
            values = numbers(_fields(row))
            if values is None or len(values) < 5 or values[0] < 0 or not values[0].is_integer():
                sheet.reject(line, "it is not a class's number and at least four more numbers")
                self.unusual["unreadable"].append(sheet.where(line))
                continue
            if max(values[1:5]) > _FAR_OUTSIDE:
                self.unusual["pixels"].append(sheet.where(line))
            corners, outline = self._shapes(values[1:], sheet.where(line))
            if corners:
                sheet.add(int(values[0]), corners, line, outline=outline)
            else:
                sheet.reject(line, f"its {len(values) - 1} numbers are neither a box nor a polygon")
                self.unusual["odd"].append(sheet.where(line))
        return sheet

    def _shapes(self, values: list[float], where: str) -> tuple[Corners | None, Outline | None]:
        count, flags = len(values), values[6::3]
        # A tracker adds an object's number after the score. No polygon's point lies that far out.
        is_scored = count == 5 or (
            count == 6 and values[5] >= _FAR_OUTSIDE and values[5].is_integer()
        )
        if count in (4, 4 + self._keypoint_values) or is_scored:
            if is_scored:
                self.unusual["score"].append(where)
            x, y, width, height = values[:4]
            return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), None
        has_keypoints = count % 3 == 1 and 2 in flags and set(flags) <= {0, 1, 2}
        return None if has_keypoints else extent(values), [outlines.polygon(values)]


def _fields(row: str) -> list[str]:
    """Split at spaces, where that gives a row, so that a comma between digits is a decimal comma."""
    spaced = [field for each in re.split(r"[\s;]+", row) if (field := each.strip(","))]
    return spaced if len(spaced) >= 5 else [each for each in re.split(r"[\s,]+", row) if each]
