"""Whether a photo with an EXIF orientation was annotated upright, or on its stored pixels."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Literal

from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of

Way = Literal["upright", "stored"]
_REMARKS = {
    "stored": "photos with an EXIF orientation seem to have had their {} drawn on the stored pixels, so those are turned with them",
    "guessed": "photos have an EXIF orientation, and nothing shows which way up their {} were drawn. They are taken as "
    "upright. Look at the picture that `trainmake check` draws, and set `drawn_on` to `upright` or `stored`",
}


class Orientations:
    def __init__(
        self, contents: Contents, drawn_on: Way | Literal["auto"], fits: Iterable[Sequence[Way]]
    ) -> None:
        """`fits` has, for each turned photo of the dataset, the ways in which its annotations fit it."""
        self._contents, self._drawn_on = contents, drawn_on
        shown = {ways[0] for ways in fits if len(ways) == 1}
        self._usual = shown if len(shown) == 1 else set()
        self._remarks: dict[str, list[str]] = defaultdict(list)

    def choose(self, item: Item, ways: Sequence[Way], hinted: Container[Way] = ()) -> Way:
        """Choose among the ways that fit a photo: by the setting, by the other photos, or by a hint of its own."""
        if self._drawn_on != "auto":
            return self._drawn_on if self._drawn_on in ways else ways[0]
        if len(ways) > 1:
            self._contents.worth_a_look.append(file_of(item))
        for preferred in (self._usual, hinted):
            ways = [way for way in ways if way in preferred] or ways
        if list(ways) != ["upright"]:
            self._remarks["guessed" if len(ways) > 1 else "stored"].append(file_of(item))
        return ways[0]

    def warn(self, annotations: str) -> None:
        """Report the choices that were not plain. `annotations` is a plural, such as `boxes`."""
        self._contents.warnings += [
            f"{len(names)} {_REMARKS[key].format(annotations)}: {examples(names)}"
            for key, names in self._remarks.items()
        ]
