"""On CUDA, these operators make the host wait for the card. The CPU dispatches the same ones."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from support.work import CLASSIFIER, PHOTOS, POOLED, SPLAT, STORE
from trainmake.pipeline.worker import Worker
from trainmake.recipes.splat import network, render
from trainmake.stages.model import Model
from trainmake.train.run import Run

FEW = {"steps": 40, "batch": 2}
MODELS = {
    "splat": SPLAT | FEW | {"val_steps": 40, "brightness_jitter": 0.1},
    "splat_q": SPLAT
    | FEW
    | {"val_steps": 40, "constant_q": {"gist_frac": 0.3}, "init": "pca"}
    | {
        "shift": 0.2,
        "rotations": True,
        "detail_weight": 1,
        "frozen_norm": True,
        "filter_lr_scale": 2,
    },
    "probe": {"recipe": "probe", "features": "pooled"},
    "student": {"recipe": "distill", "teacher": "probe", "image_size": 16, "width": 4} | FEW,
    "classifier": CLASSIFIER | FEW,
    "taught": CLASSIFIER | FEW | {"teacher": "probe", "features": "pooled"},
    "dloc": {"recipe": "dloc", "data": "wifi", "width": 2, "steps": 2, "batch": 2},
    "longer_dloc": {"recipe": "dloc", "data": "wifi", "width": 2} | FEW,
    "locator": {"recipe": "distill", "teacher": "dloc", "width": 2} | FEW,
    "frames": {"recipe": "frames", "data": "screens", "width": 4, "phases": [FEW, FEW]},
}
DATASETS = PHOTOS | {
    "wifi": {"kind": "dloc", "train": ["a.mat"], "val": ["c.mat"], "demo_items": 12},
    "screens": {"kind": "frames", "demo_items": 12},
}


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


@pytest.mark.parametrize(
    "model",
    ["splat", "splat_q", "student", "classifier", "taught", "longer_dloc", "locator", "frames"],
)
def test_a_step_reads_nothing_back_between_log_lines(work, monkeypatch, model):
    monkeypatch.setattr(network, "render_blocked", render.render)  # as on CUDA
    work.own_file("backbone.py")
    work.photos().configure(
        datasets=DATASETS,
        features={"pooled": POOLED},
        models=MODELS,
        teachers={"probe": {"views": 2}, "dloc": {}},
    )
    worker = Worker.of((graph := work.graph()).plan, 1)
    for stage in graph.job(Model, model).phases:
        work.build(*(parent.target for parent in stage.inputs.values()))
        trainer = stage.open_trainer(worker, Run(STORE.entry(worker.wanted(stage).fingerprint)))
        trainer.step()
        trainer.batches = [trainer.batches[0]] * 4  # on CUDA they come through pinned memory
        with Waits() as waits:
            for _ in range(3):
                assert trainer.step() is None
        assert waits.found == []
