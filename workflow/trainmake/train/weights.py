"""Weights in and out: our own safetensors, and users' files as they come."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trainmake.artifact import files
from trainmake.errors import UserError, examples, may_pass

State = dict[str, Tensor]
_WRAPPERS = ("sd", "m", "state_dict", "model")
CHECKPOINT_PREFIX = "network/"


def cpu_copy(state: Mapping[str, Tensor]) -> State:
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in state.items()}


def save(path: Path, state: Mapping[str, Tensor]) -> None:
    files.write(path, safetensors.torch.save(cpu_copy(state)))


def refuse_pointer(path: Path) -> bytes:
    """The file's first bytes, if it is really there."""
    if path.is_dir():
        raise UserError(f"{path} is a folder, and this model's weights are one file.")
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise UserError(
            f"{path} is a Git LFS pointer, not the weights. Fetch them with `git lfs pull`."
        )
    return head


def read(path: Path) -> tuple[State, dict[str, Any]]:
    """The state dict, and whatever else the file holds beside it."""
    head = refuse_pointer(path)
    try:
        content = (
            safetensors.torch.load_file(path)
            if head[8:9] == b"{"
            else torch.load(path, "cpu", weights_only=True)
        )
    except (MemoryError, PermissionError):
        raise
    except Exception as fault:
        if may_pass(fault):
            raise
        if isinstance(fault, pickle.UnpicklingError) and (
            needed := re.search(r"GLOBAL (\S+)", str(fault))
        ):
            raise UserError(
                f"{path} is a pickle that needs code ({needed[1]}), which is never run. Save `model.state_dict()` instead."
            ) from None
        raise UserError(
            f"{path} is damaged or is not a weights file ({type(fault).__name__})."
        ) from None
    extra: dict[str, Any] = {}
    if isinstance(content, dict) and (
        key := next((k for k in _WRAPPERS if isinstance(content.get(k), dict)), None)
    ):
        extra, content = content, content.pop(key)
    if (
        not isinstance(content, dict)
        or not content
        or not all(isinstance(value, Tensor) for value in content.values())
    ):
        raise UserError(f"{path} holds no state dict, bare or under {', '.join(_WRAPPERS)}.")
    content = under(content, CHECKPOINT_PREFIX) or content
    while all(name.startswith(("module.", "_orig_mod.")) for name in content):
        content = {name.partition(".")[2]: value for name, value in content.items()}
    return {name.replace("._orig_mod.", "."): value for name, value in content.items()}, extra


def under(state: Mapping[str, Tensor], prefix: str) -> State:
    return {
        name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
    }


def load(
    network: nn.Module, state: Mapping[str, Tensor], origin: object, *, assign: bool = False
) -> None:
    """Strictly, naming the tensors that do not fit."""
    wanted = network.state_dict()
    both = [name for name in wanted if name in state]
    faults = {
        "missing": [name for name in wanted if name not in state],
        "unused": [name for name in state if name not in wanted],
        "wrong shape": [
            f"{n} is {tuple(state[n].shape)}, not {tuple(wanted[n].shape)}"
            for n in both
            if state[n].shape != wanted[n].shape
        ],
        "not finite": [name for name in both if state[name].isnan().any()],
    }
    if listed := [f"{kind}: {examples(names)}" for kind, names in faults.items() if names]:
        raise UserError(f"the weights in {origin} do not fit the network. {'; '.join(listed)}.")
    network.load_state_dict(state, assign=assign)
