"""A network keeps its classes' names among its weights, so that a later model can start from them."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from trainmake.train.weights import State

KEY = "class_names"


def encoded(names: Sequence[str]) -> Tensor:
    return torch.tensor(list(json.dumps(list(names)).encode()), dtype=torch.uint8)


def of(state: State) -> list[str]:
    return list(json.loads(bytes(state[KEY].tolist())))
