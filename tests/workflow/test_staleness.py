"""What is published decides what runs, and no file's time or record of Snakemake's can hide it."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.work import PHOTOS, SPLAT, Work, errors, trained
from trainmake.artifact.digest import file_hash

pytestmark = pytest.mark.slow
TARGET = "results/splat.onnx"
NOTHING = "Nothing to be done"


def rules_run(output):
    return re.findall(r"^(?:local)?rule (\w+):", output, re.M)


def test_results_copied_from_a_folder_with_other_settings_are_replaced(splats, tmp_path):
    right, other = splats.read("splat.onnx"), splats.copy(tmp_path / "other").splat(lr=0.003)
    other.build("splat.onnx")
    splats.snakemake(TARGET, "--forceall")
    shutil.copytree(other.results, "results", copy_function=shutil.copy, dirs_exist_ok=True)
    assert splats.read("splat.onnx") != right
    assert not trained(splats.snakemake(TARGET))
    assert splats.read("splat.onnx") == right


def test_touch_hides_no_change_and_a_change_is_undone_without_snakemakes_records(splats):
    first = splats.read("splat.onnx")
    splats.splat(lr=0.003).snakemake(TARGET, "--touch")
    assert splats.read("splat.onnx") == first
    assert rules_run(splats.snakemake(TARGET)) == ["train", "finish_splat", "export"]
    assert splats.meta("models/splat")["settings"]["phases"][0]["lr"] == 0.003
    second = splats.read("splat.onnx")
    splats.splat().snakemake(TARGET, "--rerun-triggers", "mtime")
    assert splats.read("splat.onnx") == first != second
    shutil.rmtree(".snakemake/metadata")
    splats.splat(lr=0.003).snakemake(TARGET)
    assert splats.read("splat.onnx") == second


def test_overwritten_results_are_named_and_published_again(splats):
    splats.snakemake()
    right = {name: splats.read(name) for name in ("splat.onnx", "report.html")}
    for name in right:
        (splats.results / name).write_text("junk\n")
    assert "stale: splat.onnx was changed or removed" in splats.trainmake("status")
    assert rules_run(splats.snakemake()) == ["export", "report", "all"]
    assert {name: splats.read(name) for name in right} == right
    assert NOTHING in splats.snakemake()


def test_a_stale_export_is_made_behind_a_job_that_runs_for_another_reason(splats):
    right = splats.read("splat.onnx")
    Path(TARGET).write_text("junk")
    splats.snakemake(TARGET, "--forcerun", "index")
    assert splats.read("splat.onnx") == right


def test_without_the_store_what_is_published_stays_done(splats):
    Path("config.local.yaml").write_text("precision: auto")
    splats.build("splat.onnx")
    shutil.rmtree("results/.store")
    status = splats.trainmake("status")
    assert status.splitlines()[1].split()[:3] == ["splat", "done", "12/12"]
    assert "not up to date" not in status
    assert NOTHING in splats.snakemake(TARGET)


def test_an_unzipped_folder_runs_the_installed_package(splats, tmp_path):
    # Zip stores what a link leads to, so a work folder must have no link to the package.
    splats.snakemake(TARGET, "--force")
    assert [path for path in splats.folder.rglob("*") if path.is_symlink()] == []
    shutil.unpack_archive(shutil.make_archive(f"{tmp_path}/all", "zip"), tmp_path / "unzipped")
    output = Work(tmp_path / "unzipped").snakemake(TARGET)
    assert "export" in rules_run(output)
    assert not trained(output)


def test_a_model_that_starts_from_another_waits_for_it_and_follows_it(splats):
    def configure(**settings):
        second = SPLAT | {"steps": 1, "init_from": "results/models/splat/last.safetensors"}
        return splats.configure(
            datasets=PHOTOS, models={"splat": SPLAT | settings, "second": second}
        )

    configure().build("models/second")
    configure(lr=0.003).snakemake("results/models/second/chunks/1.json")
    run = json.loads(splats.read("models/second/chunks/1.json"))["fingerprint"]
    source = splats.meta(f".store/{run}")["inputs"]["init_from"]["path"]
    read = json.loads(Path(source).read_bytes())["inputs"]["data"]["files"]
    assert read == {"": file_hash(Path("results/models/splat/last.safetensors"))}
    assert splats.meta("models/splat")["settings"]["phases"][0]["lr"] == 0.003
    assert NOTHING in splats.snakemake("results/models/second/chunks/1.json")


def test_a_model_that_starts_from_its_own_output_is_refused_and_the_file_stays(splats):
    own = "results/models/splat/last.safetensors"
    (message,) = errors(splats.splat(init_from=own).snakemake(TARGET, ok=False))
    assert message.startswith(f"config: models.splat.init_from: {own} is made by this model")
    assert "`phases`" in message
    assert "run id" in message
    assert Path(own).exists()
