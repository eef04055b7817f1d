"""The SLURM profile on a real cluster, whose two nodes are both this machine."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import pytest
import yaml

from support.work import PHOTOS, ROOT, Work, unavailable, wait_until

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("slurm")]
WATCHED = {"recipe": "watched.py:Watched", "data": "photos", "image_size": 8, "steps": 300}


@pytest.fixture(scope="module")
def cluster():
    if not shutil.which("sbatch") or os.geteuid():
        unavailable("a local SLURM needs root, and Debian's slurm-wlm and munge")
    script = ROOT / "scripts/local-slurm"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            sizes = {"SLURM_TEST_NODES": "2", "SLURM_TEST_CPUS": "2"}
            subprocess.run([script, "start", folder], check=True, env=os.environ | sizes)
            yield Path(folder)
        finally:
            subprocess.run([script, "stop", folder], check=True)


def on_cluster(work, cluster, **resources):
    """Snakemake's words for the shipped profile, on one thread a job and polling every second."""
    path = work.folder / "profiles/slurm/config.yaml"
    changes = {
        "slurm-init-seconds-before-status-checks": 1,
        "seconds-between-status-checks": 1,
        "max-threads": 1,
        "latency-wait": 5,
        "set-resources": resources,
    }
    path.write_text(
        yaml.safe_dump(
            yaml.safe_load(path.read_text())
            | {key: value for key, value in changes.items() if value}
        )
    )
    work.env["SLURM_CONF"] = str(cluster / "slurm.conf")
    work.env["PATH"] = f"{cluster / 'bin'}:{os.environ['PATH']}"
    return "-j", "8", "--profile", "profiles/slurm"


def submit(work, cluster, *targets, ok=True, **resources):
    return work.snakemake(*targets, *on_cluster(work, cluster, **resources), ok=ok)


def test_the_shipped_chain_finishes_with_three_shards(work, cluster):
    smaller = "datasets: {objects: {demo_items: 132}}\nfeatures: {pooled: {shards: 3, resolution: 56}}\nmodels: {presence_student: {steps: 20}}"
    Path("config.local.yaml").write_text(smaller)
    output = submit(work, cluster, "results/presence_student.onnx")
    assert output.count("has been submitted with SLURM jobid") == 21
    assert all(
        "computed" in path.read_text()
        for path in work.results.glob("logs/features/pooled/train-*-of-3.log")
    )
    assert work.meta("models/presence")["summary"]["val_map"] > 0.6
    work.trainmake("verify", "results/presence_student.onnx")


def test_two_processes_come_back_with_more_memory_and_after_their_time_limit(
    work, cluster, tmp_path
):
    undisturbed, model = (
        Work(tmp_path / "undisturbed"),
        WATCHED | {"processes": 2, "chunk_steps": 290},
    )
    for each in (work, undisturbed):
        each.photos().configure(datasets=PHOTOS, models={"m": model}).own_file("watched.py")
        each.build("images/photos/crop8")
    undisturbed.snakemake("results/models/m/DONE")
    # The recipe dies as the kernel would kill it at 8000 MB, and then dawdles until the signal.
    # SLURM may send that 30 s early, and a busy machine needs the rest to start two processes.
    work.env |= {"NEEDS_MB": "9000", "STEP_SECONDS": "0.5"}
    output = submit(
        work.cold(),
        cluster,
        "results/models/m/chunks/300.json",
        train={"runtime": 2, "slurm_extra": "'--signal=USR1@45'"},
    )
    assert output.count("Trying to restart job") >= 2
    assert re.findall(r"step=300\n.*mem_mb=(\d+)", output) == ["16000"]
    assert any(
        "stopped by SIGUSR1" in path.read_text()
        for path in Path(".snakemake/slurm_logs").rglob("*.log")
    )
    taken = Counter(map(int, Path("steps.txt").read_text().split()))
    assert [taken[step] for step in range(1, 300)] == [2] * 299
    work.build("models/m")
    assert work.read("models/m/model.safetensors") == undisturbed.read("models/m/model.safetensors")


def test_a_job_that_is_preempted_and_cancelled_is_submitted_again(work, cluster):
    work.photos().configure(datasets=PHOTOS, models={"m": WATCHED}).own_file("watched.py")
    work.build("images/photos/crop8")
    work.env["STEP_SECONDS"] = "0.5"
    run = work.cold().start("results/models/m/chunks/300.json", *on_cluster(work, cluster))
    wait_until(Path("steps.txt").exists, run)
    work.run(["sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wait", "--wrap=true"])
    assert "PREEMPTED" in work.run(["squeue", "--states=all", "--format=%T"])
    assert run.wait(240) == 0
    assert Path("steps.txt").read_text().split() == list(map(str, range(300)))


def on_nodes(work, cluster, **settings):
    """Start training on two nodes, and return the run once it has taken some steps."""
    model = WATCHED | {"nodes": 2, "val_steps": 4, "save_seconds": 0.1} | settings
    work.photos(60).configure(datasets=PHOTOS, models={"m": model}).own_file("watched.py")
    work.build("images/photos/crop8")
    work.env |= {"STEP_SECONDS": "0.5", "GLOO_SOCKET_IFNAME": "lo"}
    run = work.cold().start("results/models/m/chunks/300.json", *on_cluster(work, cluster))
    wait_until(lambda: Path("steps.txt").exists() and "6" in Path("steps.txt").read_text(), run)
    return run


def test_two_nodes_learn_what_two_processes_do_although_one_is_lost(work, cluster, tmp_path):
    run = on_nodes(work, cluster)
    assert work.run(["squeue", "--noheader", "--format=%N"]).strip() == "node[1-2]"
    job = work.run(["squeue", "--noheader", "--format=%i"]).strip()
    second = [
        each
        for each in psutil.process_iter(["environ"])
        if {("SLURM_JOB_ID", job), ("SLURMD_NODENAME", "node2")}
        <= (each.info["environ"] or {}).items()
        and each.info["environ"].get("SLURM_SUBMIT_DIR") == str(work.folder)
    ]
    assert len(second) == 2  # its launcher, and the process that trains
    for each in second:
        each.kill()
    assert run.wait(240) == 0
    work.build("models/m")

    alone = Work(tmp_path / "alone").photos(60)
    alone.own_file("watched.py")
    alone.configure(datasets=PHOTOS, models={"m": WATCHED | {"processes": 2, "val_steps": 4}})
    alone.snakemake("results/models/m/DONE")
    for name in ("model.safetensors", "metrics.csv"):
        assert work.read(f"models/m/{name}") == alone.read(f"models/m/{name}")


def test_nodes_save_on_a_signal_and_the_run_continues_on_fewer(work, cluster):
    (profile := Path("profiles/slurm/config.yaml")).write_text(
        profile.read_text().replace("retries: 1000", "retries: 0")
    )
    run = on_nodes(work, cluster, save_seconds=600)
    work.run(["scancel", "--signal=USR1", work.run(["squeue", "-ho", "%i"]).strip()])
    assert run.wait(120) != 0
    shared = len(Path("steps.txt").read_text().split()) // 2
    del work.env["STEP_SECONDS"]
    work.configure(datasets=PHOTOS, models={"m": WATCHED | {"val_steps": 4}}).build("models/m")
    assert work.meta("models/m")["summary"]["phases"][0]["divisions"] == [
        {"from_step": 0, "processes": 2, "accumulate": 1},
        {"from_step": shared, "processes": 1, "accumulate": 1},
    ]


def test_a_failure_that_would_repeat_is_submitted_once(work, cluster):
    Path("photos").mkdir()
    output = submit(work.splat(), cluster, "results/splat.onnx", ok=False)
    assert output.count("has been submitted with SLURM jobid") == 1
    assert (
        "is not retried, since it would fail again: datasets.photos: there are no images" in output
    )
