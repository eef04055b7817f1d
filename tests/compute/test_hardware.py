import re

import psutil
import pytest
import torch

from support.work import STORE
from trainmake.compute import hardware, memory
from trainmake.errors import UserError


@pytest.fixture
def cards(monkeypatch):
    """Makes torch report some cards, on which a kernel gives `fault` or runs on the CPU."""

    def install(count=1, capability=(8, 0), fault=None):
        def ones(size, device):
            if fault:
                raise RuntimeError(fault)
            return torch.zeros(size)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(count))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Card")

    return install


def test_a_job_never_falls_back_to_the_cpu_in_silence(work, cards):
    cards(0)
    with pytest.raises(UserError, match="asked the scheduler for a GPU"):
        hardware.probe("auto", "auto", needs_gpu=True)
    with pytest.raises(UserError, match="cuda:1 is not available"):
        hardware.probe("cuda:1", "auto")
    (pin := STORE.pin("stage")).set({"device": "cuda", "precision": "fp32"})
    with pytest.raises(UserError, match="began on cuda"):
        hardware.resolve("auto", "auto", pin)
    assert hardware.resolve("cpu", "auto", pin).facts() == {"device": "cpu", "precision": "fp32"}


@pytest.mark.parametrize(("capability", "build"), [((7, 0), "CUDA 12.6"), ((12, 0), "newest CUDA")])
def test_a_card_that_torch_has_no_kernels_for_is_not_pinned(work, cards, capfd, capability, build):
    cards(1, capability, "CUDA error: no kernel image is available for execution on the device")
    assert hardware.resolve("auto", "fp32", pin := STORE.pin("stage")) == hardware.CPU
    assert pin.get() == {"precision": "fp32"}
    assert build in capfd.readouterr().err
    with pytest.raises(UserError, match=f"no kernels for the Card .* {build}"):
        hardware.probe("cuda", "auto")


@pytest.mark.parametrize(
    ("build", "advice"), [("13.0", "driver for CUDA 13.0"), (None, "CUDA build")]
)
def test_a_card_that_torch_cannot_see_is_named_and_the_work_moves_to_it_later(
    work, cards, capfd, monkeypatch, build, advice
):
    cards(0)
    monkeypatch.setattr("trainmake.compute.cards.visible", lambda: ["GPU-a"])
    monkeypatch.setattr(torch.version, "cuda", build)
    assert hardware.resolve("auto", "fp32", pin := STORE.pin("stage")) == hardware.CPU
    assert re.search(f"nvidia-smi lists a card.*{advice}", capfd.readouterr().err)
    with pytest.raises(UserError, match=advice):
        hardware.probe("cuda", "auto")
    cards(1)
    assert hardware.resolve("auto", "fp32", pin).device.type == pin.get()["device"] == "cuda"


def test_a_scheduled_job_takes_the_card_that_it_was_given(cards):
    cards(1)
    assert hardware.probe("cuda:1", "auto", needs_gpu=True).device == torch.device("cuda")


def test_each_process_takes_a_card_of_its_own(cards):
    cards(2)
    assert hardware.probe("auto", "auto", rank=1).device == torch.device("cuda:1")
    for device, rank in (("auto", 2), ("cuda:1", 1)):
        with pytest.raises(UserError, match="Lower `processes`"):
            hardware.probe(device, "auto", rank=rank)


def test_the_room_on_a_card_is_what_a_measured_step_leaves(monkeypatch):
    gigabytes = {"memory_reserved": 12, "max_memory_allocated": 11.2}
    for name, amount in gigabytes.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, amount=amount: amount * 1e9)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (27e9, 40e9))
    assert hardware.Hardware(torch.device("cuda")).spare_bytes() == 25e9


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/job/step", {"job/memory.max": 9000, "job/step/memory.max": "max"}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/",
            {
                "memory/slurm/job/memory.limit_in_bytes": 9000,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
            },
        ),
        # A container sees its own group as the root.
        ("4:memory:/docker/id", {"memory/memory.limit_in_bytes": 9000}),
    ],
)
def test_a_control_groups_limit_is_obeyed(tmp_path, groups, limits):
    assert memory.free(tmp_path) > 9000
    written = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (written | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    ours = psutil.Process().memory_info().rss
    assert memory.free(tmp_path) == pytest.approx(9000 - ours, abs=10**6)
