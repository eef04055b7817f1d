"""The exported splat decoder, against the dense graph in groups of 64 in the same runtime."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake.bench.dense import DenseViewer
from trainmake.bench.running import example
from trainmake.bench.timing import Line, Options
from trainmake.compute import threads
from trainmake.errors import UserError
from trainmake.export import runner
from trainmake.export.deployable import Deployable
from trainmake.export.formats.base import Runtime
from trainmake.export.formats.onnx import Onnx
from trainmake.recipes.splat.network import LATENT, Autoencoder, Viewer
from trainmake.tables.rows import Array


def run_file(runtime: Runtime, name: str) -> tuple[float, str, Array]:
    """Run the ONNX file on in-0.npz, and return the latency in ms, runtime version and pictures."""
    command = runner.command(
        runtime.python, runtime.load, f"{name}.onnx", ".", threads.available(), "image"
    )
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"{runtime.python} cannot run {runtime.name}: {done.stderr.strip()[-200:]}")
    report = json.loads(Path("report.json").read_bytes())
    return report["latency_ms"], report["version"], np.load("out-0.npz")["arr_0"]


def measure(options: Options) -> Iterator[Line]:
    settings = example("splat", "splat_decoder")
    size = settings["image_size"]
    model = Autoencoder(size, settings["packets"])
    codes = np.random.default_rng(0).standard_normal((16, LATENT), np.float32)
    for name, viewer in (("ours", Viewer), ("dense", DenseViewer)):
        deployable = Deployable(module=viewer(model), inputs={"z": codes}, outputs=["image"])
        Onnx().write(
            deployable, Path(f"{name}.onnx"), {"output": "image", "output_shape": [3, size, size]}
        )
    runtimes = [Runtime(runner.onnxruntime), Runtime(runner.opencv)]
    if options.python:
        runtimes.append(Runtime(runner.opencv, str(options.python)))
    for runtime in runtimes:
        for batch in (1, 16):
            np.savez("in-0.npz", z=codes[:batch])
            times = []
            for _ in range(options.rounds):
                ours, version, pictures = run_file(runtime, "ours")
                dense, _, expected = run_file(runtime, "dense")
                np.testing.assert_allclose(pictures, expected, atol=1e-4)
                times.append((ours, dense))
            yield Line(
                f"splat ONNX in {runtime.name} {version} at batch {batch}, against dense groups of 64",
                [dense / ours for ours, dense in times],
                detail="{:.3g} against {:.3g} ms".format(*np.median(times, axis=0)),
            )
