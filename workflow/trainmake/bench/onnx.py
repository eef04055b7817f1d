"""The exported splat decoder, against the dense graph in groups of 64 in the same runtime."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake.bench.dense import DenseViewer
from trainmake.bench.timing import Line, Options
from trainmake.bench.workspace import example
from trainmake.compute import threads
from trainmake.data.rows import Array
from trainmake.errors import UserError
from trainmake.export import onnx, runner
from trainmake.export.deployable import Deployable
from trainmake.recipes.splat.network import LATENT, Autoencoder, Viewer


def _run(python: str | Path, runtime: str, name: str) -> tuple[float, str, Array]:
    """Milliseconds for 0.npz, the runtime's version, and the pictures."""
    command = [python, "-I", runner.__file__, runtime, f"{name}.onnx", "."]
    done = subprocess.run([*command, str(threads.available())], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"{python} cannot run {runtime}: {done.stderr.strip()[-200:]}")
    report = json.loads(Path("report.json").read_bytes())
    return report["latency_ms"], report["version"], np.load("0.npy")


def measure(options: Options) -> Iterator[Line]:
    settings = example("splat", "splat_decoder")
    model = Autoencoder(size := settings["image_size"], settings["packets"])
    codes = np.random.default_rng(0).standard_normal((16, LATENT), np.float32)
    for name, viewer in (("ours", Viewer), ("dense", DenseViewer)):
        deployable = Deployable(module=viewer(model), inputs={"z": codes}, output="image")
        onnx.write(deployable, Path(f"{name}.onnx"), {"output_shape": [3, size, size]})
    runtimes: list[tuple[str | Path, str]] = [(sys.executable, "onnxruntime")]
    runtimes += [(python, "opencv") for python in (sys.executable, options.python) if python]
    for python, runtime in runtimes:
        for batch in (1, 16):
            np.savez("0.npz", z=codes[:batch])
            times = []
            for _ in range(options.rounds):
                ours, version, pictures = _run(python, runtime, "ours")
                dense, _, expected = _run(python, runtime, "dense")
                np.testing.assert_allclose(pictures, expected, atol=1e-4)
                times.append((ours, dense))
            yield Line(
                f"splat ONNX in {runtime} {version} at batch {batch}, against dense groups of 64",
                [dense / ours for ours, dense in times],
                detail="{:.3g} against {:.3g} ms".format(*np.median(times, axis=0)),
            )
