"""Downloading a model from Hugging Face into the user's Hugging Face cache.

Some mirrors serve a model's files but cannot list them, so the files that a loader needs are
requested by name. If the hub cannot be reached, huggingface_hub answers from its cache.
"""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

from trainmake import console
from trainmake.artifact import files
from trainmake.errors import UserError, first_line


def download(
    name: str, revision: str | None, suffixes: Sequence[str], pinned: Sequence[str], place: str
) -> Path:
    """Return the model's folder. `pinned` names the files that an earlier run used, if any."""
    try:
        root = Path(hub.hf_hub_download(name, "config.json", revision=revision)).parent
        if not pinned:
            # The fingerprint covers every file with these suffixes, if the hub can list them.
            with contextlib.suppress(Exception):
                patterns = [f"*{suffix}" for suffix in suffixes]
                hub.snapshot_download(name, revision=root.name, allow_patterns=patterns)
            _fetch_needed(name, root, with_code=".py" in suffixes)
        for file in pinned:
            _fetch(name, root, file)
    except GatedRepoError:
        raise UserError(
            f"{place}: '{name}' is gated. Ask for access on its Hugging Face page, and once that is "
            "granted, run `hf auth login` or set HF_TOKEN."
        ) from None
    except Exception as fault:  # the library's errors share no base class
        raise UserError(
            f"{place}: '{name}' is not a folder here, and could not be downloaded from Hugging Face: {first_line(fault)}"
        ) from fault
    return root


def _fetch(name: str, root: Path, file: str) -> Path:
    return Path(hub.hf_hub_download(name, file, revision=root.name))


def _fetch_needed(name: str, root: Path, *, with_code: bool) -> None:
    try:
        _fetch(name, root, "model.safetensors")
    except EntryNotFoundError as lack:
        try:
            index = files.read_json(_fetch(name, root, "model.safetensors.index.json"))
        except EntryNotFoundError:
            raise FileNotFoundError("its model.safetensors could not be had.") from lack
        for shard in set(index["weight_map"].values()):
            _fetch(name, root, shard)
    config = files.read_json(root / "config.json")
    try:
        if "pretrained_cfg" not in config:  # a timm model's mean and std are in this key
            _fetch(name, root, "preprocessor_config.json")
    except EntryNotFoundError:
        console.warn(
            f"{name} has no preprocessor_config.json, so its family's usual one is assumed"
        )
    classes = config.get("auto_map", {}).values() if with_code else ()
    modules = [each.partition(".")[0] for each in map(str, classes) if "--" not in each]
    for module in modules:
        source = _fetch(name, root, f"{module}.py").read_text()
        modules += set(re.findall(r"^\s*from \.(\w+) import", source, re.M)).difference(modules)
