"""The workflow away from its checkout: as a wheel, and as a module of another."""

import os
import site
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.work import PHOTOS, ROOT, Work
from trainmake.layout import WORKFLOW

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_an_installed_wheel_makes_a_folder_that_builds_the_decoder(tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(
            command, cwd=cwd, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": ""}
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    # The libraries are borrowed from this environment, but not its link to the checkout.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    assert run(python, "-c", "import trainmake; print(trainmake.__file__)").startswith(
        str(packages)
    )
    run(tmp_path / "venv/bin/trainmake", "init", "mine")
    (tmp_path / "mine/config.local.yaml").write_text(
        "datasets: {photos: {demo_items: 30}}\nmodels: {splat_decoder: {steps: 3}}"
    )
    run(python, "-m", "snakemake", "-j4", "results/splat_decoder.onnx", cwd=tmp_path / "mine")
    run(tmp_path / "venv/bin/trainmake", "report", cwd=tmp_path / "mine")
    assert (tmp_path / "mine/results/splat_decoder.onnx.meta.json").exists()


def test_another_workflow_uses_this_one_as_a_module(work):
    Path("config.yaml").write_text("the_other_workflows_key: 1")
    Path("Snakefile").write_text(
        f"module trainmake:\n    snakefile: {WORKFLOW!r}\n    config: {{'datasets': {PHOTOS!r}}}\n\nuse rule * from trainmake as tm_*\n\n"
        "rule count:\n    input: 'results/images/photos/crop8/rows.jsonl'\n    output: 'count'\n    shell: 'wc -l <{input} >{output}'\n"
    )
    assert "tm_images" in work.photos().snakemake("count")
    assert int(Path("count").read_text()) == 24


def test_the_workflow_passes_snakemakes_lint(tmp_path):
    assert "good condition" in Work(tmp_path).snakemake("--lint")


def test_only_jobs_that_use_a_gpu_ask_for_one(work):
    planned = work.snakemake("-n", "--config", "device=cuda", "features={pooled: {shards: 2}}")
    jobs = [
        job.split("rule ", 1)[1]
        for job in planned.split("\n[")
        if "rule " in job and "resources:" in job and "rule all:" not in job
    ]
    assert all("mem_mb=" in job and "runtime=" in job for job in jobs)
    asking = {job.partition(":")[0] for job in jobs if "gpu=1" in job}
    assert asking == {
        "feature_shard",
        "train",
        "teacher",
        "finish_splat",
        "finish_distill",
        "finish_dloc",
        "finish_frames",
    }


def test_the_conda_environment_has_the_pinned_versions():
    listed = yaml.safe_load((ROOT / "envs/trainmake.yaml").read_text())["dependencies"][-1]["pip"]
    pins = {
        line.partition(";")[0]
        for line in (ROOT / "constraints.txt").read_text().splitlines()
        if not line.startswith(("#", "snake", "hypothesis", "mypy", "ruff", "typing"))
    }
    assert {entry for entry in listed if "==" in entry} == pins
