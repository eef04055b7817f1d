"""Matching file and class names despite differences of case, Unicode form or path style."""

import fnmatch
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from trainmake.errors import examples

TIFF_SUFFIXES = (".tif", ".tiff")
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq"),
    *(".kdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2"),
    *(".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)


def folded(text: str) -> str:
    """Normalise letter case and Unicode form, so that such variants compare equal."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def tidied(text: str) -> str:
    """Collapse whitespace, and rewrite a whole number such as `3.0` or `1E+3` as plain digits."""
    text = " ".join(text.split())
    if re.fullmatch(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d?", text) or (
        text.isdecimal() and not text.isascii()
    ):
        number = Decimal(text.replace(",", "."))
        return str(int(number)) if number == int(number) else text
    return text


def natural_order(name: str) -> list[str]:
    """Return a key that sorts 9.jpg before 10.jpg."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def places_among(ours: Sequence[str], theirs: Iterable[str], missing: int) -> list[int]:
    """Return the place in `ours` of each of `theirs`. An exact name matches before another spelling."""
    exact = {name: place for place, name in enumerate(ours)}
    loose = {folded(name): place for name, place in exact.items()}
    return [exact.get(name, loose.get(folded(name), missing)) for name in theirs]


def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    """Return a test of whether a path, or a folder above it, equals or glob-matches any pattern."""
    cleaned = [pattern.replace("\\", "/").removeprefix("./").rstrip("/") for pattern in patterns]
    exact = (f"{re.escape(pattern)}(?:/|$)" for pattern in cleaned)
    globs = (fnmatch.translate(pattern + end) for pattern in cleaned for end in ("", "/*"))
    return re.compile("|".join([*exact, *globs]) or "(?!)").match


def merged_spellings(
    used: Iterable[tuple[str, str]],
    is_one_class: Callable[[list[set[str]]], bool],
    warnings: list[str],
) -> dict[str, str]:
    """Return a new name for classes that differ from another only in Unicode form, and perhaps in letter case.

    `used` has a class and a split for each use. `is_one_class` decides whether case variants merge,
    given the splits in which each occurs.
    """
    uses, splits = Counter[str](), defaultdict(set)
    for name, split in used:
        uses[name] += 1
        splits[unicodedata.normalize("NFC", name)].add(split)
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(
        uses, key=lambda name: (-uses[name], not unicodedata.is_normalized("NFC", name), name)
    ):
        alike[folded(name)].append(name)
    renamed: dict[str, str] = {}
    merged, apart = [], []
    for spellings in (spellings for spellings in alike.values() if len(spellings) > 1):
        forms = {name: unicodedata.normalize("NFC", name) for name in spellings}
        cases = list(dict.fromkeys(forms.values()))
        # Single letters stay apart: in handwriting data, `A` and `a` are two classes.
        if len(cases) == 1 or (len(cases[0]) > 1 and is_one_class([splits[c] for c in cases])):
            renamed |= dict.fromkeys(spellings, spellings[0])
            merged.append(" = ".join(spellings))
        else:
            renamed |= {n: next(s for s in spellings if forms[s] == forms[n]) for n in spellings}
            apart.append(" and ".join(cases))
    if merged:
        warnings.append(f"these spellings are read as one class: {examples(merged, 10)}")
    if apart:
        warnings.append(
            f"these classes differ only in letter case, and are kept apart: {examples(apart, 10)}"
        )
    return renamed


def class_layout(names: Iterable[str], *, multilabel: bool) -> dict[str, Any]:
    return {"classes": [{"id": name, "name": name} for name in names], "multilabel": multilabel}
