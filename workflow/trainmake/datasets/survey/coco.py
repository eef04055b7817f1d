"""The names that COCO's own download and the labelling tools give their annotation files."""

from collections.abc import Iterable

from trainmake.datasets.survey.conclusions import Survey
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS

_NAMES = (
    "annotations/instances_{}.json",
    "{}/_annotations.coco.json",  # Roboflow
    "{}/labels.json",  # FiftyOne
    "annotations/{}.json",
    "{}.json",
    "annotations/panoptic_{}.json",
    "annotations/lvis_v1_{}.json",
)
_USUAL_SPLITS = {
    "train": ("train2017", "train", "Train", "training", "Training"),
    "val": ("val2017", "val", "valid", "validation", "Val", "Valid", "Validation"),
    "test": ("test", "testing", "Test"),
}


def usual_files(survey: Survey) -> list[tuple[str, str]]:
    """Return each split with its file, if the training split has one of a usual name. The config may name the splits."""
    files = survey.files

    def first(names: Iterable[str]) -> str | None:
        tried = (form.format(name) for name in names for form in _NAMES)
        return next((name for name in tried if name in files.present), None)

    found = []
    for split in SPLITS:
        name = getattr(survey.settings, split, None)
        is_stated = name not in (None, f"{split}2017")
        file = first([str(name)] if is_stated else _USUAL_SPLITS[split])
        if is_stated and not file:
            raise UserError(
                f"{files.key}: {files.root} has no {_NAMES[0].format(name)}. Check `path` and `{split}`, or name the "
                f"file under `annotations`. Its JSON files: {examples(survey.other_files(('.json',)), 8) or 'none'}."
            )
        found += [(split, file)] if file else []
    return found if found and found[0][0] == "train" else []
