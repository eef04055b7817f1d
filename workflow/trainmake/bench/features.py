"""The feature stage with dinov2-small at 224 px, against its backbone alone."""

from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

from trainmake.artifact.store import Entry
from trainmake.bench.photos import draw_photos
from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import build_inputs, fill_afresh, peak_memory_mb, worker_for
from trainmake.pipeline.jobs import features
from trainmake.pipeline.jobs.source import origin

_IMAGES, _BATCH, _SIDE = 48, 8, 224


def measure(options: Options) -> Iterator[Line]:
    sizes = {"few": _IMAGES, "many": 10 * _IMAGES}
    for name, count in sizes.items():
        draw_photos(Path(name), count, 640, 480)
    worker = worker_for(
        datasets={name: {"kind": "images", "path": name, "val_fraction": 0} for name in sizes},
        features={name: {"data": name, "resolution": _SIDE, "batch": _BATCH} for name in sizes},
    )
    stage = worker.graph.features("few", "train")
    build_inputs(worker, stage)
    spec, hardware = features.rows(worker, stage, Entry("benchmark")), worker.hardware(stage)
    model = (
        transformers.AutoModel.from_pretrained(origin(worker.inputs(stage)["backbone"].meta))
        .to(hardware.device)
        .eval()
    )
    ready = torch.randn(_BATCH, 3, _SIDE, _SIDE, device=hardware.device)

    def bare() -> float:
        with torch.inference_mode(), hardware.autocast():
            for _ in range(_IMAGES // _BATCH):
                tokens = model(pixel_values=ready).last_hidden_state
        tokens[0, 0, 0].item()
        return _IMAGES

    yield Rates({"ours": lambda: fill_afresh(spec), "bare": bare}, options.rounds, "images").ratio(
        "pooled features, against the bare backbone on ready tensors", "ours", "bare"
    )
    few, many = (peak_memory_mb(worker, worker.graph.features(name, "train")) for name in sizes)
    yield Line(
        "its peak memory at ten times the images",
        [many / few],
        detail=f"{many:.0f} against {few:.0f} MB",
    )
