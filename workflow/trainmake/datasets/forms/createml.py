"""Create ML's JSON: a list of photos, whose boxes are each a centre and a size."""

from trainmake.datasets.forms.documents import as_record, parse_json, records
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet, class_name


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    sheets = []
    for number, photo in enumerate(records(parse_json(data, file))):
        sheet = Sheet(
            file, f"[{number}].annotations[{{}}]", box_format=settings.box_format or "cxcywh"
        )
        sheet.photo = str(photo.get("image") or photo.get("imagefilename") or "")
        for place, thing in enumerate(records(photo.get("annotations", photo.get("annotation")))):
            written = map(as_record(thing.get("coordinates")).get, ("x", "y", "width", "height"))
            sheet.add_box(class_name(thing.get("label")), written, place)
        sheets.append(sheet)
    return AnnotationFile(sheets)
