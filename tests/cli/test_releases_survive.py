"""No release is lost: whatever harms a tag or a remote, the advice that is printed leads back to it."""

import contextlib
import errno
import itertools
import json
import random
import re
import shutil
from pathlib import Path

import pytest
import yaml
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from support.work import CLASSIFIER, PHOTOS, SPLAT, STORE, Work, flip_byte
from trainmake.artifact import tags
from trainmake.artifact.remote import Remote
from trainmake.artifact.store import Results
from trainmake.cli.main import main
from trainmake.train.run import runs

TAG = Path("results/tags/v1")


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "remote"


@pytest.fixture
def pushed(splats, remote, command):
    Path("config.local.yaml").write_text(f"remote: {remote}")
    command("tag", "v1")
    command("push")
    return splats


def colleague(work, name="elsewhere"):
    ignored = shutil.ignore_patterns("results", ".snakemake")
    return Work(shutil.copytree(work.folder, work.folder.parent / name, ignore=ignored))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def harm(path, chance):
    how = chance.choice(["letter", "letter", "cut", "gone"])
    if how == "gone" or not (size := path.stat().st_size):
        path.unlink()
    elif how == "cut":
        path.write_bytes(path.read_bytes()[: size // 2])
    else:
        flip_byte(path, chance.randrange(size))
    return how


def test_after_any_one_harm_the_printed_advice_leads_back_to_the_right_bytes(pushed, remote, capfd):
    right, chance = contents(TAG), random.Random(0)

    def run(work, *words):
        with contextlib.chdir(work.folder):
            capfd.readouterr()
            status = main(list(words))
            said = "".join(capfd.readouterr())
            assert "Traceback" not in said
            return status, said

    for turn in range(30):
        other = colleague(pushed, f"other-{turn}")
        if is_local := turn % 3 == 0:
            assert run(other, "pull", "v1")[0] == 0
        top = other.folder / TAG if is_local else remote
        path = chance.choice(sorted(each for each in top.rglob("*") if each.is_file()))
        how = path, harm(path, chance)
        status, said = run(other, "pull", "v1")
        if status:
            assert not is_local, (how, said)
            advice = re.search(r"`trainmake (push v1.*?)` where it was made", said)
            assert advice, (how, said)
            assert run(pushed, *advice[1].split())[0] == 0, how
            assert run(other, "pull", "v1")[0] == 0, how
        assert contents(other.folder / TAG) == right, how
        assert run(other, "verify", f"{TAG}/splat.onnx")[0] == 0, how
        run(pushed, "push", "v1", "--with-work")


def test_a_truncated_record_blocks_only_what_needs_it_and_pull_restores_it(pushed, command):
    right = contents(TAG)
    (TAG / "tag.json").write_bytes(right["tag.json"][:100])
    command("tag", "v2")
    assert re.search(r"pull v1(.|\n)*\nv2", command("tag"))
    assert "`trainmake pull v1` restores it" in command("gc", "--yes", ok=False)
    assert "It has the tags v2" in command("push", ok=False)
    command("pull")
    assert contents(TAG) == right


def test_pull_replaces_no_other_release_whose_record_is_damaged(pushed, command):
    command("tag", "v1", "--remove")
    pushed.splat(lr=0.003).build("splat.onnx")
    command("tag", "v1")
    (TAG / "tag.json").write_text("{")
    assert "is not the remote's" in command("pull", "v1", ok=False)
    assert (TAG / "splat.onnx").read_bytes() == pushed.read("splat.onnx")


def test_a_tag_has_the_config_that_made_each_file_and_says_what_is_mixed_or_missing(
    splats, command
):
    def rate(name):
        return yaml.safe_load((TAG / name).read_text())["models"]["splat"]["lr"]

    formats = ["onnx", "encoder.onnx", "int8.onnx"]
    splats.splat(lr=0.003, export=formats).build("splat.encoder.onnx")
    splats.splat(export=formats).build("splat.onnx")
    said = command("tag", "v1")
    assert "splat.encoder.onnx has other weights than splat.onnx" in said
    assert "it lacks splat.int8.onnx" in said
    configs = tags.read_record(TAG).configs
    assert rate(configs["splat.encoder.onnx"]) == 0.003 != rate(configs["splat.onnx"])
    assert "mixes two versions" in command("tag")


def test_of_two_pushes_of_one_name_the_stalled_one_replaces_nothing(
    pushed, remote, command, monkeypatch
):
    first = (record := remote / "tags/v1.json").read_bytes()
    command("tag", "v1", "--remove")
    pushed.splat(lr=0.003).build("splat.onnx")
    command("tag", "v1")
    record.unlink()
    write = Remote.write

    def stalled(self, name, *words, **options):
        if name == "tags/v1":
            record.write_bytes(first)
        write(self, name, *words, **options)

    monkeypatch.setattr(Remote, "write", stalled)
    assert "is not the remote's" in command("push", "v1", ok=False)
    assert record.read_bytes() == first


def test_gc_keeps_what_a_renamed_tag_needs_and_the_run_that_it_started_from(splats, command):
    start = splats.meta("models/splat")["summary"]["phases"][0]["run"]
    splats.splat(init_from=start, image_size=16, steps=3).build("splat.onnx")
    command("tag", "v1")
    TAG.rename(moved := TAG.with_name("v1 (shipped)"))
    splats.photos(30).splat(steps=2).build("splat.onnx")
    assert "is needed" in command("gc", start, "--yes", ok=False)
    command("gc", "--yes")
    command("verify", moved / "splat.onnx")


def test_a_run_that_was_pushed_is_fetched_as_a_start(pushed):
    start = pushed.meta("models/splat")["summary"]["phases"][0]["run"]
    other = colleague(pushed).splat(init_from=start, steps=2)
    other.snakemake("results/models/splat/DONE")
    assert "score_cautions" not in other.meta("models/splat")["summary"]
    assert "Nothing to be done" in other.snakemake("results/models/splat/DONE")


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_changed_letter_in_a_files_name_wedges_nothing(pushed, remote, command, has_checksum):
    path = remote / f"entries/{pushed.meta('images/photos/crop16')['fingerprint']}.json"
    record = json.loads(path.read_text().replace('"arrays.json"', '"arrayz.json"'))
    path.write_text(
        json.dumps({k: v for k, v in record.items() if has_checksum or k != "checksum"})
    )
    (other := colleague(pushed)).build("splat.onnx")
    assert other.read("splat.onnx") == pushed.read("splat.onnx")
    command("push")
    assert "arrayz" not in path.read_text()


def test_two_pulled_tags_are_compared_on_the_photos_at_this_folders_path(work, remote, command):
    def configure(work, lr):
        datasets = {"photos": PHOTOS["photos"] | {"path": str(work.folder / "photos")}}
        models = {"c": CLASSIFIER | {"steps": 2, "lr": lr}}
        return work.configure(remote=str(remote), datasets=datasets, models=models)

    for name, lr in (("v1", 0.01), ("v2", 0.02)):
        configure(work.photos(), lr).build("c.onnx")
        command("tag", name)
    command("push")
    other = configure(colleague(work), 0.02)
    shutil.rmtree("photos")
    with contextlib.chdir(other.folder):
        command("pull")
        assert command("diff", "v1", "v2").count("(the commonest class)") == 2


def test_without_the_store_a_tag_is_made_and_nothing_becomes_stale(splats, remote, command):
    splats.configure(precision="auto", remote=str(remote), datasets=PHOTOS, models={"splat": SPLAT})
    splats.build("splat.onnx")
    shutil.rmtree(STORE.root)
    command("tag", "v1")
    assert (splats.stale(), runs(STORE)) == ([], [])
    command("push", "v1")
    command("verify", TAG / "splat.onnx")


def failing(monkeypatch, owner, method, fault, times):
    original, calls = getattr(owner, method), itertools.count()

    def call(*words, **options):
        if next(calls) < times:
            raise fault
        return original(*words, **options)

    monkeypatch.setattr(owner, method, call)
    monkeypatch.setattr("tenacity.nap.time.sleep", lambda seconds: None)


@pytest.mark.parametrize("method", ["info", "ls", "cat_file"])
def test_a_passing_error_is_retried_and_a_lasting_one_is_never_an_empty_remote(
    pushed, command, monkeypatch, method
):
    failing(monkeypatch, LocalFileSystem, method, ConnectionResetError("lost"), 2)
    command("pull")
    failing(monkeypatch, LocalFileSystem, method, OSError("Socket is closed"), 10**6)
    assert "cannot be used: Socket is closed" in command("pull", ok=False)


def test_a_full_remote_is_not_the_local_disk(splats, remote, command, monkeypatch):
    Path("config.local.yaml").write_text(f"remote: {remote}")
    failing(monkeypatch, AbstractFileSystem, "put_file", OSError(errno.ENOSPC, "No space"), 10**6)
    assert f"the remote {remote} is full" in command("push", ok=False)


def test_stray_files_among_the_remotes_tags_are_ignored(pushed, remote, command):
    for name in ("Thumbs.db", ".DS_Store", "desktop.ini"):
        (remote / "tags" / name).write_text("junk")
    command("pull")
    assert [tag.name for tag in tags.listed(Results())] == ["v1"]


def test_a_file_system_whose_listing_cache_is_a_plain_dict_works(pushed, command, monkeypatch):
    """Hugging Face's is one."""
    monkeypatch.setattr(
        LocalFileSystem, "dircache", property(lambda self: {}, lambda *_: None), False
    )
    command("pull")


def test_a_slip_in_a_tags_record_that_has_no_checksum_is_mended_too(pushed, remote, command):
    right, path = contents(TAG), remote / "tags/v1.json"
    record = json.loads(path.read_text().replace('"arrays.json"', '"arrayz.json"'))
    path.write_text(json.dumps({key: record[key] for key in record.keys() - {"checksum"}}))
    assert "`trainmake push v1`" in command("pull", "v1", ok=False)
    command("push", "v1")
    assert (contents(TAG), "arrayz" in path.read_text()) == (right, False)
