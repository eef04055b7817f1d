"""A description of the machine and the versions that a benchmark ran on."""

import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from trainmake import __version__
from trainmake.compute import threads
from trainmake.compute.hardware import Hardware


def facts(hardware: Hardware) -> dict[str, Any]:
    path = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", path.read_text()) if path.exists() else None
    return {
        "cpu": named[1] if named else platform.processor(),
        "vectors": torch.backends.cpu.get_cpu_capability(),
        "threads": threads.available(),
        **hardware.facts(),
        "torch": torch.__version__,
        "trainmake": __version__,
    }


def described(machine: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in machine.items())
