import shutil
from pathlib import Path

import pytest

from support.work import PHOTOS, POOLED, STORE, Work, computed, trained
from trainmake.train import run

RENAMED = {
    "datasets": {"pictures": PHOTOS["photos"]},
    "features": {"vectors": POOLED | {"data": "pictures"}},
    "models": {"linear": {"recipe": "probe", "features": "vectors"}},
}


@pytest.mark.parametrize("unplugged", [False, True])
def test_what_is_only_renamed_is_kept(chain, command, capfd, unplugged):
    chain.configure(**RENAMED)
    Path("photos").rename("away" if unplugged else "photos")
    command("gc", "--yes")
    Path("away" if unplugged else "photos").rename("photos")
    chain.build("models/linear")
    said = capfd.readouterr().err
    assert computed(said) == 0
    assert "results/models/linear: already in the store" in said


def test_what_another_work_folder_needs_from_a_shared_store_is_kept(work, command, tmp_path, capfd):
    other = (
        Work(tmp_path / "other").photos(12).configure(datasets=PHOTOS, features={"pooled": POOLED})
    )
    other.own_file("backbone.py")
    (store := tmp_path / "store").mkdir()
    for each in (work.photos().splat(), other):
        each.results.mkdir()
        (each.results / ".store").symlink_to(store)
    other.snakemake("-n")
    other.build("images/photos/crop8", "features/pooled/val")
    work.build("images/photos/crop12")
    work.build("images/photos/crop16")
    shutil.rmtree(other.results / "features")
    shutil.rmtree(work.results / "images/photos/crop12")
    assert "Removed 1 entries" in command("gc", "--yes")
    other.build("images/photos/crop8", "features/pooled/val")
    assert computed(capfd.readouterr().err) == 0

    before = STORE.entries()
    (other.folder / "config.yaml").write_text("models: [")
    assert f"what {other.folder} needs cannot be told" in command("gc", "--yes", ok=False)
    other.folder.rename(tmp_path / "moved")
    assert "is not there now, so nothing was removed" in command("gc", "--yes", ok=False)
    assert STORE.entries() == before


def test_gc_frees_what_is_not_needed_and_a_run_only_by_name(work, command, capfd):
    old = (
        work.photos()
        .splat(image_size=8)
        .build("splat.onnx", "models/splat")["summary"]["phases"][0]["run"]
    )
    new = work.splat().build("splat.onnx", "models/splat")["summary"]["phases"][0]["run"]
    before = set(STORE.entries())
    assert "2 entries" in command("gc")
    assert set(STORE.entries()) == before
    with next(iter(before)).lock_shard(0, "an orphaned job"):
        assert "nothing was removed" in command("gc", "--yes", ok=False)
    assert "Removed 2 entries" in command("gc", "--yes")
    assert {each.id for each in run.runs(STORE)} == {old, new}
    assert "is needed" in command("gc", new, "--yes", ok=False)
    command("gc", old, "--yes")
    assert [each.id for each in run.runs(STORE)] == [new]
    command("verify", "results/splat.onnx")
    work.build("splat.onnx")
    assert not trained(capfd.readouterr().err)
