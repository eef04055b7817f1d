"""Usage: server.py LISTENER PYTHON. Each fork runs one client's arguments, as Python would."""

import contextlib
import gc
import importlib.util
import os
import runpy
import signal
import sys
from pathlib import Path

gc.disable()
os.fsync = lambda descriptor: None  # as in conftest.py
sys.executable = sys.argv[2]  # so the processes that a fork starts are forks too

import snakemake.cli  # noqa: E402

from trainmake.compute import forkserver  # noqa: E402

# huggingface_hub and transformers are left out, because they read the environment when imported.
MODULES = [
    *("trainmake.snakemake.planner", "trainmake.cli.job", "trainmake.stages.model.completion"),
    *("trainmake.export.gate", "trainmake.drawing.plots", "trainmake.decoders.loader"),
    *("snakemake.workflow", "snakemake.executors.local", "torch._dynamo", "torch.onnx"),
    *("onnx", "onnxruntime", "cv2", "sklearn.linear_model", "sklearn.metrics"),
    *("smart_open", "trainmake.recipes.splat.recipe", "trainmake.datasets.survey.steps"),
    "trainmake.overview.report.page",
]
EXTRAS = {"executorch": "executorch.runtime", "tensorboard": "torch.utils.tensorboard"}
MODULES += [module for extra, module in EXTRAS.items() if importlib.util.find_spec(extra)]


def become(folder, group):
    gc.enable()
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(PermissionError):  # SLURM and torchrun start other sessions
        os.setpgid(0, int(group))
    if "TRAINMAKE_LAUNCHER" in os.environ:  # a rank ends when its parent is no longer this process
        os.environ["TRAINMAKE_LAUNCHER"] = str(os.getppid())
    if paths := os.environ.get("PYTHONPATH"):  # another copy of trainmake, on the same libraries
        sys.path[:0] = paths.split(os.pathsep)
        for name in [name for name in sys.modules if name.partition(".")[0] == "trainmake"]:
            del sys.modules[name]
    runpy.run_path(str(Path(__file__).parents[1] / "files/pause.py"))


def run(words):
    folder, group, option, first, *rest = words
    become(folder, group)
    sys.argv = [first, *rest]
    try:
        if option == "-c":
            exec(first, {})
        elif first == "snakemake":
            snakemake.cli.main(rest)
        else:
            runpy.run_module("trainmake", run_name="__main__")
    except SystemExit as ending:
        return ending.code or 0
    return 0


snakemake.cli.get_argument_parser()  # this finds and imports the plugins
sys.exit(forkserver.serve(int(sys.argv[1]), MODULES, run))
