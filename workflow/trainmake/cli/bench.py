"""`trainmake bench`."""

import importlib
import platform
import re
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from trainmake import __version__
from trainmake.artifact import files
from trainmake.bench import workspace
from trainmake.bench.timing import Options
from trainmake.cli.main import BENCHMARKS
from trainmake.cli.tables import print_table
from trainmake.compute import hardware, threads
from trainmake.errors import UserError, nearest


def _machine(precision: str) -> dict[str, Any]:
    named = (
        re.search(r"model name\s*: (.*)", path.read_text())
        if (path := Path("/proc/cpuinfo")).exists()
        else None
    )
    cpu = {
        "cpu": named[1] if named else platform.processor(),
        "vectors": torch.backends.cpu.get_cpu_capability(),
        "threads": threads.available(),
    }
    return (
        cpu
        | hardware.probe("auto", precision).facts()
        | {"torch": torch.__version__, "trainmake": __version__}
    )


def run(arguments: Namespace) -> None:
    for name in arguments.names:
        if name not in BENCHMARKS:
            raise UserError(f"there is no benchmark '{name}'. {nearest(name, BENCHMARKS)}")
    if arguments.python and not shutil.which(arguments.python):
        raise UserError(f"--python: {arguments.python} is not a program.")
    python = arguments.python and Path(shutil.which(arguments.python) or "").absolute()
    if arguments.images and not arguments.images.is_dir():
        raise UserError(f"--images: {arguments.images} is not a folder.")
    options = Options(
        rounds=max(arguments.rounds, 1),
        out=arguments.out.absolute(),
        precision=arguments.precision,
        images=arguments.images and arguments.images.absolute(),
        python=python,
    )
    threads.keep_freed_memory()  # for both sides
    machine, rows = _machine(options.precision), []
    for name in arguments.names or BENCHMARKS:
        with workspace.scratch():
            lines = list(importlib.import_module(f"trainmake.bench.{name}").measure(options))
        files.write_json(
            arguments.out / f"{name}.json",
            {
                "machine": machine,
                "lines": [{**vars(line), "median": line.median} for line in lines],
            },
        )
        rows += [
            [
                line.what,
                f"{line.median:.3g} {line.unit}",
                f"{min(line.values):.3g} to {max(line.values):.3g}",
                line.detail,
            ]
            for line in lines
        ]
    header, described = (
        ["measurement", "median", "spread", "detail"],
        ", ".join(f"{key} {value}" for key, value in machine.items()),
    )
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    files.write(arguments.out / "table.md", f"{described}\n\n{table}".encode())
    print(described)
    print_table(header, rows)
