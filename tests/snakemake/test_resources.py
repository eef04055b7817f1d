"""What a job asks for, as the SLURM plugin would put it to sbatch."""

import re
from types import SimpleNamespace

import pytest

from trainmake.snakemake.resources import scheduled

utils = pytest.importorskip("snakemake_executor_plugin_slurm.utils")


class Asked(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize(
    ("asked", "flags"),
    [
        ({"cards": 1, "gpu": 1}, "--gpus=1"),
        ({"cards": 1, "gpu": 0}, ""),
        ({"cards": 1, "gpu": 1, "gres": "gpu:a100:1"}, "--gres=gpu:a100:1"),
        ({"cards": 1, "gpu": 1, "gres": "scratch:10"}, "--gres=scratch:10 --gpus=1"),
        ({"cards": 2, "gpu": 2, "gpu_model": "a100"}, "--gpus=a100:2"),
        ({"cards": 1, "gpu": 0, "gpu_model": "a100"}, "--gpus=a100:1"),
        ({"cards": 0, "gpu": 0, "gpu_model": "a100"}, ""),
        ({"cards": 0, "gpu": 0, "gres": "gpu:1"}, ""),
        ({"cards": 0, "gpu": 1, "gpu_model": "a100"}, "--gpus=a100:1"),
        ({"nodes": 2, "cards": 8, "gpu": 8}, "--gres=gpu:4"),
        ({"nodes": 2, "cards": 2, "gpu": 2, "gpu_model": "a100"}, "--gres=gpu:a100:1"),
        ({"nodes": 2, "cards": 2, "gpu": 2, "gres": "gpu:h100:1"}, "--gres=gpu:h100:1"),
        ({"nodes": 2, "cards": 0, "gpu": 0}, ""),
    ],
)
def test_cards_are_asked_for_once_and_only_by_jobs_that_can_use_them(asked, flags):
    job = SimpleNamespace(resources=Asked(scheduled(asked)))
    assert utils.set_gres_string(job).strip() == flags


def test_several_nodes_get_their_cards_beside_a_gres_that_is_no_gpu():
    from snakemake_executor_plugin_slurm.validation import validate_slurm_extra

    asked = {"nodes": 2, "cards": 8, "gpu": 8, "gres": "scratch:10", "slurm_extra": "'--nice=5'"}
    job = SimpleNamespace(resources=Asked(scheduled(asked)))
    validate_slurm_extra(job)
    assert utils.set_gres_string(job).strip() == "--gres=scratch:10"
    assert job.resources.slurm_extra == "--nice=5 --gpus-per-node=4"


@pytest.mark.slow
def test_a_profiles_gpu_model_reaches_only_the_jobs_with_cards(work):
    work.photos().splat(processes=2)
    words = ["--config", "device=cuda", "--default-resources", "gpu_model=a100"]
    planned = work.snakemake("results/splat.onnx", "-n", *words)
    asked = dict(re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", planned))
    assert {rule for rule in asked if "a100" in asked[rule]} == {"train", "finish_splat"}
    assert {"gpu=2", "nodes=1"} <= set(asked["train"].split(", "))
    assert "gpu=0" in asked["export"]


@pytest.mark.slow
def test_j1_gives_a_job_one_thread(work):
    work.photos().splat().snakemake("results/index/photos/items.jsonl")
    assert work.meta("index/photos")["run"]["threads"] == 1
