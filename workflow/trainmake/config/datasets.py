"""Settings of each dataset kind, and of the caches built on them."""

from typing import Any, Literal

from pydantic import Field, PositiveInt, field_validator

from trainmake.settings import Settings, UserPath


class Dataset(Settings):
    kind: str
    """`images`, `coco`, `dloc` or `frames`."""
    path: UserPath | None = None
    """Its folder, absolute or from the work folder. `null` draws demo data."""
    freeze: bool = False
    """Keep the present index, and do not look at the files again."""
    demo_items: int | None = Field(None, ge=10)
    """How many items to draw when `path` is `null`."""


class Pictures(Dataset):
    background: str = Field("white", pattern=r"^(white|black|#[0-9a-fA-F]{6})$")
    """What transparent pixels are laid over: `white`, `black` or `"#rrggbb"`."""
    max_pixels: PositiveInt = 300_000_000
    """Larger images are skipped from their header."""
    max_skipped: float = Field(0.2, ge=0, le=1)
    """Stop if more than this share of the images is unusable."""


class Images(Pictures):
    val_fraction: float = Field(0.1, ge=0, lt=1)
    """The share that is held out, chosen by content hash. `train/` and `val/` folders override it."""
    frame_stride: PositiveInt = 10
    """Take every this-many-th frame of a video."""


class Coco(Pictures):
    train: UserPath = "train2017"
    """The name of the training split."""
    val: UserPath = "val2017"
    """The name of the held-out split."""


class DLoc(Dataset):
    train: list[UserPath] = Field(["a.mat", "b.mat"], min_length=1)
    """The training split's `.mat` files, in row order."""
    val: list[UserPath] = Field(["c.mat"], min_length=1)
    """The held-out split's `.mat` files."""
    metres_per_pixel: float = Field(0.1, gt=0)
    """The side of one cell of the maps."""

    @field_validator("train", "val", mode="before")
    @classmethod
    def _one_file_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Frames(Dataset):
    val_fraction: float = Field(0.1, gt=0, lt=1)
    """The share that is held out, in runs of neighbouring frames."""


KINDS: dict[str, type[Dataset]] = {"images": Images, "coco": Coco, "dloc": DLoc, "frames": Frames}


class Features(Settings):
    data: str
    """An `images` or `coco` dataset."""
    backbone: UserPath = "facebook/dinov2-small"
    """A Hugging Face name or folder (DINOv2, DINOv3, ViT), or `file.py:factory`."""
    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    weights: UserPath | None = None
    """A state dict to load into a `file.py:factory` backbone, so that it is in the fingerprint."""
    trust_remote_code: bool = False
    """Allow the backbone's repository to run its own code."""
    resolution: int = Field(224, ge=8, le=8192)
    """Images are squashed to this side."""
    batch: PositiveInt = 8
    """Images in a forward pass."""
    shards: int = Field(1, ge=1, le=1000)
    """Separate jobs that share each split."""


class Teacher(Settings):
    batch: PositiveInt = 8
    """Rows in a forward pass."""
    dtype: Literal["float32", "float16"] = "float32"
    """How the outputs are stored."""
    precision: Literal["auto", "fp32", "bf16"] = "fp32"
    """How they are computed. It is apart from the global setting, since other programs read them."""
    shards: int = Field(1, ge=1, le=1000)
    """Separate jobs that share each split."""
