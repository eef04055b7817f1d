"""DLoc's teacher outputs at full width and 161×361, against running the encoder and both decoders."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from trainmake.bench.running import SPARE_ENTRY, fill_afresh, memory_growth
from trainmake.bench.timing import Line, Options, Rates
from trainmake.datasets.dloc.demo import save_v73
from trainmake.recipes.dloc.network import DLocNet
from trainmake.stages.teacher.stage import Teacher
from trainmake.train import weights
from trainmake.workspace import Workspace

_SAMPLES, _BATCH, _SHAPE = 8, 4, (4, 161, 361)


def measure(options: Options) -> Iterator[Line]:
    for name, count in (("few.mat", _SAMPLES), ("many.mat", 10 * _SAMPLES)):
        maps = np.random.default_rng(0).random((count, *_SHAPE), np.float32)
        save_v73(Path(name), {"features_w_offset": maps, "labels_gaussian_2d": maps[:, 0]})
    network = DLocNet(_SHAPE[0], 64).eval()
    weights.save(Path("weights.safetensors"), network.state_dict())
    space = Workspace(
        datasets={"maps": {"kind": "dloc", "path": ".", "train": ["many.mat"], "val": ["few.mat"]}},
        models={"dloc": {"recipe": "dloc", "data": "maps", "weights": "weights.safetensors"}},
    )
    stage = space.graph.job(Teacher, "dloc", "val")
    space.build_inputs(stage)
    spec, device = stage.rows(space.worker, SPARE_ENTRY), space.worker.hardware(stage).device
    network, ready = network.to(device), torch.rand(_BATCH, *_SHAPE, device=device)

    @torch.no_grad()
    def all_parts() -> float:
        assert network.offset_decoder is not None
        code = network.encoder(ready)
        network.decoder(code).cpu()
        network.offset_decoder(code).cpu()
        return _BATCH

    rates = Rates(
        {"ours": lambda: fill_afresh(spec), "eager": all_parts}, options.rounds, "samples"
    )
    yield rates.ratio(
        "DLoc teacher outputs, against all three parts in eager fp32 at batch 4", "eager"
    )
    yield memory_growth(space, "samples", stage, space.graph.job(Teacher, "dloc", "train"))
