import copy

import pytest
import torch
from torch import nn

from trainmake.train.muon import Muon, _Stack, orthogonalised


@pytest.mark.parametrize("shape", [(24, 96), (96, 24), (32, 32, 3, 3)])
def test_a_matrix_moves_as_under_torchs_muon_and_a_bias_as_under_adamw(shape):
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(shape) / 10), nn.Parameter(torch.randn(5))]
    theirs = [nn.Parameter(each.detach().clone()) for each in (ours[0].flatten(1), ours[1])]
    start, shared = theirs[0].detach().clone(), {"lr": 0.01, "weight_decay": 0.5}
    optimisers = [
        Muon(ours, fused=True, **shared),
        torch.optim.Muon(theirs[:1], ns_steps=4, adjust_lr_fn="match_rms_adamw", **shared),
        torch.optim.AdamW(theirs[1:], fused=True, **shared),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            other.grad = torch.randn_like(other)
            one.grad = other.grad.clone().reshape(one.shape)
        for each in optimisers:
            each.step()
    # torch's own computes in bf16.
    assert (ours[0].flatten(1) - theirs[0]).norm() < 0.05 * (theirs[0] - start).norm()
    assert torch.equal(ours[1], theirs[1])


@pytest.mark.parametrize("scale", [0, 1e-12, 1, 1e6])
def test_a_gradient_of_low_rank_gives_a_bounded_step(scale):
    torch.manual_seed(0)
    (found,) = orthogonalised(scale * torch.randn(1, 192, 2) @ torch.randn(2, 1152))
    largest, _, third, *_ = torch.linalg.svdvals(found).tolist()
    assert (largest < 1.3, third < 0.01) == (True, True)


def test_a_padded_stack_as_a_card_uses_gives_each_matrix_its_own_step():
    torch.manual_seed(0)
    gradients = [torch.randn(shape) for shape in [(24, 96), (120, 40, 1, 1), (32, 32, 3, 3)]]
    stack = _Stack(gradients)
    for _ in range(2):
        for found, gradient in zip(stack.directions(gradients), gradients, strict=True):
            torch.testing.assert_close(found, _Stack([gradient]).directions([gradient])[0])


def test_a_loaded_state_continues_exactly():
    def step(layer, optimiser):
        layer(torch.ones(1, 24, 3, 3).cumsum(1)).sin().sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    first = nn.Conv2d(24, 24, 3)
    step(first, optimiser := Muon(first.parameters(), fused=True))
    resumed = Muon((second := copy.deepcopy(first)).parameters(), fused=True)
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    step(first, optimiser)
    step(second, resumed)
    assert all(map(torch.equal, first.parameters(), second.parameters()))
