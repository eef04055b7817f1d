"""KITTI's rows: a file for each photo, and a row of 15 fields for each object. The box is the fifth to the eighth."""

from trainmake.datasets.files import as_text
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet
from trainmake.tables.boxes import Standing

_UNSCORED = "DontCare"


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    sheet = Sheet(file, box_format=settings.box_format or "xyxy")
    for line, row in enumerate(map(str.split, as_text(data).splitlines()), 1):
        if row and row[0] == _UNSCORED:
            sheet.add_box(None, row[4:8], line, Standing.CROWD)
        elif row:
            sheet.add_box(row[0], row[4:8], line)
    return AnnotationFile([sheet])
