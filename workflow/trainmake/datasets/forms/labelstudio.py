"""Label Studio's JSON, in full or as JSON-MIN. Its places are percentages of the upright photo."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from trainmake.datasets.forms.documents import as_record, parse_json, records
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Sheet,
    class_name,
    ellipse,
    extent,
    numbers,
    recorded_size,
    rectangle,
    turned,
)
from trainmake.datasets.media import is_named_as_media
from trainmake.decoders import outlines
from trainmake.decoders.imagefile import MOST_PIXELS
from trainmake.tables.rows import Array

Record = dict[str, Any]
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    sheets: dict[str, Sheet] = {}
    tasks = list(enumerate(records(parse_json(data, file))))
    # JSON-MIN has a record for each annotation, and the newest of a photo's is to count.
    for number, task in sorted(tasks, key=lambda each: _age(each[1])):
        values = _of_full_task(task) if "data" in task else _of_flat_task(task)
        if values is None:
            continue
        sheet = Sheet(file, f"[{number}], region {{}}", in_fractions=True, is_upright=True)
        sheet.photo, sheet.is_finished = _photo(as_record(task.get("data", task))), True
        for place, value in enumerate(values):
            _add(sheet, value, place)
        sheets[sheet.photo] = sheet
    return AnnotationFile(list(sheets.values()))


def _age(record: Record) -> str:
    return str(record.get("updated_at") or record.get("created_at") or "")


def _photo(data: Record) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    named = (
        text
        for text in texts
        if is_named_as_media(text) or is_named_as_media(text.partition("?")[0])
    )
    return next(named, str(data.get("image", "")))


def _of_full_task(task: Record) -> list[Record] | None:
    """Return the regions of the annotation that is marked as the truth, or else of the newest. A skipped one has none."""
    annotations = records(task.get("annotations", task.get("completions")))
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda each: (bool(each.get("ground_truth")), _age(each)))
    # A shape and its labels may be two results with one id.
    regions: dict[str, Record] = defaultdict(dict)
    for place, result in enumerate(records(chosen.get("result"))):
        size = {key: result.get(key) for key in ("original_width", "original_height")}
        if "value" in result:
            regions[str(result.get("id", place))] |= size | as_record(result["value"])
    return list(regions.values())


def _of_flat_task(task: Record) -> list[Record] | None:
    """A lone choice is written as bare text, which only its usual keys tell from the task's own data."""
    if task.get("annotation_id") is None:
        return None
    values: list[Record] = []
    for key, value in ((key, value) for key, value in task.items() if key not in _BOOKKEEPING):
        is_choice = isinstance(value, str) and key in ("choice", "label")
        values += [{"choices": [value]}] if is_choice else records(value) or [as_record(value)]
    return [value for value in values if value]


def _add(sheet: Sheet, value: Record, place: int) -> None:
    lists = (
        each for key, each in value.items() if key.endswith("labels") and isinstance(each, list)
    )
    label = class_name(next((name for each in lists for name in each), None))
    width, height = recorded_size(value.get("original_width"), value.get("original_height")) or (
        1,
        1,
    )

    def in_pixels(*keys: str) -> list[float] | None:
        found = numbers(map(value.get, keys))
        return found and (np.array(found) * [width, height, width, height] / 100).tolist()

    def as_drawn(shape: list[float], pivot: list[float]) -> list[float]:
        """A shape is turned on the screen, so in pixels, and about the point that `x` and `y` give."""
        (degrees,) = numbers([value.get("rotation")]) or [0]
        points = np.reshape(turned(shape, degrees, pivot), (-1, 2))
        return list((points / [width, height]).ravel().tolist())

    if "rle" in value:
        _add_brush(sheet, label, value["rle"], int(width), int(height), place)
    elif "points" in value:
        points = value["points"] if isinstance(value["points"], list) else []
        found = numbers(n for point in points if isinstance(point, list) for n in point)
        sheet.add_polygon(label, found and [n / 100 for n in found], place)
    elif "radiusX" in value:
        found = in_pixels("x", "y", "radiusX", "radiusY")
        sheet.add_polygon(label, found and as_drawn(ellipse(*found), found[:2]), place)
    elif "height" in value:
        x, y, across, down = in_pixels("x", "y", "width", "height") or [0] * 4
        sheet.add(label, extent(as_drawn(rectangle(x, y, x + across, y + down), [x, y])), place)
    elif "x" in value:
        sheet.unread.append("keypoint")
    elif isinstance(value.get("choices"), list):
        sheet.tags += filter(None, map(class_name, value["choices"]))


def _add_brush(sheet: Sheet, label: str, rle: Any, width: int, height: int, place: int) -> None:
    try:
        if width * height > MOST_PIXELS:
            raise ValueError("too large")
        inside = _opacities(bytes(list(rle)), width * height).reshape(height, width) > 127
    except (TypeError, ValueError):
        sheet.reject(place, "its brush strokes do not fill its photo")
        return
    down, across = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
    if not len(down):
        sheet.reject(place, "it has no area")
        return
    left, top, right, bottom = map(int, (across[0], down[0], across[-1] + 1, down[-1] + 1))
    corners = left / width, top / height, right / width, bottom / height
    sheet.add(label, corners, place, outline=[outlines.region(inside)])


def _opacities(packed: bytes, pixels: int) -> Array:
    """Unpack the alpha of a brush's RGBA layer."""
    layer, filled = np.zeros(pixels, np.uint8), 0
    for length, value in _runs(packed, 4 * pixels):
        layer[filled // 4 : (filled + length) // 4] = value
        filled += length
    return layer


def _runs(packed: bytes, count: int) -> Iterator[tuple[int, int]]:
    """Yield the length and the value of each run in the bit stream of the library @thi.ng/rle-pack."""
    bits, position = (np.unpackbits(np.frombuffer(packed, np.uint8)) + ord("0")).tobytes(), 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        return int(bits[position - width : position], 2)

    if take(32) != count:
        raise ValueError("another size")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    while count > 0:
        is_repeat, length = take(1), take(length_bits[take(2)]) + 1
        count -= length
        for run in [length] if is_repeat else [1] * length:
            yield run, take(value_bits) & 255
