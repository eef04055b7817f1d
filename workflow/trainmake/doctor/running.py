"""Running the doctor's cases. Each runs in a process of its own, so that a crash spoils only its row."""

import subprocess
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from trainmake import console, layout
from trainmake.artifact import files
from trainmake.compute import hardware
from trainmake.doctor.cases import MODELS
from trainmake.doctor.examination import Examination
from trainmake.errors import explain

CHECKS = ("values", "resume", "export")


def usual_cases(found: hardware.Hardware) -> list[str]:
    on_cuda = found.device.type == "cuda"
    has_two = found.device == torch.device("cuda") and torch.cuda.device_count() > 1
    wanted = {"compiled": on_cuda, "processes": has_two or found.device.type == "cpu"}
    return [case for case in MODELS if wanted.get(case, True)]


def examine_in_subprocess(case: str, found: hardware.Hardware, log: Path) -> dict[str, Any]:
    console.say(f"trying {case}")
    words = ["doctor", case, "--apart", "--device", str(found.device), "--out", "found.json"]
    with tempfile.TemporaryDirectory(prefix="trainmake-doctor-") as folder, log.open("ab") as said:
        status = subprocess.run(
            layout.command(*words), cwd=folder, stdout=said, stderr=said
        ).returncode
        row = files.read_json(Path(folder, "found.json"))
    return row or {"passed": [], "faults": {"its process": f"it ended with status {status}"}}


def examine(case: str, found: hardware.Hardware) -> dict[str, Any]:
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
            row["passed"] += [name] * (name in CHECKS)
    return row
