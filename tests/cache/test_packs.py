"""A cache is a list of packs, which it shares with the caches before it."""

import itertools
import os
import random
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from support.archive import checked_out
from support.work import CHAIN, PHOTOS, POOLED, STORE, Work, computed, flip_byte, photo, trained
from trainmake.cache.reading import open_table
from trainmake.cli.main import main
from trainmake.pipeline.worker import Worker
from trainmake.tables.index import SPLITS

ARRAYS = (
    "images/photos/squash16/images",
    "features/pooled/train/pooled",
    "teachers/probe/val/outputs",
    "teachers/probe/train/view_outputs",
)
CONFIG = CHAIN | {
    "teachers": {"probe": {"views": 2}},
    "models": CHAIN["models"] | {"probe": CHAIN["models"]["probe"] | {"export": []}},
}
TARGETS = ("student.onnx", *(f"teachers/probe/{split}/outputs.npy" for split in SPLITS))
CACHES = ("images/photos/squash16", "features/pooled/train")


@pytest.fixture
def packed(work, built, tmp_path):
    """Features, a probe, its outputs and its student's ONNX, with a folder as the remote."""

    def prepare(first):
        first.photos(40).configure(**CONFIG).own_file("backbone.py")
        first.build(*TARGETS)

    built("packed", prepare).copy(work.folder).build(*TARGETS)
    Path("config.local.yaml").write_text(f"remote: {tmp_path / 'remote'}")
    return work


def rows_computed(work, capfd, *targets):
    capfd.readouterr()
    work.build(*targets)
    return computed(capfd.readouterr().err)


def packs_of(work, cache):
    """The smallest first."""
    sizes = STORE.entry(work.meta(cache)["fingerprint"]).packs()
    return [STORE.packs.root / n for n in sorted(sizes, key=sizes.get) if n.endswith(".pack")]


def pack_of(work, cache):
    return packs_of(work, cache)[0]


def colleague(work, name="colleague"):
    left_out = shutil.ignore_patterns("results", ".snakemake")
    return Work(shutil.copytree(work.folder, work.folder.with_name(name), ignore=left_out))


@pytest.mark.slow
def test_each_array_is_a_target_that_holds_its_caches_rows(packed):
    assert {path.name for path in packed.results.rglob("*.npy")} == {"outputs.npy"}
    targets = [f"results/{name}.npy" for name in ARRAYS]
    packed.snakemake(*targets)
    packed.trainmake("verify", targets[0])
    graph = packed.graph()
    for path in map(Path, targets):
        cache = Worker.of(graph.plan, 1).result(graph.find(f"{path.parent}/meta.json"))
        rows = open_table(cache).column(path.stem)
        assert len(rows) > 0
        assert np.array_equal(np.load(path), list(rows))


@pytest.mark.slow
def test_no_derived_file_outlives_its_rows(packed):
    derived = ["images/photos/squash16/images.npy", "teachers/probe/train/outputs.pt"]
    packed.build(*derived)
    for number in range(5):
        photo(Path(f"photos/day/new{number}.jpg"), 100 + number)
    packed.snakemake("results/student.onnx", "results/teachers/probe/train/outputs.npy")
    assert [path for name in derived for path in packed.results.glob(f"{name}*")] == []
    rows = packed.lines("teachers/probe/train/rows.jsonl")
    assert len(np.load("results/teachers/probe/train/outputs.npy")) == len(rows)


def test_a_new_photo_adds_one_row_to_the_store_and_to_the_remote(packed, command, capfd, tmp_path):
    def sizes():
        objects = {path.name for path in (tmp_path / "remote/objects").iterdir()}
        packs = list(STORE.packs.root.glob("*/*.pack"))
        assert {path.stem for path in packs} <= objects
        return sum(path.stat().st_size for path in packs)

    command("push")
    before = sizes()
    photo(Path("photos/day/0000a.jpg"), 100)
    assert rows_computed(packed, capfd, *CACHES, "features/pooled/val") == 2
    command("push")
    assert 16 * 16 * 3 < sizes() - before < 2 * 16 * 16 * 3


def test_a_colleague_fetches_packs_and_computes_only_the_rows_of_a_damaged_one(
    packed, command, capfd, tmp_path
):
    photo(Path("photos/day/0000a.jpg"), 100)
    packed.build(*CACHES)
    command("push")
    assert rows_computed(colleague(packed), capfd, *CACHES) == 0
    flip_byte(tmp_path / "remote/objects" / pack_of(packed, CACHES[0]).stem)
    assert rows_computed(other := colleague(packed, "third"), capfd, CACHES[0]) == 1
    assert other.meta(CACHES[0])["files"] == packed.meta(CACHES[0])["files"]


def test_a_damaged_pack_is_noticed_and_mending_it_keeps_the_model_and_its_tag(
    packed, command, capfd
):
    command("tag", "first")
    flip_byte(pack := pack_of(packed, CACHES[0]), 5)
    assert pack.name in command("verify", "results/tags/first/student.onnx", ok=False)
    assert CACHES[0] in packed.stale()
    assert rows_computed(packed, capfd, CACHES[0]) == 40
    assert packed.stale() == []
    command("verify", "results/tags/first/student.onnx")


def test_gc_frees_dead_rows_and_keeps_those_of_a_tag_and_of_an_unlisted_cache(packed, command):
    packed.build("images/photos/crop8")
    command("tag", "first")
    old, unlisted = pack_of(packed, CACHES[0]), pack_of(packed, "images/photos/crop8")
    for path in sorted(Path("photos").glob("*/*"), key=lambda path: path.name)[14:]:
        path.unlink()
    packed.build(*TARGETS)
    assert pack_of(packed, CACHES[0]) != old
    command("gc", "--yes")
    command("verify", "results/tags/first/student.onnx", "--no-data")
    command("tag", "first", "--remove")
    assert re.search(r"\d+ packs", command("gc"))
    command("gc", "--yes")
    assert (old.exists(), unlisted.exists(), packed.stale()) == (False, True, [])


@pytest.mark.slow
def test_without_the_store_results_stay_current_and_rows_are_made_again_when_needed(packed):
    shutil.rmtree(STORE.root)
    assert packed.stale() == []
    output = packed.snakemake("results/student.onnx", "results/teachers/probe/val/outputs.pt")
    rows = sum(
        packed.meta(f"{each}/val")["summary"]["n_rows"]
        for each in ("teachers/probe", "features/pooled")
    )
    assert (computed(output) >= rows, trained(output), packed.stale()) == (True, False, [])


def test_an_array_goes_when_its_cache_changes(packed):
    packed.build(array := f"{ARRAYS[0]}.npy", CACHES[0])
    assert (packed.results / array).exists()
    photo(Path("photos/day/0000a.jpg"), 100)
    packed.build(CACHES[0])
    assert not list(packed.results.glob(f"{array}*"))


@pytest.mark.slow
def test_shards_of_an_image_cache_give_the_same_cache(work):
    def configure(shards):
        datasets = {"photos": {"kind": "images", "demo_items": 600, "shards": shards}}
        return work.configure(datasets=datasets)

    output = configure(2).snakemake("results/images/photos/crop8/meta.json")
    assert sorted(map(int, re.findall(r"computed (\d+) rows", output))) == [0, 256, 344]
    sharded = work.meta("images/photos/crop8")
    shutil.rmtree(STORE.root)
    whole = configure(1).build("images/photos/crop8")
    assert (whole["fingerprint"], whole["files"]) == (sharded["fingerprint"], sharded["files"])


def killed(moment, action):
    """Run `action` in a fork that dies by SIGKILL just before that rename or removal. Return whether it died."""
    if not (child := os.fork()):
        changes = itertools.count()

        def hook(event, arguments):
            if event in ("os.rename", "os.remove") and next(changes) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(hook)
            os._exit(action())
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def test_random_kills_during_packing_repacking_gc_push_and_pull_lose_nothing(
    work, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr("trainmake.cache.spec._BLOCK_BYTES", 5 * 8 * 8 * 3)
    chance, kills, model = (
        random.Random(0),
        0,
        {"recipe": "splat", "data": "photos", "image_size": 8},
    )
    work.configure(datasets=PHOTOS, models={"m": model}, remote=str(tmp_path / "remote"))

    def cached(folder):
        folder.build("images/photos/crop8/images.npy")
        return np.load(folder.results / "images/photos/crop8/images.npy")

    def until_done(action):
        nonlocal kills
        most = 8
        while killed(chance.randrange(most := most + 4), action):
            kills += 1
            if chance.random() < 0.3:
                killed(chance.randrange(8), lambda: main(["gc", "--yes"]))

    for turn, (added, removed) in enumerate([(100, 0), (10, 0), (3, 80), (20, 5)]):
        for path in chance.sample(sorted(Path("photos").glob("*")), removed):
            path.unlink()
        for number in range(added):
            photo(Path(f"photos/{chance.random()}.jpg"), 1000 * turn + number)
        capfd.readouterr()
        until_done(lambda: not work.build("images/photos/crop8"))
        assert computed(capfd.readouterr().err) <= added
        for words in (["gc", "--yes"], ["push"]):
            until_done(lambda words=words: main(words))
        other = colleague(work, f"colleague-{turn}")
        with monkeypatch.context() as there:
            there.chdir(other.folder)
            until_done(lambda: main(["pull"]))
        capfd.readouterr()
        ours, theirs = cached(work), cached(other)
        assert computed(capfd.readouterr().err) == 0
        shutil.rmtree(other.results)
        (other.folder / "config.local.yaml").write_text("remote: null")
        assert ours.tobytes() == theirs.tobytes() == cached(other).tobytes()
    assert kills > 30


@pytest.mark.long
def test_the_second_release_refuses_packs_by_name(packed, tmp_path):
    packed.trainmake("tag", "first")
    packed.configure(datasets=PHOTOS, features={"pooled": POOLED})
    packed.cold().env["PYTHONPATH"] = str(checked_out("8acc04c", tmp_path / "second") / "workflow")
    for words in (["status"], ["gc", "--yes"], ["verify", "results/tags/first/student.onnx"]):
        assert re.search(r"has format 3, .* Upgrade trainmake", packed.trainmake(*words, ok=False))
