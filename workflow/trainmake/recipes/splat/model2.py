"""`model2.pt`, the checkpoint that other programs read and write."""

import io
from pathlib import Path

import torch
from pydantic import ValidationError

from trainmake.artifact import files
from trainmake.errors import UserError
from trainmake.recipes.splat.network import CONSTANT_Q, Autoencoder, Encoder, to_buffer
from trainmake.recipes.splat.settings import ConstantQ
from trainmake.train import weights
from trainmake.train.weights import State


def _without_sampler(state: State) -> State:
    return {name: each for name, each in state.items() if not name.startswith("sampler.")}


def read(path: Path) -> State:
    """Read the state dict from a `model2.pt`, or from any weights file that trainmake wrote."""
    state, extra = weights.read(path)
    state = _without_sampler(state)
    if not extra.get("qmode") or "ren.GX" not in state:
        return state
    given = {key: extra[key] for key in ConstantQ.model_fields if extra.get(key) is not None}
    try:
        # Files that name no band mode are older than `permute`.
        constant_q = ConstantQ.model_validate({"band_mode": "striped"} | given)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"])) or "constant-Q settings"
        raise UserError(f"{path}: its {key} cannot be used: {first['msg']}.") from None
    return state | {CONSTANT_Q: to_buffer(constant_q.at(state["ren.GX"].shape[-1]))}


def _widened(state: State, size: int) -> State:
    """Return the encoder's tensors at the full width, which other programs expect. Its codes do not change.

    An added channel repeats an existing one and has zero weights in the next layer, so it can still learn.
    """
    with torch.random.fork_rng(devices=[]):
        full = Encoder(size).state_dict(prefix="enc.")
    for name, tensor in full.items():
        narrow = state[name]
        if narrow.ndim:
            narrow = narrow[torch.arange(len(tensor)) % len(narrow)]
        inputs = tensor.zero_()[:, : narrow.shape[1]] if narrow.ndim > 1 else tensor
        inputs.copy_(narrow)
    return full


def write(path: Path, model: Autoencoder) -> None:
    state = _without_sampler(weights.cpu_copy(model.state_dict()))
    state |= _widened(state, model.size)
    state.pop(CONSTANT_Q, None)  # other programs load `sd` strictly
    content = {"sd": state, "image_size": model.size, "num_packets": model.dec.packets}
    if model.constant_q:
        # A wrong band mode loads without error and draws nonsense, so every key is written.
        content |= {"qmode": True, **model.constant_q.model_dump()}
    saved = io.BytesIO()
    torch.save(content, saved)
    files.write(path, saved.getvalue())
