import json
import shutil
from pathlib import Path

import pytest

from support.work import FILES


@pytest.fixture
def bare(work):
    """Without Snakemake, ExecuTorch or a hub."""
    Path("hooks").mkdir()
    shutil.copy(FILES / "wrong_kernel.py", "hooks/sitecustomize.py")
    work.env |= {"PYTHONPATH": str(work.folder / "hooks"), "HF_HUB_OFFLINE": "1"}
    return work


def found():
    return json.loads(Path("results/doctor.json").read_text())


@pytest.mark.long
def test_every_case_passes_on_this_machine(work):
    work.env["HF_HUB_OFFLINE"] = "1"
    assert "All passed" in work.trainmake("doctor")
    cases = found()["cases"]
    for name in (
        "splat",
        "classifier",
        "detector",
        "segmenter",
        "student",
        "dloc",
        "dloc_student",
        "frames",
    ):
        assert cases[name]["passed"] == ["values", "resume", "export"]
        assert min(cases[name]["rows_per_second"], cases[name]["peak_memory_mb"]) > 0


@pytest.mark.long
def test_it_runs_with_few_libraries_and_a_wrong_kernel_fails_it(bare):
    bare.env["WRONG_KERNEL"] = "1"
    said = bare.trainmake("doctor", "frames", "--device", "cpu", ok=False)
    assert "frames, values: the " in said
    assert not found()["passed"]
    assert "resume" in found()["cases"]["frames"]["passed"]
    assert "Error" not in "".join(found()["cases"]["frames"]["faults"].values())


def test_an_unknown_case_or_device_is_named(work, command):
    assert "Did you mean 'splat'" in command("doctor", "splt", ok=False)
    assert "device" in command("doctor", "--device", "tpu", ok=False)
