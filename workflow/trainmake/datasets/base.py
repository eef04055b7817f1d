"""The base classes of dataset kinds. Each kind is a settings class with methods that read its data."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from trainmake.datasets.files import DatasetFiles
from trainmake.settings import Settings, UserPath
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.rows import Array, Outcome

Split = Literal["train", "val", "test"]


class Dataset(Settings):
    file_keys: ClassVar[tuple[str, ...]] = ()
    """The settings, besides `path`, that say where the dataset's files are."""
    scoring_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that affect how models are scored, but not the index."""
    export_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that are only recorded in exports, and do not affect the index."""

    kind: str
    """One of the kinds below."""
    path: UserPath | None = None
    """The dataset's folder, absolute or relative to the work folder. `null` draws demo data."""
    freeze: bool = False
    """Keep the present index, and do not look at the files again."""
    demo_items: int | None = Field(None, ge=10)
    """How many items to draw when `path` is `null`."""

    def index_settings(self) -> dict[str, Any]:
        """Return the settings that go into the index's fingerprint. A new setting is included by default."""
        left_out = ("path", "freeze", "demo_items", *self.scoring_keys, *self.export_keys)
        return self.without(left_out) | {"demo": self.path is None}

    def scanned(self, root: Path) -> Iterable[str]:
        """Return the files and folders inside `path` that the dataset uses. Planning lists only these."""
        return [""]

    def has_test(self) -> bool:
        """Whether any item could be in the test split, as far as the settings tell."""
        return False

    def may_name_a_test_split(self, names: Iterable[str]) -> bool:
        """Whether any item could be in the test split, given the names of the dataset's files too."""
        return self.has_test()

    def split_names(self) -> tuple[str, ...]:
        return SPLITS if self.has_test() else SPLITS[:2]

    @abstractmethod
    def index(self, files: DatasetFiles, wanted: Collection[str]) -> Contents:
        """Read the files, and return the dataset's items, each with a content hash and a split.

        `wanted` has the keys of the targets that its models learn, which a survey looks for.
        """

    def demo_name(self) -> str:
        """Return a word for what `draw_demo` draws."""
        return self.kind

    @abstractmethod
    def draw_demo(self, root: Path) -> None:
        """Fill an empty folder with made-up data in the kind's real format."""


class PictureDataset(Dataset):
    """A dataset of image files or video frames, which the image and feature caches decode."""

    background: str = Field("white", pattern=r"^(white|black|#[0-9a-fA-F]{6})$")
    """What transparent pixels are laid over: `white`, `black` or `"#rrggbb"`."""
    max_pixels: PositiveInt = 300_000_000
    """An image with more pixels than this is skipped without being decoded."""
    max_skipped: float = Field(0.2, ge=0, le=1)
    """Stop if more than this share of the images is unusable."""
    shards: int = Field(1, ge=1, le=1000)
    """The number of separate jobs that share each of its image caches."""

    def has_test(self) -> bool:
        return True

    def decoding(self) -> dict[str, Any]:
        """Return the settings that go into the fingerprint of any cache that decodes the pictures."""
        return self.only("background", "max_pixels")

    def index_settings(self) -> dict[str, Any]:
        later = (*self.decoding(), "max_skipped", "shards")
        return {key: value for key, value in super().index_settings().items() if key not in later}


class ArrayDataset(Dataset):
    """A dataset whose items are rows of arrays, which the sample cache copies into row-major files.

    The index's layout has the key `arrays`, with the `shape` and `dtype` of one row of each array.
    """

    block_items: ClassVar[int] = 256
    """About how many rows a cache block holds. A killed job loses its unfinished block."""
    reads_rows_alone: ClassVar[bool] = False
    """Whether a few rows can be read without the rest of their file."""

    @abstractmethod
    def array_names(self) -> tuple[str, ...]:
        """Return the name of every array that the dataset may have."""

    @abstractmethod
    def rows(
        self, root: Path, items: Iterable[Item], layout: dict[str, Any], scratch: Path, threads: int
    ) -> Iterator[Outcome]:
        """Yield each item's rows, in order. Files written to `scratch` survive if the job is killed."""

    def pictures(self, rows: Array) -> Array:
        """Draw rows of the dataset's first array as (N,H,W,3) uint8, for the contact sheet."""
        from trainmake.drawing import heatmaps

        if rows.dtype == "uint8" and rows.ndim == 4 and rows.shape[3] == 3:
            return rows
        sides = (1, 1, *rows.shape[1:])[-2:]
        return heatmaps.colour(rows.reshape(-1, *sides)[:96, :1024, :1024].astype("float32"))
