"""`trainmake doctor`. Each case runs in a process of its own, so that a crash spoils only its row."""

import subprocess
import tempfile
import traceback
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from trainmake import console, layout
from trainmake.artifact import files
from trainmake.bench import machine
from trainmake.cli.tables import print_table
from trainmake.compute import hardware
from trainmake.config.schema import Config, parse
from trainmake.doctor.cases import MODELS
from trainmake.doctor.examination import Examination
from trainmake.errors import UserError, explain, nearest

_CHECKS = ("values", "resume", "export")


def run(arguments: Namespace) -> int:
    found = hardware.probe(parse(Config, {"device": arguments.device}, "").device, "auto")
    for case in arguments.cases:
        if case not in MODELS:
            raise UserError(f"there is no case '{case}'. {nearest(case, MODELS)}")
    if arguments.apart:
        files.write_json(arguments.out, _examine(arguments.cases[0], found))
        return 0
    facts, log = machine.facts(found), arguments.out.with_suffix(".log")
    files.write(log, b"")
    print(machine.described(facts), flush=True)
    rows = {case: _apart(case, found, log) for case in arguments.cases or _usual(found)}
    passed = not any(row["faults"] for row in rows.values())
    files.write_json(arguments.out, {"machine": facts, "passed": passed, "cases": rows})
    print_table(
        ["case", *_CHECKS, "rows/s", "peak memory"], [_cells(*each) for each in rows.items()]
    )
    for case, row in rows.items():
        for check, fault in row["faults"].items():
            print(f"{case}, {check}: {fault}")
    print(f"{'All passed' if passed else 'Some checks failed'}. See {arguments.out} and {log}.")
    return int(not passed)


def _usual(found: hardware.Hardware) -> list[str]:
    on_cuda = found.device.type == "cuda"
    has_two = found.device == torch.device("cuda") and torch.cuda.device_count() > 1
    wanted = {"compiled": on_cuda, "processes": has_two or found.device.type == "cpu"}
    return [case for case in MODELS if wanted.get(case, True)]


def _apart(case: str, found: hardware.Hardware, log: Path) -> dict[str, Any]:
    console.say(f"trying {case}")
    words = ["doctor", case, "--apart", "--device", str(found.device), "--out", "found.json"]
    with tempfile.TemporaryDirectory(prefix="trainmake-doctor-") as folder, log.open("ab") as said:
        status = subprocess.run(
            layout.command(*words), cwd=folder, stdout=said, stderr=said
        ).returncode
        row = files.read_json(Path(folder, "found.json"))
    return row or {"passed": [], "faults": {"its process": f"it ended with status {status}"}}


def _examine(case: str, found: hardware.Hardware) -> dict[str, Any]:
    examination = Examination(case, found)
    row: dict[str, Any] = {"passed": [], "faults": {}}
    # Measure speed first, so that the peak memory does not include the checks.
    steps: dict[str, Callable[[], Any]] = {"speed": examination.speed, **examination.checks()}
    for name, step in steps.items():
        try:
            row |= step() or {}
        except Exception as fault:
            traceback.print_exc()
            row["faults"][name] = (
                explain(fault) or traceback.format_exception_only(fault)[0].splitlines()[0]
            )
        else:
            row["passed"] += [name] * (name in _CHECKS)
    return row


def _cells(case: str, row: dict[str, Any]) -> list[str]:
    verdicts = dict.fromkeys(row["passed"], "ok") | dict.fromkeys(row["faults"], "FAILED")
    figures = ["", ""]
    if "rows_per_second" in row:
        figures = [f"{row['rows_per_second']:,.0f}", console.size(row["peak_memory_mb"] * 1e6)]
    return [case, *(verdicts.get(check, "") for check in _CHECKS), *figures]
