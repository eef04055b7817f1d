"""The command line, and the one place where a failure becomes a message."""

import argparse
import importlib
import io
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from trainmake import __version__, console
from trainmake.compute import forkserver, threads
from trainmake.errors import Abandoned, Stopped, explain
from trainmake.userfiles import usercode

BENCHMARKS = (
    "splat",
    "quality",
    "onnx",
    "images",
    "growth",
    "classifier",
    "busy",
    "features",
    "teacher",
    "frames",
    "pixtral",
    "start",
    "chunks",
    "processes",
    "mat",
    "manifest",
)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="trainmake",
        description="Look after a trainmake work folder. `snakemake` does the building.",
    )
    top.add_argument("--version", action="version", version=f"trainmake {__version__}")
    top.set_defaults(threads=threads.available())
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *, reads_config: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        if reads_config:
            added.add_argument(
                "--configfile", type=Path, help="a file to merge over the config, as for snakemake"
            )
        return added

    init = command("init", "make a work folder in which plain `snakemake` works")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument(
        "--example",
        help="start from this example (splat, classifier, regressor, coco, arrays, import, dloc, frames, lightonocr, custom)",
    )
    command("use", "point the `photos` dataset at a folder, in config.local.yaml").add_argument(
        "images", metavar="DIR"
    )
    command(
        "check",
        "validate the config and the data, and estimate disk, memory and time",
        reads_config=True,
    ).add_argument("models", nargs="*", metavar="MODEL")
    command(
        "status",
        "show each model's progress, what is stale and why, and the stored runs",
        reads_config=True,
    )
    snapshot = command(
        "snapshot", "export the best weights so far of an unfinished run", reads_config=True
    )
    snapshot.add_argument("model", metavar="MODEL")
    snapshot.add_argument("--format", default="onnx", help="any export format")
    command("report", "write results/report.html from what exists now", reads_config=True)
    predict = command(
        "predict", "run an export on your files, or draw samples from a splat decoder"
    )
    predict.add_argument("model", type=Path, metavar="MODEL_FILE")
    predict.add_argument("inputs", type=Path, nargs="*", metavar="INPUT")
    predict.add_argument(
        "--out",
        type=Path,
        default=Path("results/predictions"),
        help="the folder for pictures and arrays",
    )
    predict.add_argument("--samples", type=int, default=64, help="how many samples to draw")
    predict.add_argument("--seed", type=int, default=0, help="the seed of those samples")
    predict.add_argument(
        "--state", type=float, nargs="+", help="the state for a frame generator's hints"
    )
    evaluate = command(
        "evaluate", "score exports on labelled photos, side by side", reads_config=True
    )
    evaluate.add_argument("files", type=Path, nargs="+", metavar="FILE")
    evaluate.add_argument(
        "--data",
        required=True,
        metavar="DIR_OR_NAME",
        help="class folders, or a dataset in the config",
    )
    evaluate.add_argument(
        "--split",
        choices=("train", "val", "test", "all"),
        help="by default test, else val, else all",
    )
    command("why", "show where a file came from").add_argument("file", type=Path, metavar="FILE")
    verify = command("verify", "hash a file's whole lineage again")
    verify.add_argument("file", type=Path, metavar="FILE")
    verify.add_argument(
        "--no-data", action="store_true", help="leave out the original data and weights"
    )
    gc = command("gc", "list the store entries that no current target needs", reads_config=True)
    gc.add_argument("runs", nargs="*", metavar="RUN", help="trained runs to remove as well")
    gc.add_argument("--yes", action="store_true", help="remove them")
    tag = command(
        "tag", "keep the present exports under a name, or list the tags", reads_config=True
    )
    tag.add_argument("name", nargs="?", metavar="NAME")
    tag.add_argument("--remove", action="store_true", help="delete that tag")
    diff = command("diff", "say what changed between two tags, or a tag and now", reads_config=True)
    diff.add_argument("old", metavar="TAG")
    diff.add_argument("new", nargs="?", default="now", metavar="TAG")
    push = command("push", "copy finished work and the tags to the remote", reads_config=True)
    push.add_argument("--unfinished", action="store_true", help="send runs' newest checkpoints too")
    pull = command(
        "pull", "copy the remote's work for this config, and its tags", reads_config=True
    )
    for each in (push, pull):
        each.add_argument("tags", nargs="*", metavar="TAG", help="copy only these tags")
    bench = command("bench", "time jobs beside their baselines")
    bench.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default"
    )
    bench.add_argument("--rounds", type=int, default=5, help="how often each side runs")
    bench.add_argument(
        "--precision", choices=("auto", "fp32", "bf16"), default="auto", help="as in the config"
    )
    bench.add_argument("--images", type=Path, help="photos for `quality`; drawn ones by default")
    bench.add_argument(
        "--python", type=Path, help="another environment's Python, whose OpenCV `onnx` times too"
    )
    bench.add_argument(
        "--out",
        type=Path,
        default=Path("results/bench"),
        help="the folder for the table and the JSON",
    )
    doctor = command("doctor", "test this machine's device on every recipe, and print its speed")
    doctor.add_argument(
        "cases", nargs="*", metavar="CASE", help="rows of its table; all by default"
    )
    doctor.add_argument("--device", default="auto", help="as in the config")
    doctor.add_argument(
        "--out", type=Path, default=Path("results/doctor.json"), help="the file for the JSON"
    )
    doctor.add_argument("--apart", action="store_true", help=argparse.SUPPRESS)
    command("schema", "print the config's JSON schema").add_argument(
        "--markdown", action="store_true", help="print the settings reference instead"
    )
    job = commands.add_parser("job")  # what the rules call
    job.add_argument("plan", type=Path)
    job.add_argument("output")
    job.add_argument("--log", type=Path, required=True)
    job.add_argument("--threads", type=int, required=True)
    job.add_argument("--gpu", action="store_true")
    job.add_argument("--brief", action="store_true")
    job.add_argument("--processes", type=int, default=1)
    job.add_argument("--cards", nargs="+", default=[])
    job.add_argument("--forkserver")
    forking = commands.add_parser("forkserver")  # what a local run starts
    forking.add_argument("listener", type=int)
    forking.add_argument("modules", nargs="+")
    forking.add_argument("--threads", type=int, required=True)
    trial = commands.add_parser("trial")  # what `check` calls
    trial.add_argument("plan", type=Path)
    trial.add_argument("model")
    trial.add_argument("scratch", type=Path)
    return top


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name may not fit the locale
    arguments = parser().parse_args(words)
    arguments.threads = threads.limit(arguments.threads)
    try:
        # Only a rule's own process has no `words`, and it imports no more than it must.
        if words is None and arguments.command == "job" and arguments.forkserver:
            status = forkserver.hand_over(arguments.forkserver, sys.argv[1:])
            if status is not None:
                return status
        return importlib.import_module(f"trainmake.cli.{arguments.command}").run(arguments) or 0
    except (Stopped, KeyboardInterrupt) as stop:
        console.say(f"{str(stop) or 'stopped'}; the same command continues from here")
        return 75
    except Abandoned:
        return 75
    except BrokenPipeError:
        return 141
    except Exception as fault:
        lines = traceback.format_exc().splitlines()
        if message := explain(fault):
            console.error(message, getattr(fault, "excerpt", ""))
        elif blamed := usercode.blame(fault):
            if arguments.command == "job":
                console.log(*lines)
            console.error(str(blamed), blamed.excerpt)
        else:
            console.fail(*lines)
        return 1
