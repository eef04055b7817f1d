"""MOTChallenge's gt.txt: a row for each object in each frame of one sequence.

A row has the frame from 1, the track, the box's corner and size, and a 0 if the object is not to be scored.
From MOT16 on it has nine fields, and the eighth is a class from 1. Before that it has ten, and no class.
"""

import re

from trainmake.datasets.files import as_text
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet, numbers
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    sheets: dict[int, Sheet] = {}
    for line, row in enumerate(as_text(data).splitlines(), 1):
        row = row.strip(" \t,;")
        if not row or row.startswith("#"):
            continue
        values = numbers(re.split(r"\s*[,;\s]\s*", row))
        if values is None or len(values) < 6:
            raise UserError(f"{file}, line {line}: needs a frame, a track and a box, as numbers.")
        frame = int(values[0])
        if frame not in sheets:
            sheets[frame] = Sheet(file, frame=frame, box_format=settings.box_format or "xywh")
        if values[6:7] == [0]:
            sheets[frame].add_box(None, values[2:6], line, Standing.DIFFICULT)
        else:
            number = max(int(values[7]), 1) if len(values) in (8, 9) else 1
            sheets[frame].add_box(number - 1, values[2:6], line)
    used = {box.label for sheet in sheets.values() for box in sheet.boxes} - {None}
    classes = {number: str(number + 1) if number else "person" for number in used}
    return AnnotationFile(
        list(sheets.values()), None if settings.box_classes else classes, first_frame=1
    )
