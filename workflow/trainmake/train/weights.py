"""Reading and writing weights: trainmake's own safetensors, and users' files in the usual layouts."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainmake.artifact import files
from trainmake.errors import UserError, examples, is_transient

State = dict[str, Tensor]
_WRAPPERS = ("sd", "m", "state_dict", "model", "model_state_dict", "model_state", "net", "network")
CHECKPOINT_PREFIX = "network/"


class Removed(nn.Identity):
    """Stands in for a part of a network that never runs. `load` passes over that part's weights."""


def cpu_copy(state: Mapping[str, Tensor]) -> State:
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in state.items()}


def save(path: Path, state: Mapping[str, Tensor]) -> None:
    files.write(path, safetensors.torch.save(cpu_copy(state)))


def checked_head(path: Path) -> bytes:
    """Raise if the path is a folder or a Git LFS pointer, and otherwise return the file's first bytes."""
    if path.is_dir():
        raise UserError(f"{path} is a folder, and this model's weights are one file.")
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise UserError(
            f"{path} is a Git LFS pointer, not the weights. Fetch them with `git lfs pull`."
        )
    return head


def _plain_values() -> list[Any]:
    """Return the globals to allow in a pickle, for extras such as a score or the script's arguments.

    Unpickling these runs no code from the file. NumPy's object dtype is left out.
    """
    makers = [np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]]
    older = [(maker, f"numpy.core.multiarray.{getattr(maker, '__name__', '')}") for maker in makers]
    dtypes = {type(np.dtype(code)) for code in "?bhilqBHILQefdU"}
    homes, systems = ("pathlib", "pathlib._local"), ("Posix", "Windows")
    paths = [(PurePosixPath, f"{home}.{system}Path") for home in homes for system in systems]
    return [*makers, *older, *dtypes, *paths, np.dtype, np.ndarray, argparse.Namespace]


def _is_state(value: object) -> bool:
    items = value.items() if isinstance(value, dict) else ()
    return bool(items) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in items)


def read(path: Path) -> tuple[State, dict[str, Any]]:
    """Return a weights file's state dict, and whatever else the file holds beside it."""
    head = checked_head(path)
    try:
        with torch.serialization.safe_globals(_plain_values()):
            if head[8:9] == b"{":
                content: Any = safetensors.torch.load_file(path)
            else:
                content = torch.load(path, "cpu", weights_only=True)
    except (MemoryError, PermissionError):
        raise
    except Exception as fault:
        if is_transient(fault):
            raise
        needed = re.search(r"GLOBAL (\S+)", str(fault))
        if isinstance(fault, pickle.UnpicklingError) and needed:
            raise UserError(
                f"{path} is a pickle that needs code ({needed[1]}), which is never run. Save `model.state_dict()` instead."
            ) from None
        raise UserError(
            f"{path} is damaged or is not a weights file ({type(fault).__name__})."
        ) from None
    extra: dict[str, Any] = {}
    if isinstance(content, dict) and not _is_state(content):
        states = [key for key, value in content.items() if _is_state(value)]
        known = [key for key in _WRAPPERS if key in states][:1]
        if len(known or states) > 1:
            raise UserError(
                f"{path} holds several state dicts, under {examples(states, 8)}. Save the one that you want by itself."
            )
        if states:
            extra, content = content, content.pop((known or states)[0])
    if not _is_state(content):
        raise UserError(f"{path} holds no state dict, bare or under a key such as `state_dict`.")
    content = under(content, CHECKPOINT_PREFIX) or content
    while all(name.startswith(("module.", "_orig_mod.")) for name in content):
        content = {name.partition(".")[2]: value for name, value in content.items()}
    return {name.replace("._orig_mod.", "."): value for name, value in content.items()}, extra


def under(state: Mapping[str, Tensor], prefix: str) -> State:
    return {
        name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
    }


def _aligned(
    state: Mapping[str, Tensor], wanted: Mapping[str, Tensor], origin: object
) -> Mapping[str, Tensor]:
    """Strip the prefix from a network that was saved inside a larger module, as Lightning saves it."""
    if not wanted or not wanted.keys().isdisjoint(state):
        return state
    first = next(iter(wanted))
    prefixes = [name.removesuffix(first) for name in state if name.endswith(f".{first}")]
    fitting = [prefix for prefix in prefixes if wanted.keys() <= under(state, prefix).keys()]
    if len(fitting) > 1:
        raise UserError(
            f"{origin} holds several networks that fit, under {examples(fitting)}. Save the one that you want by itself."
        )
    return under(state, fitting[0]) if fitting else state


def load(
    network: nn.Module, state: Mapping[str, Tensor], origin: object, *, assign: bool = False
) -> None:
    """Load `state` strictly, raising an error that names the tensors that do not fit."""
    wanted = network.state_dict()
    removed = tuple(f"{n}." for n, part in network.named_modules() if isinstance(part, Removed))
    state = {n: v for n, v in _aligned(state, wanted, origin).items() if not n.startswith(removed)}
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
    listed = [f"{kind}: {examples(names)}" for kind, names in faults.items() if names]
    if listed:
        raise UserError(f"the weights in {origin} do not fit the network. {'; '.join(listed)}.")
    network.load_state_dict(state, assign=assign)
