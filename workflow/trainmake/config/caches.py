"""Settings of the caches that the config lists by name."""

from typing import Literal

from pydantic import Field, PositiveInt

from trainmake.settings import Settings, UserPath


class FeatureSettings(Settings):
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


class TeacherSettings(Settings):
    batch: PositiveInt = 8
    """Rows in a forward pass."""
    dtype: Literal["float32", "float16"] = "float32"
    """How the outputs are stored."""
    precision: Literal["auto", "fp32", "bf16"] = "fp32"
    """How they are computed. It is apart from the global setting, since other programs read them."""
    shards: int = Field(1, ge=1, le=1000)
    """Separate jobs that share each split."""
