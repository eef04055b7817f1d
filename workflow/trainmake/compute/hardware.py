"""The device and precision of a job. Only jobs probe for them: a login node has no GPU."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from trainmake import console
from trainmake.artifact.store import Pin
from trainmake.compute import cards
from trainmake.errors import UserError

_HEADROOM = 1.25
"""A margin on peak GPU memory, for the gaps between the allocator's blocks and for validation."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    @property
    def layout(self) -> torch.memory_format:
        return image_layout(self.device)

    def facts(self) -> dict[str, Any]:
        name = (
            {"gpu": torch.cuda.get_device_name(self.device)} if self.device.type == "cuda" else {}
        )
        return {"device": str(self.device), **name, "precision": self.precision}

    def spare_bytes(self) -> int:
        """Return the GPU memory that is left beyond this process's peak use, or 0 on other devices."""
        if self.device.type != "cuda":
            return 0
        ours = torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved(self.device)
        return ours - round(_HEADROOM * torch.cuda.max_memory_allocated(self.device))


CPU = Hardware(torch.device("cpu"))


def image_layout(device: torch.device) -> torch.memory_format:
    """Return channels-last, which is faster, except on MPS: its BatchNorm backward fails before torch 2.14."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def has(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _lacks_kernels(device: torch.device) -> str | None:
    """Return a message if this torch build has no kernels for the card. Only running a kernel tells."""
    if device.type != "cuda":
        return None
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as fault:
        if "no kernel image" not in str(fault):
            raise
        capability = torch.cuda.get_device_capability(device)
        build = "CUDA 12.6 or earlier" if capability < (7, 5) else "the newest CUDA"
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} (compute capability "
            f"{capability[0]}.{capability[1]}). Install a build of torch for {build}"
        )
    return None


def _unusable_card() -> str | None:
    """Return why torch cannot use this machine's card and what to install, or None if nothing is wrong."""
    card = torch.device("cuda")
    if has(card):
        return _lacks_kernels(card)
    if not cards.visible():
        return None
    lack = f"nvidia-smi lists a card, which torch {torch.__version__} cannot use"
    if torch.version.cuda is None:
        return f"{lack}. Install a CUDA build of torch"
    return (
        f"{lack}. Install a driver for CUDA {torch.version.cuda}, or a build of torch for the CUDA "
        "version that nvidia-smi shows"
    )


def _best() -> str:
    fault = _unusable_card()
    if fault:
        console.warn(
            f"{fault}. Until then the CPU is used, and afterwards the work moves to the card."
        )
        return "cpu"
    return next(name for name in ("cuda", "mps", "cpu") if has(torch.device(name)))


def probe(device: str, precision: str, *, needs_gpu: bool = False, rank: int = 0) -> Hardware:
    """Choose a device and precision. `needs_gpu` means a scheduler gave the job a card for each `rank`."""
    if needs_gpu:
        if not (device.startswith(("auto", "cuda")) and torch.cuda.is_available()):
            raise UserError(
                f"this job asked the scheduler for a GPU, and cannot use one (device: {device}, torch {torch.__version__}). "
                "Install a CUDA build of torch, or set `device: cpu` to ask for none."
            )
        device = "cuda"  # the job sees only its own cards, whatever their numbers on the node
    chosen = torch.device(_best() if device == "auto" else device)
    if not has(chosen):
        why = (chosen.type == "cuda" and _unusable_card()) or f"This is torch {torch.__version__}"
        raise UserError(
            f"device: {device} is not available here. {why}. Or set `device: auto` or `cpu`."
        )
    if rank and chosen.type != "cpu":
        if chosen != torch.device("cuda") or not has(torch.device("cuda", rank)):
            raise UserError(
                f"each of a model's `processes` needs a CUDA card of its own, and {chosen} has none for process {rank + 1}. "
                "Lower `processes`, or set `device: cuda` on a machine with enough cards."
            )
        chosen = torch.device("cuda", rank)
    fault = _lacks_kernels(chosen)
    if fault:
        raise UserError(f"{fault}, or set `device: cpu`.")
    if precision == "auto":
        precision = "bf16" if _has_bf16(chosen) else "fp32"
    return Hardware(chosen, precision)


def resolve(
    device: str, precision: str, pin: Pin, *, needs_gpu: bool = False, rank: int = 0
) -> Hardware:
    """Resolve `auto` in a stage's first job, and save the choice in `pin`. Later jobs follow it or fail.

    A CPU chosen only because the card is unusable is not saved, so the work can move to the card.
    """
    with pin.lock():
        pinned = pin.get()
        if pinned and "device" in pinned and device == "auto":
            if not has(torch.device(pinned["device"])):
                raise UserError(
                    f"this work began on {pinned['device']}, which this machine lacks. "
                    "Continue on one that has it, or set `device: cpu` to go on here."
                )
            device = "auto" if needs_gpu else pinned["device"]
        hardware = probe(
            device, pinned["precision"] if pinned else precision, needs_gpu=needs_gpu, rank=rank
        )
        if precision == "auto" and hardware.precision == "bf16" and not _has_bf16(hardware.device):
            raise UserError(
                "this work began in bf16, which this machine lacks. Continue on one that has it, "
                "set `precision: bf16` to emulate it slowly, or `precision: fp32` to start again."
            )
        stopgap = device == "auto" and hardware.device.type == "cpu" and _unusable_card()
        pin.set(
            {"precision": hardware.precision}
            | ({} if stopgap else {"device": hardware.device.type})
        )
    return hardware


def activate(hardware: Hardware, *, deterministic: bool) -> None:
    if hardware.device.type != "cuda":
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    torch.cuda.set_device(hardware.device.index or 0)
    torch.backends.cudnn.allow_tf32 = False  # else fp32 convolutions keep only 10 bits
    torch.backends.cudnn.benchmark = not deterministic


@contextlib.contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep each of torch's operators on the thread that calls it, for threads that start inside the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
