"""On CUDA, these operators make the host wait for the card. The CPU dispatches the same ones."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from support import recipes
from trainmake.recipes.detector import loss
from trainmake.recipes.splat import network, render


class Waits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tags = set(operator.tags)
        if operator is torch.ops.aten.index.Tensor:  # tagged for its masks alone
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = bool(tags & {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape})
        # `torch.tensor` copies from pageable memory.
        if waits or operator is torch.ops.aten.lift_fresh.default:
            self.found.append(str(operator))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize(
    "work_on", [float, bool, lambda x: x[x > 0], lambda x: x * torch.tensor([2.0]), torch.nonzero]
)
def test_each_kind_of_wait_is_seen(work_on):
    values = torch.ones(1)
    with Waits() as waits:
        work_on(values)
    assert waits.found


@pytest.mark.parametrize("model", recipes.TRAINED)
def test_a_step_reads_nothing_back_between_log_lines(work, monkeypatch, model):
    monkeypatch.setattr(network, "render_blocked", render.render)  # as on CUDA
    monkeypatch.setattr(loss, "_needed_rows", lambda is_padding: is_padding.shape[1])
    for stage, worker in recipes.phases(recipes.configure(work), model):
        trainer = stage.open_trainer(worker, stage.run_in(worker))
        trainer.step()
        trainer.batches = [trainer.batches[0]] * 4  # on CUDA they come through pinned memory
        with Waits() as waits:
            for _ in range(3):
                assert trainer.step() is None
        assert waits.found == []
