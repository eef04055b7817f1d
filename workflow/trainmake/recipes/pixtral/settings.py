from pydantic import PositiveInt

from trainmake.config.models import ExportSettings, ModelSettings, Need, References, source
from trainmake.config.schema import Config
from trainmake.settings import UserPath


class PixtralSettings(ModelSettings):
    recipe_class = "trainmake.recipes.pixtral.recipe:Pixtral"
    usual_task = "encoding"
    network_files = ("model.safetensors", "network.json")
    export_keys = ("query_block",)
    tuning_keys = ("query_block",)
    memory_mb = 16000

    export: ExportSettings = ExportSettings(formats=["pte"])
    weights: UserPath
    """A Hugging Face name, or a folder with `config.json` and safetensors files."""
    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    height: PositiveInt = 1120
    """The input's height, a multiple of patch × merge (28)."""
    width: PositiveInt = 1540
    """The input's width, a multiple of patch × merge (28)."""
    query_block: PositiveInt = 400
    """Queries that an export's attention takes at a time."""

    def references(self) -> References:
        return References(weights=self.weights)

    def needs(self, config: Config) -> dict[str, Need]:
        return source("weights", "hub", self.weights, self.revision)
