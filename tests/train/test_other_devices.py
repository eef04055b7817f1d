"""The `meta` device has shapes and no values, so any machine can show what a GPU would refuse."""

import contextlib
import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from support import recipes
from support.networks import save_timm
from support.tasks import VALUES, write_values
from trainmake.compute.hardware import Hardware
from trainmake.train.batches import Batches, Division
from trainmake.train.step import Stepper

META = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """Not every meta kernel minds an argument from the CPU. It also counts the operators that do any work."""

    operators = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        devices = {each.device.type for each in tensors if each.ndim}
        assert len(devices) < 2, f"{operator} is given tensors on {sorted(devices)}"
        self.operators += not operator.is_view
        return operator(*args, **kwargs or {})


def test_a_tensor_left_on_the_cpu_is_seen():
    values, rows = torch.ones(3, device=META), torch.arange(2)
    with OneDevice(), pytest.raises(AssertionError, match="cpu"):
        values[rows]


@pytest.mark.parametrize("model", recipes.TRAINED)
def test_a_step_stays_on_its_device_and_gives_batchnorm_the_layout_that_mps_needs(
    work, monkeypatch, model
):
    monkeypatch.setattr(
        torch, "autocast", lambda *_, **__: contextlib.nullcontext()
    )  # meta has none

    def require_planes(module, inputs):
        assert inputs[0].is_contiguous()

    for stage, worker in recipes.phases(recipes.configure(work), model):
        recipe = stage.spec.open(worker, stage, Hardware(META))
        network, division = recipe.network().train(), Division(2)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_pre_hook(require_planes)
        batch = Batches(recipe.training_rows(stage.phase), division, [0], META)[0]
        with OneDevice():
            terms = Stepper(recipe, network, stage.phase, [0], division).gradients(0, batch)
            recipe.predict(network.eval(), batch)
        assert {each.device for each in terms.values()} == {META}
        assert any(each.grad is not None for each in network.parameters())


LITE0 = {"network": "./lite0", "image_size": 64}
AS_USERS_GET_THEM = {
    "splat": {"recipe": "splat", "data": "photos"},
    "classifier": {"recipe": "classifier", "data": "photos"} | LITE0,
    "regressor": {"recipe": "regressor", "data": "gauges"} | LITE0,
    "detector": {"recipe": "detector", "data": "things"} | LITE0,
    "segmenter": {"recipe": "segmenter", "data": "things"} | LITE0,
    "dloc": {"recipe": "dloc", "data": "wifi"},
    "frames": {"recipe": "frames", "data": "screens"},
}


@pytest.mark.parametrize("model", AS_USERS_GET_THEM)
def test_a_default_step_has_few_enough_operators_to_keep_a_card_busy(work, monkeypatch, model):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    # torch gives a card its fused and `foreach` operators, which `meta` has too.
    monkeypatch.setattr(torch.nn.utils.clip_grad, "_has_foreach_support", lambda *_: True)
    adam = sys.modules[torch.optim.Adam.__module__]
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_, **__: None)
    save_timm("efficientnet_lite0", "lite0")
    write_values(work.folder / "gauges")
    work.photos().configure(
        datasets=recipes.DATASETS | {"gauges": VALUES | {"path": "gauges"}},
        models={model: AS_USERS_GET_THEM[model] | {"batch": 2}},
    )
    for stage, worker in recipes.phases(work, model):
        recipe, division = stage.spec.open(worker, stage, Hardware(META)), Division(2)
        step = Stepper(recipe, recipe.network().train(), stage.phase, [0], division)
        batch = Batches(recipe.training_rows(stage.phase), division, [0], META)[0]
        step(0, batch)
        with OneDevice() as counted:
            step(1, batch)
        assert 50 < counted.operators <= 800
