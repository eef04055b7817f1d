"""`trainmake bench`."""

import importlib
import shutil
from argparse import Namespace
from pathlib import Path

from trainmake.artifact import files
from trainmake.bench import running
from trainmake.bench.timing import Options
from trainmake.cli.main import BENCHMARKS
from trainmake.cli.tables import print_table
from trainmake.compute import hardware, machine, threads
from trainmake.errors import UserError, nearest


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
    threads.keep_freed_memory()  # applies to trainmake and the baselines alike
    facts, rows = machine.facts(hardware.probe("auto", options.precision)), []
    for name in arguments.names or BENCHMARKS:
        with running.scratch():
            lines = list(importlib.import_module(f"trainmake.bench.{name}").measure(options))
        measured = [{**vars(line), "median": line.median} for line in lines]
        files.write_json(arguments.out / f"{name}.json", {"machine": facts, "lines": measured})
        for line in lines:
            spread = f"{min(line.values):.3g} to {max(line.values):.3g}"
            rows.append([line.what, f"{line.median:.3g} {line.unit}", spread, line.detail])
    header, described = ["measurement", "median", "spread", "detail"], machine.described(facts)
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    files.write(arguments.out / "table.md", f"{described}\n\n{table}".encode())
    print(described)
    print_table(header, rows)
