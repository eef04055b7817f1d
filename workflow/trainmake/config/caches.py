"""Settings of the caches that the config lists by name."""

from typing import Literal

from pydantic import BaseModel, Field, PositiveInt

from trainmake.config.augmentation import ViewSettings
from trainmake.config.models import Need, source
from trainmake.settings import Settings, UserPath, is_code

Pool = Literal["max", "cls", "mean", "cls+mean"]


class FeatureSettings(Settings):
    data: str
    """An `images` or `coco` dataset."""
    backbone: UserPath = "facebook/dinov2-small"
    """A timm or transformers network by its Hugging Face name or folder, or `file.py:factory`."""
    revision: str | None = None
    """A Hugging Face branch, tag or commit. The first run resolves it to a commit, which later runs keep."""
    weights: UserPath | None = None
    """A state dict to load into a `file.py:factory` backbone, so that the weights are in the fingerprint."""
    trust_remote_code: bool = False
    """Allow the backbone's repository to run its own code."""
    resolution: int = Field(224, ge=8, le=8192)
    """Images are squashed to a square with this side, in pixels."""
    pool: Pool = "cls"
    """How the tokens become one vector: `max`, `cls`, `mean` or `cls+mean`."""
    batch: PositiveInt = 8
    """Images in a forward pass."""
    shards: int = Field(1, ge=1, le=1000)
    """The number of separate jobs that share each split."""

    def backbone_needs(self) -> dict[str, Need]:
        role = "code" if is_code(self.backbone) else "hub"
        needs = source("backbone", role, self.backbone, self.revision, self.trust_remote_code)
        return needs | source("weights", "weights", self.weights)


class FeatureSpec(BaseModel):
    """How a feature cache computes a row. Its meta.json records this, so that a model can do the same."""

    resolution: int
    pool: Pool
    batch: int
    background: str
    max_pixels: int
    factory: str | None
    """The name of the function that builds the backbone, if that is in a user's file."""
    trust_remote_code: bool

    @property
    def is_library_code(self) -> bool:
        """Whether timm or transformers defines the backbone, so that several threads can run it at once."""
        return not (self.factory or self.trust_remote_code)


class TeacherSettings(ViewSettings):
    batch: PositiveInt = 8
    """Rows in a forward pass on a GPU. On a CPU each row has a pass of its own."""
    dtype: Literal["float32", "float16"] = "float32"
    """How the outputs are stored."""
    precision: Literal["auto", "fp32", "bf16"] = "fp32"
    """How the outputs are computed. This is separate from the global `precision`, since other programs read the outputs."""
    shards: int = Field(1, ge=1, le=1000)
    """The number of separate jobs that share each split."""
    views: int = Field(0, ge=0, le=1000)
    """For a classifier: also store its outputs for this many augmented views of each training photo."""
    top_k: PositiveInt = 100
    """Where there are more classes than this, keep only a view's highest logits."""
