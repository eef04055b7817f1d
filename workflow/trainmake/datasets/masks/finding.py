"""Finding a dataset's mask files among its pictures."""

import functools
import re
from collections.abc import Sequence
from posixpath import commonprefix, dirname

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.lookalikes import LOSSLESS, are_flat, masks_among, namesakes
from trainmake.datasets.masks.pairing import has_mask_word, photos_of
from trainmake.datasets.masks.settings import MaskFiles
from trainmake.errors import UserError
from trainmake.tables.index import Contents

_COMPANIONS = re.compile(r"(?:^|/)(?:segmentationobject\w*|\w*visuali[sz]ation)/", re.I)
"""VOC and LabelMe keep masks of objects, and previews, in these folders."""


def set_apart(
    names: Sequence[str], files: DatasetFiles, settings: MaskFiles, contents: Contents
) -> tuple[list[str], list[str]]:
    """Divide a dataset's pictures into photos and masks."""
    folder = settings.mask_folder(files.root)
    if settings.masks is None:
        masks = masks_among(names, files)
    elif folder in (None, "."):
        masks = _named_as_masks(names, files, is_certain=folder == ".")
    else:
        masks = {name for name in names if name.startswith(f"{folder}/")}
    if folder and not masks:
        contents.mask_doubt = f"there are no masks in {settings.masks}, which is relative to the work folder or to {files.root}."
        contents.warnings.append(contents.mask_doubt[:-1])
    if settings.masks and masks:
        companions = {name for name in set(names) - masks if _COMPANIONS.search(name)}
        companions |= {name for name in masks if _COMPANIONS.search(name) and folder in (None, ".")}
        contents.ignore("they are masks of objects, or previews", sorted(companions))
        names = [name for name in names if name not in companions]
    photos = [name for name in names if name not in masks]
    if not photos:
        raise UserError(f"{files.key}: there are no photos in {files.root}, only masks.")
    return photos, [name for name in names if name in masks]


def _named_as_masks(names: Sequence[str], files: DatasetFiles, *, is_certain: bool) -> set[str]:
    """Return `masks_among`, and the files that pair with a photo under looser names, as in train_labels/.

    If it `is_certain` that there are masks, a name may be enough.
    """
    top = "".join(commonprefix(list(names)).rpartition("/")[:2])  # such as Kvasir-SEG/
    found, present = masks_among(names, files, top), [n for n in names if n in files.present]
    is_worded = functools.cache(lambda text: has_mask_word(text[len(top) :]))
    worded = {name for name in present if is_worded(name if is_certain else dirname(name))}
    photos = [name for name in present if name not in worded and name not in found]
    if photos and (others := sorted(worded - found)):
        paired = list(photos_of(others, photos))
        if paired and (are_flat(paired, files.read) or (is_certain and not found)):
            found |= worded
    if is_certain and not found:
        twins = (pair for pairs in namesakes(present) for pair in pairs.items())
        found = {mask for mask, photo in twins if not photo.lower().endswith(LOSSLESS)}
    return found
