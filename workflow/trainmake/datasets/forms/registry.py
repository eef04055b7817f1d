"""The forms of annotation by their dataset kind, and telling a file's form from its text."""

import re
from collections.abc import Callable, Sequence
from posixpath import basename
from typing import NamedTuple

from trainmake.datasets.files import DatasetFiles, as_text
from trainmake.datasets.forms import (
    coco,
    createml,
    cvat,
    kitti,
    labelme,
    labelstudio,
    mot,
    tfcsv,
    via,
    voc,
    yolo,
)
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet
from trainmake.errors import UserError
from trainmake.tables.index import Contents

_END_BYTES = 1 << 16
_NUMBER = r"-?[\d.]+(?:[eE][-+]?\d+)?"


class Form(NamedTuple):
    title: str
    suffix: str
    signs: tuple[str, ...]
    """Regular expressions that are all found near the start or the end of such a file."""
    parse: Callable[[bytes, str, BoxSettings], AnnotationFile]
    is_per_photo: bool = False
    """Whether each photo has a file with its name. Otherwise a file names its photos."""
    has_outlines: bool = False
    most_bytes: float = float("inf")
    review: Callable[[Sequence[Sheet], BoxSettings, Contents], None] | None = None
    """Looks at all of a dataset's sheets in this form for signs that they are misread."""


FORMS = {
    "coco": Form(
        "COCO's JSON",
        ".json",
        (r"\A\s*\{", r'"(category_id|categories)"\s*:', r'"(file_name|image_id|images)"\s*:'),
        coco.parse,
        has_outlines=True,
        review=coco.review,
    ),
    "labelstudio": Form(
        "Label Studio's JSON",
        ".json",
        (r"\A\s*\[", r'"(result|annotation_id|total_annotations)"\s*:'),
        labelstudio.parse,
        has_outlines=True,
    ),
    "cvat": Form("CVAT's XML", ".xml", (r"<annotations[\s>]",), cvat.parse, has_outlines=True),
    "via": Form(
        "VIA's JSON", ".json", (r'"regions"\s*:', r'"filename"\s*:'), via.parse, has_outlines=True
    ),
    "createml": Form(
        "Create ML's JSON",
        ".json",
        (r"\A\s*\[", r'"image(filename)?"\s*:', r'"coordinates"\s*:|"annotations?"\s*:\s*\[\s*\]'),
        createml.parse,
    ),
    "tfcsv": Form("TensorFlow's CSV of boxes", ".csv", (tfcsv.SIGN,), tfcsv.parse),
    "mot": Form(
        "MOT's gt.txt", ".txt", (rf"(?m)^{_NUMBER}([,;\t ] *{_NUMBER}){{6,9}}[,; ]*$",), mot.parse
    ),
    "labelme": Form(
        "LabelMe's JSON",
        ".json",
        (r'"shapes"\s*:',),
        labelme.parse,
        is_per_photo=True,
        has_outlines=True,
    ),
    "voc": Form(
        "VOC's XML", ".xml", (r"<annotation[\s>]",), voc.parse, is_per_photo=True, most_bytes=2e7
    ),
    "kitti": Form(
        "KITTI's rows",
        ".txt",
        (rf"(?m)^[^\W\d]\S*( +{_NUMBER}){{14,15}}\s*$",),
        kitti.parse,
        is_per_photo=True,
    ),
    "yolo": Form(
        "YOLO's rows",
        ".txt",
        (r"(?m)^[ \t]*\d[\d.e+]*([ \t,;]+-?[\d.][\d.,e+-]*){4}",),
        yolo.parse,
        is_per_photo=True,
        has_outlines=True,
        review=yolo.review,
    ),
}
SUFFIXES = tuple({form.suffix for form in FORMS.values()})


def form_of(name: str, files: DatasetFiles, expected: str) -> str | None:
    """Return the kind whose signs a file has. The `expected` kind is tried first."""
    text = _ends(name, files)
    for kind in sorted(FORMS, key=lambda kind: kind != expected):
        form = FORMS[kind]
        # One photo's boxes, as VisDrone writes them, look just like MOT's rows.
        may_be = kind != "mot" or expected == kind or basename(name).lower() == "gt.txt"
        may_be &= name.lower().endswith(form.suffix)
        if may_be and all(re.search(sign, text) for sign in form.signs):
            return kind
    return None


def _ends(name: str, files: DatasetFiles) -> str:
    """Return the start and the end of a text file, which may be large."""
    try:
        with (files.root / name).open("rb") as file:
            start = file.read(_END_BYTES)
            file.seek(max(files.present[name][1] - _END_BYTES, len(start)))
            return "\n".join(as_text(start + file.read()).splitlines())
    except PermissionError:
        return ""


def parse(name: str, kind: str, files: DatasetFiles, settings: BoxSettings) -> AnnotationFile:
    form = FORMS[kind]
    if files.present[name][1] > form.most_bytes:
        raise UserError(
            f"{files.key}: {name} is larger than {form.most_bytes / 1e6:.0f} MB, the limit for one photo's annotations."
        )
    return files.once((kind, name), lambda: form.parse(files.read(name), name, settings))
