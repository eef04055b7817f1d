"""Every built-in trained recipe, tiny, and with each option that changes what a step does."""

from support.networks import save_timm
from support.work import CLASSIFIER, DETECTOR, PHOTOS, POOLED, SEGMENTER, SPLAT
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.stage import Model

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
    "splat_auto": SPLAT
    | FEW
    | {"val_steps": 40, "init": "ppca", "encoder_width": 16, "pixel_stride": 2, "detail_weight": 1}
    | dict.fromkeys(("beta", "shift", "prior_axes"), "auto"),
    "probe": {"recipe": "probe", "features": "pooled"},
    "student": {"recipe": "distill", "teacher": "probe", "image_size": 16, "width": 4} | FEW,
    "classifier": CLASSIFIER | FEW,
    "taught": CLASSIFIER | FEW | {"teacher": "probe", "features": "pooled"},
    "detector": DETECTOR | FEW | {"image_size": 64, "frozen_norm": True, "lr": 0.001},
    "segmenter": SEGMENTER | FEW | {"image_size": 64, "frozen_norm": True, "lr": 0.001},
    "dloc": {"recipe": "dloc", "data": "wifi", "width": 2, "steps": 2, "batch": 2},
    "longer_dloc": {"recipe": "dloc", "data": "wifi", "width": 2} | FEW,
    "locator": {"recipe": "distill", "teacher": "dloc", "width": 2} | FEW,
    "frames": {"recipe": "frames", "data": "screens", "width": 4, "phases": [FEW, FEW]},
}
DATASETS = PHOTOS | {
    "wifi": {"kind": "dloc", "train": ["a.mat"], "val": ["c.mat"], "demo_items": 12},
    "things": {"kind": "labelme", "demo_items": 12, "val_fraction": 0.3},
    "screens": {"kind": "frames", "demo_items": 12},
}


TRAINED = [
    "splat",
    "splat_q",
    "splat_auto",
    "student",
    "classifier",
    "taught",
    "detector",
    "segmenter",
    "longer_dloc",
    "locator",
    "frames",
]


def configure(work, **changes):
    """`changes` has more settings for some of the models."""
    work.own_file("backbone.py")
    save_timm("test_resnet", work.folder / "tiny")
    return work.photos().configure(
        datasets=DATASETS,
        features={"pooled": POOLED},
        models={name: model | changes.get(name, {}) for name, model in MODELS.items()},
        teachers={"probe": {"views": 2}, "dloc": {}},
    )


def phases(work, model):
    """Each of its phases with a worker, once the phase's inputs are built."""
    worker = Worker.of((graph := work.graph()).plan, 1)
    for stage in graph.job(Model, model).phases:
        work.build(*(parent.target for parent in stage.inputs.values()))
        yield stage, worker
