"""The words by which people name splits, masks and columns. The survey uses them only where the files leave a tie."""

import functools
import re

from trainmake.tables.index import UNSPLIT

_SPLITS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "holdout"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_FILLER = "(?:data|set|images?|imgs?|photos|pics|files|folder|split|seg|public|private|annot)*"
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(_SPLITS)}){_FILLER}")

MASK = re.compile(
    r"masks?|segs?|segmentations?|gt|truths?|labels?|ann(ot(ation)?)?s?|\w+annot|trimaps?|alpha|matte"
)
SECOND_RENDERING = re.compile("objects?|instances?|colou?rs?|rgb")
"""Beside the masks of classes, some downloads have the same again by object, or in colours."""
PREVIEW = re.compile(r"visuali[sz]ation|overlay|preview", re.IGNORECASE)
UNLABELLED = re.compile(
    r"(un|not?[ _-]?)(label+(ed|s)?|sorted|tag(ged|s)?|class(ified)?|categori[sz]ed|annotated|sup(ervised)?)|to[ _-]?(label|sort)",
    re.IGNORECASE,
)
GOOD = re.compile(
    r"(good|ok|okay|normal|pass(ed)?|healthy|intact)([\W_].*)?|(no|non)[\W_]?defect\w*|defect[\W_]?free",
    re.IGNORECASE,
)
"""How the class of parts without a defect is named."""
PART = re.compile(
    r"(?<![a-z])(part|pt|batch|chunk|shard|vol|volume|disc|disk|fold|images?|imgs?|data|archive)[ _.-]*\d+$",
    re.IGNORECASE,
)
"""How the numbered folders of one download end."""
OWNER = re.compile(
    r"(patient|subject|participant|person|case|study|donor|specimen)[\W_]*(id)?[\W_]*\d+",
    re.IGNORECASE,
)
CONTAINER = re.compile(r"images?|imgs?|photos?", re.IGNORECASE)
NO_LABELS = re.compile("submission|licen[cs]e|readme|credits|attribution", re.IGNORECASE)
"""Tables with such names list photos, and say nothing that a model should learn."""
LABEL_MAPS = ("labelmap.txt", "class_names.txt", "label_names.txt", "_classes.csv")
"""The files in which CVAT, LabelMe and Roboflow name the masks' values."""
CLASS_LISTS = ("/classes.txt", ".names", "/_darknet.labels", "/notes.json")
"""How the paths of the files end that name YOLO's classes."""
COLUMNS = {
    "file": "(rel(ative)?|full)?(image|img|photo|picture|video)?(file)?(name|path|id|url)?|fname",
    "label": "(label|class|category|target|tag)(name|id|idx|index)?s?|classes|categories",
    "group": "(group|patient|subject|participant|lesion|case|study)(id|name)?"
    "|(person|individual|animal|plant|user|donor|specimen|scene|session|sequence)id",
    "split": "(data)?(split|set|subset|partition)|usage|is(valid|val|train|training|test)",
}
"""Each role's usual column names, in lower case and without spaces or punctuation."""
OTHER_LABEL_COLUMNS = re.compile("species|breed|diagnosis|dx|choice")
PLURAL_COLUMN = re.compile("(label|tag|target|attribute|genre)(name|id)?s|classes|categories")


def words_of(text: str) -> list[str]:
    """Split a name at punctuation and at capitals, as in `PedMasks`, and lower its case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def split_named(name: str) -> str | None:
    """Return the split that a name such as `Training`, `seg_test` or `val2017` means, if any."""
    found = _SPLIT_NAME.fullmatch(re.sub(r"[\W\d_]", "", name.lower()))
    return _SPLITS[found[1]] if found else None


def split_in(name: str) -> str | None:
    """Like `split_named`, but also for a name with one split among its words, such as `cars_train`."""
    found = {split for word in re.findall(r"[^\W_]+", name) if (split := split_named(word))}
    return split_named(name) or (found.pop() if len(found) == 1 else None)


@functools.lru_cache(maxsize=1 << 16)
def split_in_path(folder: str) -> tuple[str, int | None]:
    """Return the split of the innermost folder that names one, as `cars_train` does and `test tube` does not, and its depth."""
    for depth, part in reversed(list(enumerate(folder.split("/")))):
        split = split_named(part) if " " in part else split_in(part)
        if split:
            return split, depth
    return UNSPLIT, None


def split_of_file(name: str) -> str:
    """Return the split that a table's path gives, as in `trainLabels.csv`, `trainval.txt` or `test/metadata.jsonl`."""
    folder, _, own = name.rpartition("/")
    words = " ".join(words_of(own.rpartition(".")[0]))
    start = re.search(r"(?<![a-z])(train|val(?!u)|test)", words)
    return split_in(words) or (start[1] if start else split_in_path(folder)[0])
