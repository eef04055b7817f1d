"""Reading a folder of YOLO label files."""

from collections import defaultdict
from collections.abc import Callable

from trainmake.datasets.boxes.folder import AnnotatedFolder
from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.boxes.sheet import Sheet
from trainmake.datasets.files import DatasetFiles, as_text
from trainmake.datasets.yolo.description import Description
from trainmake.datasets.yolo.labels import Parser
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents

_MOST_UNNAMED = 10_000
"""The limit on a class's number where no file names the classes."""


def index(files: DatasetFiles, settings: AnnotatedPhotos) -> Contents:
    folder = AnnotatedFolder(files, settings)
    description = Description(folder)
    listed, parser = description.splits(), Parser(description.keypoint_values())
    texts = (name for name in folder.named(".txt") if name not in description.other_text)
    names = files.hash(n for n in texts if "labels" in n.split("/") or folder.photo_of(n))
    sheets = [parser.parse(as_text(files.read(name)), name) for name in names]
    folder.pair(sheets, "a label file, which is a .txt of the same name")
    _judge_rows(parser, folder)
    split_of = listed.get if listed else folder.by_folders()
    _add_backgrounds(folder, split_of)
    return folder.index(split_of, _classes(folder, description))


def _judge_rows(parser: Parser, folder: AnnotatedFolder) -> None:
    key, unusual = folder.files.key, parser.unusual
    if 2 * len(unusual["pixels"]) > parser.rows:
        raise UserError(
            f"{key}: most values are far above 1, as in {unusual['pixels'][0]}, so they seem to be pixels. "
            "YOLO's are a box's centre and size as fractions of the photo's sides. Export the labels again."
        )
    if 2 * len(unusual["unreadable"]) > parser.rows:
        raise UserError(
            f"{key}: most rows are not a class's number and four more numbers, as in {unusual['unreadable'][0]}, "
            "so these are not YOLO's labels."
        )
    if 2 * len(unusual["odd"]) > parser.rows:
        raise UserError(
            f"{key}: most rows are neither a box nor a polygon, as in {unusual['odd'][0]}. "
            "If they are a box and keypoints, give `kpt_shape` in data.yaml."
        )
    scored = unusual["score"]
    if scored:
        folder.contents.warnings.append(
            f"{len(scored)} rows have a sixth column, so they seem to be a model's predictions. All are taken as true: {examples(scored)}"
        )


def _add_backgrounds(folder: AnnotatedFolder, split_of: Callable[[str], str | None]) -> None:
    """Give each photo without a label file an empty sheet, since YOLO's tools write none for a background."""
    by_split = defaultdict(list)
    for name in folder.photos:
        by_split[split_of(name)].append(name)
    bare = []
    for split, names in by_split.items():
        missing = [name for name in names if name not in folder.sheets]
        if split is None or (split == "test" and missing == names):
            continue
        if missing == names:
            raise UserError(
                f"{folder.files.key}: no photo of the {split or 'remaining'} split has a label file, such as {missing[0]}. "
                "Add the labels, or name their folder as `unlabelled`."
            )
        bare += missing
    folder.sheets |= {name: Sheet(name) for name in bare}
    if bare:
        folder.contents.warnings.append(
            f"{len(bare)} photos have no label file, and are taken to show nothing: {examples(bare)}"
        )


def _classes(folder: AnnotatedFolder, description: Description) -> dict[int, str]:
    boxes = [(sheet, box) for sheet in folder.sheets.values() for box in sheet.boxes]
    named = description.classes()
    if named is None:
        count = min(max((box.label + 1 for _, box in boxes), default=0), _MOST_UNNAMED)
        folder.contents.notes.append(
            "no data.yaml or classes.txt names the classes, so they are numbers"
        )
        named = "a dataset without names", {number: str(number) for number in range(count)}
    origin, classes = named
    for sheet, box in boxes:
        if box.label not in classes:
            raise UserError(
                f"{folder.files.key}: {sheet.where(box.place)} has class {box.label}, and {origin} has "
                f"only {len(classes)} classes, from 0. Add its name, or correct the row."
            )
    return {number: name.strip() or str(number) for number, name in classes.items()}
