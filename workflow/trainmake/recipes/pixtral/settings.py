from typing import Literal

from pydantic import PositiveInt

from trainmake.config.models import ExportSettings, ModelSettings, Need, source
from trainmake.config.schema import Config
from trainmake.settings import UserPath


class PixtralSettings(ModelSettings):
    recipe_class = "trainmake.recipes.pixtral.recipe:Pixtral"
    usual_task = "encoding"
    network_files = ("model.safetensors", "network.json")
    export_keys = ("attention", "query_block")
    memory_mb = 16000

    export: ExportSettings = ExportSettings(formats=["pte"])
    """A list of formats, or a mapping of the export settings."""
    weights: UserPath
    """A Hugging Face name, or a folder with `config.json` and safetensors files."""
    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    height: PositiveInt = 1120
    """The input's height, a multiple of patch × merge (28)."""
    width: PositiveInt = 1540
    """The input's width, a multiple of patch × merge (28)."""
    attention: Literal["custom_sdpa", "blocked"] = "custom_sdpa"
    """The `.pte`'s attention. `blocked` is faster, and `custom_sdpa` needs ExecuTorch's LLM kernels in the app. An ONNX is always blocked."""
    query_block: PositiveInt = 400
    """Queries that blocked attention takes at a time."""

    def export_revision(self, config: Config) -> int:
        # The first release's blocked `.pte` kept all of a layer's attention scores in memory.
        return 2 if self.attention == "blocked" else 1

    def needs(self, config: Config) -> dict[str, Need]:
        return source("weights", "hub", self.weights, self.revision)
