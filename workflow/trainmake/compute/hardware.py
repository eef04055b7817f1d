"""The device and precision of a job. Only jobs probe for them: a login node has no GPU."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from trainmake.artifact.store import Pin
from trainmake.errors import UserError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def facts(self) -> dict[str, Any]:
        name = (
            {"gpu": torch.cuda.get_device_name(self.device)} if self.device.type == "cuda" else {}
        )
        return {"device": str(self.device), **name, "precision": self.precision}


CPU = Hardware(torch.device("cpu"))


def _has(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def probe(device: str, precision: str, *, needs_gpu: bool = False) -> Hardware:
    if needs_gpu and not (device.startswith(("auto", "cuda")) and torch.cuda.is_available()):
        raise UserError(
            f"this job asked the scheduler for a GPU, and cannot use one (device: {device}, torch {torch.__version__}). "
            "Install a CUDA build of torch, or set `device: cpu` to ask for none."
        )
    if device == "auto":
        device = next(name for name in ("cuda", "mps", "cpu") if _has(torch.device(name)))
    if not _has(chosen := torch.device(device)):
        raise UserError(
            f"device: {device} is not available here (torch {torch.__version__}). Set `device: auto` or `cpu`."
        )
    if precision == "auto":
        precision = "bf16" if _has_bf16(chosen) else "fp32"
    return Hardware(chosen, precision)


def resolve(device: str, precision: str, pin: Pin, *, needs_gpu: bool = False) -> Hardware:
    """The first job of a stage resolves each `auto`. Later ones obey its choice, or stop."""
    with pin.lock():
        pinned = pin.get()
        if pinned and device == "auto":
            if not _has(torch.device(pinned["device"])):
                raise UserError(
                    f"this work began on {pinned['device']}, which this machine lacks. "
                    "Continue on one that has it, or set `device: cpu` to go on here."
                )
            device = "auto" if needs_gpu else pinned["device"]
        hardware = probe(device, pinned["precision"] if pinned else precision, needs_gpu=needs_gpu)
        if precision == "auto" and hardware.precision == "bf16" and not _has_bf16(hardware.device):
            raise UserError(
                "this work began in bf16, which this machine lacks. Continue on one that has it, "
                "set `precision: bf16` to emulate it slowly, or `precision: fp32` to start again."
            )
        pin.set({"device": hardware.device.type, "precision": hardware.precision})
    return hardware


def activate(hardware: Hardware, *, deterministic: bool) -> None:
    if hardware.device.type != "cuda":
        return
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    torch.cuda.set_device(hardware.device.index or 0)
    torch.backends.cudnn.allow_tf32 = False  # else fp32 convolutions keep only 10 bits
    torch.backends.cudnn.benchmark = not deterministic
