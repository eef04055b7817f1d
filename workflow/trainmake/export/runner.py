"""Runs an exported file in one runtime, as an app would.

This is a script that needs only numpy and that runtime, so another environment's Python can run
it. A crash in the runtime cannot kill the gate, and the peak memory is the runtime's own.

Usage: runner.py SOURCE FUNCTION FILE FOLDER THREADS OUTPUT...
FUNCTION, in the Python file SOURCE, loads FILE, as `onnxruntime` below does. The script reads
FOLDER/in-0.npz, in-1.npz and so on, and writes out-0.npz, out-1.npz and so on, and report.json.
"""

import gc
import importlib.metadata
import inspect
import json
import resource
import runpy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Loaded = tuple[Callable[[dict[str, Any]], dict[str, Any]], str]
"""A function from named input arrays to named output arrays, and the runtime's version."""


def onnxruntime(path: Path, threads: int, outputs: list[str]) -> Loaded:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    used = [value.name for value in session.get_inputs()]

    def run(inputs: dict[str, Any]) -> Any:
        found = session.run(outputs, {name: inputs[name] for name in used})
        return {name: found[place] for place, name in enumerate(outputs)}

    return run, onnxruntime.__version__


def opencv(path: Path, threads: int, outputs: list[str]) -> Loaded:
    import cv2

    cv2.setNumThreads(threads)
    network = cv2.dnn.readNetFromONNX(str(path))

    def run(inputs: dict[str, Any]) -> Any:
        for name, values in inputs.items():
            network.setInput(values, name)
        return {outputs[place]: each.copy() for place, each in enumerate(network.forward(outputs))}

    return run, cv2.__version__


def executorch(path: Path, threads: int, outputs: list[str]) -> Loaded:
    import torch
    from executorch.extension.pybindings import portable_lib
    from executorch.runtime import Runtime, Verification

    portable_lib._unsafe_reset_threadpool(threads)

    def load() -> Any:
        program = Runtime.get().load_program(path, verification=Verification.Minimal)
        return program.load_method("forward")

    try:
        method = load()
    except RuntimeError:
        # These modules register extra kernels. Importing them takes seconds, so it is a fallback.
        importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
        importlib.import_module("executorch.kernels.quantized")
        method = load()

    def run(inputs: dict[str, Any]) -> Any:
        # The file's batch is 1, and the runtime silently misreads values that are not contiguous.
        rows = (
            [torch.from_numpy(np.require(value[None], requirements=("C", "W"))) for value in row]
            for row in zip(*inputs.values(), strict=True)
        )
        found = ([each.numpy().copy() for each in method.execute(row)] for row in rows)
        return dict(zip(outputs, map(np.concatenate, zip(*found, strict=True)), strict=True))

    return run, importlib.metadata.version("executorch")


def litert(path: Path, threads: int, outputs: list[str]) -> Loaded:
    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(str(path), num_threads=threads).get_signature_runner()

    def run(inputs: dict[str, Any]) -> Any:
        count = len(next(iter(inputs.values())))  # the file's batch is 1
        rows = ({name: each[n : n + 1] for name, each in inputs.items()} for n in range(count))
        found = [signature(**row) for row in rows]
        return {name: np.concatenate([each[name] for each in found]) for name in outputs}

    return run, importlib.metadata.version("ai-edge-litert")


def command(python: str, load: Callable[..., Loaded], *arguments: object) -> list[str]:
    """Return the command line that runs this script under `python`, with `load` as its FUNCTION."""
    # runpy keeps the script's folder off the import path, and older Pythons have no -P.
    start = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    words = (__file__, inspect.getfile(load), load.__name__, *arguments)
    return [python, "-c", start, *map(str, words)]


def latency_ms(run: Callable[[], object]) -> float:
    """Return the median time of `run` in ms, over up to 50 calls or about a third of a second."""
    times: list[float] = []
    while sum(times) < 0.3 and len(times) < 50:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def peak_memory_mb() -> float:
    # Linux's ru_maxrss starts from the parent's size, so a child would report its parent.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(source: str, function: str, file: str, work: str, threads: str, *outputs: str) -> None:
    run, version = runpy.run_path(source)[function](Path(file), int(threads), list(outputs))
    folder, latency = Path(work), 0.0
    for number in range(len(list(folder.glob("in-*.npz")))):
        inputs, start = dict(np.load(folder / f"in-{number}.npz")), time.perf_counter()
        found = run(inputs)
        if number == 0:
            latency = 1000 * (time.perf_counter() - start)
            if latency < 2000:
                latency = latency_ms(partial(run, inputs))
        np.savez(folder / f"out-{number}.npz", *(found[name] for name in outputs))
    cost = {"latency_ms": round(latency, 3), "peak_memory_mb": round(peak_memory_mb())}
    report = {"version": version, **cost}
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    gc.disable()  # the process is brief, and collection slows ExecuTorch's import
    main(*sys.argv[1:])
    gc.freeze()
