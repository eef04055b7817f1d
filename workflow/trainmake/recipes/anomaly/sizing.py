"""The size at which an anomaly model sees a dataset's photos."""

import math
import statistics
from collections.abc import Sequence

PIXELS = 320 * 320
STEP, SMALLEST, LARGEST = 16, 32, 2048


def suitable_sides(photo_sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Return a width and a height of about `PIXELS` together, in the photos' usual shape."""
    ratio = statistics.median_low([width / height for width, height in photo_sizes] or [1])
    width, height = (
        min(max(STEP * round(math.sqrt(PIXELS * each) / STEP), SMALLEST), LARGEST)
        for each in (ratio, 1 / ratio)
    )
    return width, height
