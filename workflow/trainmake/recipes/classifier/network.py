"""The classifier's network, and its warm start from a model with other classes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainmake.recipes.classifier.novelty import Novelty
from trainmake.recipes.finetuning import class_names
from trainmake.recipes.finetuning.network import Headed
from trainmake.train.weights import State, under


class ClassifierNetwork(Headed):
    """(B,3,S,S) in [0,1] to (B,classes) logits."""

    confidence: Tensor
    """The factor on the logits, which calibration sets."""

    def __init__(
        self, body: nn.Module, width: int | None, classes: Sequence[str], features: int | None
    ) -> None:
        """`features` is the width of a backbone's stored vectors, which a projector learns to predict."""
        super().__init__(body, width, len(classes))
        self.projector = nn.Linear(width, features) if width and features else None
        self.class_count = len(classes)
        self.novelty: Novelty | None = None
        self.rule = nn.Module()
        """Holds a decision's `thresholds` and `novelty_limit`. Like `novelty`, they come after training."""
        self.register_buffer("confidence", torch.ones(()))
        self.register_buffer(class_names.KEY, class_names.encoded(classes))

    def finished(self, outputs: Tensor) -> Tensor:
        return outputs * self.confidence

    def make_room_for(self, state: State) -> None:
        """Add the parts that a finished model's `state` has, and that a network in training lacks."""
        parts = under(state, "novelty.")
        if parts:
            self.novelty = Novelty(**parts)
        for name, values in under(state, "rule.").items():
            self.rule.register_buffer(name, values.clone())

    def remap_head(self, state: State) -> State:
        """Adapt a checkpoint's head to this model's classes, by name. A new class starts afresh."""
        if class_names.KEY not in state:
            return state
        known = {name: row for row, name in enumerate(class_names.of(state))}
        fresh = self.state_dict()
        dropped = (
            f"{name}." for name, part in self.named_modules() if isinstance(part, nn.Identity)
        )
        left_behind = (
            "projector.",
            "novelty.",
            "rule.",
            *(name for name in dropped if name.startswith("body.")),
        )
        state = {key: value for key, value in state.items() if not key.startswith(left_behind)}
        state |= {
            k: v
            for k, v in fresh.items()
            if k in (class_names.KEY, "confidence") or k.startswith("projector.")
        }
        weights = (k for k in reversed(fresh) if k.endswith("weight") and k in state)
        sized = (k for k in weights if not k.startswith("projector."))
        last = next(sized, "").removesuffix("weight")
        for key in (
            key for key in (f"{last}weight", f"{last}bias") if len(state.get(key, ())) == len(known)
        ):
            # A new class starts from the mean row, so known classes still win on their own photos.
            rows = [
                state[key][known[n]] if n in known else state[key].mean(0)
                for n in class_names.of(fresh)
            ]
            state[key] = torch.stack(rows)
        return state
