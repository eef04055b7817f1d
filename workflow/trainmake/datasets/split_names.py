"""Recognising the names that people give to splits."""

import functools
import re
from collections.abc import Iterable
from posixpath import dirname

UNSPLIT = ""
"""The placeholder split of an item that the user did not assign to one."""

_WORDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "holdout"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_FILLER = "(?:data|set|images?|imgs?|photos|pics|files|folder|split|seg|public|private)*"
_SPLIT_NAME = re.compile(f"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")


def split_named(name: str) -> str | None:
    """Return the split that a name such as `Training`, `seg_test` or `val2017` means, if any."""
    found = _SPLIT_NAME.fullmatch(re.sub(r"[\W\d_]", "", name.lower()))
    return _WORDS[found[1]] if found else None


def split_in(name: str) -> str | None:
    """Like `split_named`, but also for a name with one split among its words, such as `cars_train`."""
    found = {split for word in re.findall(r"[^\W_]+", name) if (split := split_named(word))}
    return split_named(name) or (found.pop() if len(found) == 1 else None)


@functools.lru_cache(maxsize=1 << 16)
def split_of_folder(folder: str) -> str:
    """Return the split of the innermost folder that names one, as `cars_train` does and `test tube` does not."""
    splits = (split_named(part) if " " in part else split_in(part) for part in folder.split("/"))
    return next(filter(None, reversed(list(splits))), UNSPLIT)


def has_test_folder(names: Iterable[str]) -> bool:
    folders = {part for path in set(map(dirname, names)) for part in path.split("/")}
    return "test" in map(split_in, folders)
