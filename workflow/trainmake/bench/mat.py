"""Caching a 2 GB `.mat` file, chunked and compressed as MATLAB saves it, against one whole read."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from trainmake.artifact.store import Results
from trainmake.bench.running import SPARE_ENTRY, peak_memory_mb
from trainmake.bench.timing import Line, Options, Rates
from trainmake.cache.builder import RowCache
from trainmake.datasets.dloc.demo import save_v73
from trainmake.stages.samples import Samples
from trainmake.workspace import Workspace

_SAMPLES, _SHAPE = 1920, (4, 161, 361)


def measure(options: Options) -> Iterator[Line]:
    for name, count in (("large.mat", _SAMPLES), ("small.mat", 2)):
        maps = np.random.default_rng(0).random((*_SHAPE[::-1], count), np.float32).T
        save_v73(Path(name), {"features_w_offset": maps, "labels_gaussian_2d": maps[:, 0]})
    del maps
    size, memory = Path("large.mat").stat().st_size, []

    dataset = {"kind": "dloc", "path": ".", "train": ["large.mat"], "val": ["small.mat"]}
    space = Workspace(datasets={"maps": dataset})
    stage = space.graph.job(Samples, "maps")

    def everything() -> float:
        shutil.rmtree(Results().root, ignore_errors=True)
        memory.append(peak_memory_mb(space, stage))
        return _SAMPLES

    def read() -> float:
        RowCache(SPARE_ENTRY, stage.rows(space.worker, SPARE_ENTRY)).fill()
        return _SAMPLES

    def whole() -> float:
        with h5py.File("large.mat") as file:
            for variable in file.values():
                variable[()]
        return _SAMPLES

    sides = {"everything": everything, "read": read, "whole": whole}
    rates = Rates(sides, options.rounds, "samples", warm_up=False)
    what = f"reading a {size / 1e9:.1f} GB .mat into row-major blocks, against one whole read"
    yield rates.ratio(what, "whole", "read")
    yield rates.ratio("the same with hashing, joining and publishing", "whole", "everything")
    yield Line("its peak memory", memory, "MB")
