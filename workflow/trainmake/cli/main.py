"""The command line, and the one place where a failure becomes a message."""

import argparse
import contextlib
import importlib
import io
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trainmake import __version__, console, layout
from trainmake.cli.reply import Reply, as_json
from trainmake.compute import forkserver, threads
from trainmake.errors import Abandoned, Stopped, explain, first_line
from trainmake.tables.index import SPLITS
from trainmake.userfiles import usercode

BENCHMARKS = (
    *("splat", "quality", "onnx", "images", "growth", "classifier", "busy", "features"),
    *("teacher", "frames", "pixtral", "start", "chunks", "processes", "mat", "manifest"),
    *("detector", "segmenter", "anomaly", "kernels", "boxes", "passes", "classes", "disk"),
    *("memory", "million"),
)
_READ_THE_CONFIG = (
    *("check", "status", "snapshot", "report", "evaluate", "gc", "tag", "diff", "push", "pull"),
    *("upgrade", "predict", "label"),
)
_GIVE_JSON = ("check", "status", "evaluate", "diff", "predict")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"needs numbers with commas between them, not '{text}'"
        ) from None


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="trainmake",
        description="Look after a trainmake work folder. `snakemake` does the building.",
    )
    top.add_argument("--version", action="version", version=f"trainmake {__version__}")
    top.set_defaults(threads=threads.available(), json=False)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str = "") -> Callable[..., object]:
        """Add a command, and return its `add_argument`. Without `purpose`, it is hidden from the help."""
        shown: dict[str, Any] = {"help": purpose, "description": purpose} if purpose else {}
        add = commands.add_parser(name, **shown).add_argument
        if name in _READ_THE_CONFIG:
            add("--configfile", type=Path, help="a file to merge over the config, as for snakemake")
        if name in _GIVE_JSON:
            add("--json", action="store_true", help="print only JSON on standard output")
        return add

    add = command("init", "make a work folder in which plain `snakemake` works")
    add("folder", type=Path, metavar="DIR")
    examples = sorted(path.stem for path in layout.ROOT.glob("examples/*.yaml"))
    add("--example", help=f"start from this example ({', '.join(examples)})")

    add = command(
        "use", "survey a folder, and write how the `photos` dataset reads it into config.local.yaml"
    )
    add("images", metavar="DIR")
    add("--kind", help="the form of its annotations, such as voc; by default, what its files show")
    add("--minutes", type=float, metavar="N", help="choose steps for a run of about that long")

    add = command("check", "validate the config and the data, and estimate disk, memory and time")
    add("models", nargs="*", metavar="MODEL")

    add = command(
        "status", "show each model's progress, what is stale and why, and the stored runs"
    )
    add(
        "--fail-if-stale", action="store_true", help="exit with 3 if a result is stale or not built"
    )

    add = command("snapshot", "export the best weights so far of an unfinished run")
    add("model", metavar="MODEL")
    add("--format", default="onnx", help="any export format")

    command("report", "write results/report.html from what exists now")

    add = command("predict", "run an export on your files, or draw samples from a splat decoder")
    add(
        "model",
        type=Path,
        metavar="MODEL",
        help="a file, a model of the config, or a published detector",
    )
    add("inputs", type=Path, nargs="*", metavar="INPUT")
    add(
        "--out",
        type=Path,
        default="results/predictions",
        help="the folder for tables, pictures and arrays",
    )
    add("--samples", type=int, help="how many samples to draw; 64 by default")
    add("--seed", type=int, help="the seed of those samples; 0 by default")
    add("--state", type=float, nargs="+", help="the state for a frame generator's hints")
    add("--threshold", type=float, help="the least score of a box; by default the file's own")
    add("--coco", type=Path, metavar="FILE", help="also write the boxes as COCO JSON")

    add("--track", action="store_true", default=None, help="follow each object through a video")
    add(
        "--line",
        type=_numbers,
        action="append",
        metavar="X1,Y1,X2,Y2",
        help="count the objects that cross this line, in pixels; it implies --track",
    )
    add("--classes", nargs="+", metavar="NAME", help="a published detector's classes or prompts")

    add = command("label", "write the photos most worth labelling, for Label Studio and CVAT")
    add("model", metavar="MODEL")
    add("folder", type=Path, metavar="DIR", help="the new folder to write")
    add("--top", type=int, default=50, metavar="N", help="how many photos; 50 by default")
    add("--suspects", action="store_true", help="take the photos whose labels look wrong instead")

    add = command("evaluate", "score exports on labelled photos, side by side")
    add("files", type=Path, nargs="+", metavar="FILE")
    add(
        "--data",
        required=True,
        metavar="DIR_OR_NAME",
        help="a labelled folder, or a dataset's name",
    )
    add("--split", choices=(*SPLITS, "all"), help="by default test, else val, else all")

    command("why", "show where a file came from")("file", type=Path, metavar="FILE")

    add = command("verify", "hash a file's whole lineage again")
    add("file", type=Path, metavar="FILE")
    add("--no-data", action="store_true", help="leave out the original data and weights")

    add = command("gc", "list the store entries that no current target needs")
    add("runs", nargs="*", metavar="RUN", help="trained runs to remove as well")
    add("--yes", action="store_true", help="remove them")

    add = command("tag", "keep the present exports under a name, or list the tags")
    add("name", nargs="?", metavar="NAME")
    add("--remove", action="store_true", help="delete that tag")

    add = command("diff", "say what changed between two tags, or a tag and now")
    add("old", metavar="TAG")
    add("new", nargs="?", default="now", metavar="TAG")
    add("--fail-if-worse", action="store_true", help="exit with 3 if a model is measurably worse")

    add = command(
        "bundle", "write a folder to hand over: an export, its card, a test and a web page"
    )
    add("file", type=Path, metavar="FILE")
    add("folder", type=Path, metavar="DIR")

    add = command("push", "copy finished work and the tags to the remote")
    add("tags", nargs="*", metavar="TAG", help="copy only these tags")
    add(
        "--with-work",
        action="store_true",
        help="send the named tags' caches and runs too, photos included",
    )
    add(
        "--unfinished",
        action="store_true",
        help="send runs' newest checkpoints too, and the caches that they read",
    )

    add = command("pull", "copy the remote's work for this config, and its tags")
    add("tags", nargs="*", metavar="TAG", help="copy only these tags")

    add = command("upgrade", "say what it takes to use this work folder with this version")
    add("--yes", action="store_true", help="do that")

    add = command("bench", "time jobs beside their baselines")
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    add("--rounds", type=int, default=5, help="how often each side runs")
    add("--precision", choices=("auto", "fp32", "bf16"), default="auto", help="as in the config")
    add(
        "--images",
        type=Path,
        help="photos for `quality`, with boxes for `detector`, with masks for `segmenter`, or of parts for `anomaly`; drawn ones by default",
    )
    add(
        "--python",
        type=Path,
        help="another environment's Python, whose OpenCV `onnx` times too, or whose anomalib `anomaly` does",
    )
    add("--out", type=Path, default="results/bench", help="the folder for the table and the JSON")

    add = command("doctor", "test this machine's device on every recipe, and print its speed")
    add("cases", nargs="*", metavar="CASE", help="rows of its table; all by default")
    add("--device", default="auto", help="as in the config")
    add("--out", type=Path, default="results/doctor.json", help="the file for the JSON")
    add("--apart", action="store_true", help=argparse.SUPPRESS)

    add = command("schema", "print the config's JSON schema")
    add("--markdown", action="store_true", help="print the settings reference instead")

    add = command("job")  # what the rules call
    add("plan", type=Path)
    add("output")
    add("--log", type=Path, required=True)
    add("--threads", type=int, required=True)
    add("--gpu", action="store_true")
    add("--brief", action="store_true")
    add("--processes", type=int, default=1)
    add("--nodes", type=int, default=1)
    add("--port", type=int)
    add("--cards", nargs="+", default=[])
    add("--forkserver")

    add = command("forkserver")  # what a local run starts
    add("listener", type=int)
    add("modules", nargs="+")
    add("--threads", type=int, required=True)

    add = command("trial")  # what `check` calls
    add("plan", type=Path)
    add("model")
    add("scratch", type=Path)
    return top


def _run(arguments: argparse.Namespace) -> int:
    """Run the command. With `--json`, what it prints for people goes to standard error."""
    with contextlib.redirect_stdout(sys.stderr) if arguments.json else contextlib.nullcontext():
        reply = importlib.import_module(f"trainmake.cli.{arguments.command}").run(arguments)
    if not isinstance(reply, Reply):
        return reply or 0
    if arguments.json:
        print(as_json(reply.facts))
    return reply.status


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name may not fit the locale
    arguments = parser().parse_args(words)
    arguments.threads = threads.limit(arguments.threads)
    try:
        # A forked job passes `words`. A rule's process does not, and hands over before any slow import.
        if words is None and arguments.command == "job" and arguments.forkserver:
            status = forkserver.hand_over(arguments.forkserver, sys.argv[1:])
            if status is not None:
                return status
        return _run(arguments)
    except (Stopped, KeyboardInterrupt) as stop:
        console.say(f"{str(stop) or 'stopped'}; the same command continues from here")
        return 75
    except Abandoned:
        return 75
    except BrokenPipeError:
        return 141
    except Exception as fault:
        lines = traceback.format_exc().splitlines()
        message, blamed = explain(fault), usercode.blame(fault)
        if message:
            console.error(message, getattr(fault, "excerpt", ""))
        elif blamed:
            if arguments.command == "job":
                console.log(*lines)
            message = str(blamed)
            console.error(message, blamed.excerpt)
        else:
            console.write_lines(*lines)
        if arguments.json:
            print(as_json({"error": message or f"{type(fault).__name__}: {first_line(fault)}"}))
        return 1
