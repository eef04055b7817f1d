import pkgutil
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.compute.hardware import Hardware
from trainmake.recipes.published import folders
from trainmake.recipes.published.settings import CHOICES


class PublishedModel:
    """One of transformers' models with its processor. A subclass takes its settings' `run_keys` too."""

    def __init__(self, model: Any, processor: Any, hardware: Hardware) -> None:
        self._model, self._processor = model.to(hardware.device), processor
        self._device = hardware.device
        folders.use_precision(model, hardware)

    def summary(self) -> Summary:
        return {"parameters": self._model.num_parameters()}

    def save(self, folder: Path, choices: dict[str, Any], origin: str) -> None:
        """Write a Hugging Face folder that `reopen` needs nothing else for.

        `origin` is a hash of the published files, so that a change to any of them changes the choices' file.
        """
        self._model.save_pretrained(folder, max_shard_size=1 << 50)
        self._processor.save_pretrained(folder)
        kind = f"{type(self).__module__}:{type(self).__name__}"
        files.write_json(folder / CHOICES, {"class": kind, "choices": choices, "origin": origin})


def reopen(folder: Path, hardware: Hardware) -> Any:
    saved = files.read_json(folder / CHOICES)
    return pkgutil.resolve_name(saved["class"])(folder, hardware, **saved["choices"])
