"""Caching a 2 GB `.mat` file, chunked and compressed as MATLAB saves it, against one whole read."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from trainmake.artifact.stage import RESULTS
from trainmake.artifact.store import Entry
from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import peak_memory_mb, worker_for
from trainmake.cache.engine import RowCache
from trainmake.data.demo.wifi import save_v73
from trainmake.pipeline.jobs import samples

_SAMPLES, _SHAPE = 1920, (4, 161, 361)


def measure(options: Options) -> Iterator[Line]:
    for name, count in (("large.mat", _SAMPLES), ("small.mat", 2)):
        maps = np.random.default_rng(0).random((*_SHAPE[::-1], count), np.float32).T
        save_v73(Path(name), {"features_w_offset": maps, "labels_gaussian_2d": maps[:, 0]})
    del maps
    size, memory = Path("large.mat").stat().st_size, []

    worker = worker_for(
        datasets={
            "maps": {"kind": "dloc", "path": ".", "train": ["large.mat"], "val": ["small.mat"]}
        }
    )
    stage = worker.graph.samples("maps")

    def everything() -> float:
        shutil.rmtree(RESULTS, ignore_errors=True)
        memory.append(peak_memory_mb(worker, stage))
        return _SAMPLES

    def read() -> float:
        RowCache(entry := Entry("benchmark"), samples.rows(worker, stage, entry)).fill()
        return _SAMPLES

    def whole() -> float:
        with h5py.File("large.mat") as file:
            for variable in file.values():
                variable[()]
        return _SAMPLES

    rates = Rates(
        {"everything": everything, "read": read, "whole": whole},
        options.rounds,
        "samples",
        warm_up=False,
    )
    yield rates.ratio(
        f"reading a {size / 1e9:.1f} GB .mat into row-major blocks, against one whole read",
        "read",
        "whole",
    )
    yield rates.ratio("the same with hashing, joining and publishing", "everything", "whole")
    yield Line("its peak memory", memory, "MB")
