"""Finding the text files that list each split's photos, as VOC's ImageSets/ and Darknet's train.txt do."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from posixpath import dirname

from trainmake.datasets import media
from trainmake.datasets.finding import Finder
from trainmake.datasets.indexing.split_lists import listed
from trainmake.datasets.survey import words
from trainmake.datasets.survey.conclusions import Survey
from trainmake.tables.index import SPLITS

_MOST_BYTES = 64 << 20
_LEAST_LISTED = 0.9
"""Lists that leave out more of the photos are of some part of them, unless the annotations' form has such lists."""


def state(survey: Survey, photos: Sequence[str], annotated: Collection[str]) -> None:
    """Take the splits from the lists that best cover the `annotated` photos, or else all the photos."""
    stems, by_folder = set(map(media.stem, photos)), defaultdict(list)
    for name in survey.other_files((".txt", ".csv", ".tsv")):
        is_own = media.stem(name) in stems or words.NO_LABELS.search(name)
        if (
            not is_own
            and words.split_of_file(name.rpartition("/")[2])
            and survey.files.present[name][1] < _MOST_BYTES
        ):
            by_folder[dirname(name)].append(name)
    if not by_folder:
        return
    finder, wanted, options = Finder(dict.fromkeys(photos)), set(annotated or photos), []
    task_word = (
        "main" if "boxes" in survey.wanted or "mask" not in survey.wanted else "segmentation"
    )
    for folder, names in by_folder.items():
        lists = {
            name: {
                photo
                for found in listed(survey.files.peek(name), name, finder).values()
                for photo in found
            }
            for name in _one_for_each_split(names)
        }
        lists = {name: held for name, held in lists.items() if held}
        everything = set[str]().union(*lists.values())
        splits = {words.split_of_file(name.rpartition("/")[2]): name for name in lists}
        share = len(everything & wanted) / len(everything | wanted)
        is_enough = (
            share >= _LEAST_LISTED or survey.reading.annotations or (annotated and share > 0.5)
        )
        if splits.keys() - {"train"} and is_enough:
            options.append((round(share, 2), task_word in folder.lower(), folder, splits))
    if options:
        *_, splits = max(options)
        survey.found["splits"] = {split: [splits[split]] for split in SPLITS if split in splits}
        survey.contents.notes += [f"{name} is {split}" for split, name in splits.items()]


def _one_for_each_split(names: Sequence[str]) -> list[str]:
    """Prefer train.txt to trainval.txt, and both to the lists of single classes, such as cat_train.txt."""
    ranked = defaultdict(list)
    for name in names:
        stem = media.stem(name)
        ranked[
            words.split_of_file(f"{stem}.txt"), not words.split_named(stem), stem != "trainval"
        ].append(name)
    best = {key[0]: ranked[key] for key in sorted(ranked, reverse=True)}
    return [found[0] for found in best.values() if len(found) == 1]
