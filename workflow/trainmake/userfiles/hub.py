"""Downloading a model from Hugging Face into the user's Hugging Face cache.

Some mirrors serve a model's files but cannot list them, so the files that a loader needs are
requested by name. If the hub cannot be reached, huggingface_hub answers from its cache.
"""

import contextlib
import re
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
)

from trainmake import console
from trainmake.artifact import files
from trainmake.errors import UserError, first_line

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt")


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


def _fetch_if_published(name: str, root: Path, file: str) -> Path | None:
    """Return None only if the hub says, or has said before, that the model has no such file."""
    try:
        return _fetch(name, root, file)
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as fault:
        # The library raises this for a failure, and for a 404 without the hub's own error code.
        answer = fault.__cause__
        if (
            isinstance(answer, HfHubHTTPError)
            and answer.response.status_code == HTTPStatus.NOT_FOUND
        ):
            return None
        if hub.try_to_load_from_cache(name, file, revision=root.name) is hub._CACHED_NO_EXIST:
            return None
        cause = first_line(answer or fault)
        raise ConnectionError(f"asking for {file} failed: {cause}") from fault


def _fetch_needed(name: str, root: Path, *, with_code: bool) -> None:
    if not _fetch_if_published(name, root, "model.safetensors"):
        index = _fetch_if_published(name, root, "model.safetensors.index.json")
        if index is None:
            raise FileNotFoundError("it has no model.safetensors.")
        for shard in set(files.read_json(index)["weight_map"].values()):
            _fetch(name, root, shard)
    config = files.read_json(root / "config.json")
    is_timm = "pretrained_cfg" in config  # a timm model's mean and std are in this key
    if not is_timm and not _fetch_if_published(name, root, "preprocessor_config.json"):
        console.warn(
            f"{name} has no preprocessor_config.json, so its family's usual one is assumed"
        )
    if "text_config" in config and "ObjectDetection" in str(config.get("architectures")):
        for file in _TOKENIZER_FILES:
            _fetch_if_published(name, root, file)
    classes = config.get("auto_map", {}).values() if with_code else ()
    modules = [each.partition(".")[0] for each in map(str, classes) if "--" not in each]
    for module in modules:
        source = _fetch(name, root, f"{module}.py").read_text()
        modules += set(re.findall(r"^\s*from \.(\w+) import", source, re.M)).difference(modules)
