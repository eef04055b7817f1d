"""A long list is stored as a base and a patch, and is the same file to everything that reads it."""

import contextlib
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import CLASSIFIER, PHOTOS, STORE, Work, flip_byte, photo
from trainmake.artifact import lists, records
from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.packs import Packs

FAMILY = "0" * 24
ITEMS = "index/photos/items.jsonl"


def text_of(numbers):
    return "".join(f'{{"id": {n}, "sha256": "{bytes_hash(b"%d" % n)}"}}\n' for n in sorted(numbers))


def kept(folder, numbers, more=""):
    """The sizes of the packs that hold the list, by their names."""
    packs, path = Packs(folder / "packs"), folder / "items.jsonl"
    path.write_text(text_of(numbers).replace("}", f"{more}}}", 1))
    names = lists.keep(path, packs, FAMILY)
    with lists.opened(packs, names) as text:
        assert text.read() == path.read_bytes()
    assert not packs.damaged(names)
    return {name: (packs.root / name).stat().st_size for name in names}


@given(st.lists(st.sets(st.integers(0, 400), max_size=200), min_size=1, max_size=5))
def test_a_list_comes_back_however_it_changes(tmp_path_factory, changes):
    folder, numbers = tmp_path_factory.mktemp("lists"), set(range(100, 300))
    for change in changes:
        assert 1 <= len(kept(folder, numbers := numbers ^ change | {401})) <= 2


def test_scattered_changes_cost_only_their_lines_and_a_new_list_is_a_new_base(tmp_path):
    ((base, whole),) = kept(tmp_path, range(0, 100_000, 2)).items()
    changed = kept(tmp_path, [*range(0, 100_000, 2), *range(1, 100_000, 1000)])
    assert sum(changed.values()) - changed[base] < whole / 100
    (other,) = kept(tmp_path, range(1, 100_000, 2))
    assert other != base


def test_no_pack_of_a_list_holds_an_item_or_a_label_that_was_removed(tmp_path):
    (first,) = kept(tmp_path, range(1000), ', "label": "a", "split": "val"')
    assert first in kept(tmp_path, range(1000), ', "label": "a", "split": "train", "scene": "1f"')
    (relabelled,) = kept(tmp_path, range(1000), ', "label": "b", "split": "val"')
    (shorter,) = kept(tmp_path, range(1, 1000))
    assert len({first, relabelled, shorter}) == 3


@pytest.fixture
def grown(work, monkeypatch, command, tmp_path):
    """A tagged classifier whose lists all count as long, and then one more photo."""
    monkeypatch.setattr(lists, "LONG_BYTES", 1000)
    models = {"m": CLASSIFIER | {"steps": 2}}
    work.photos(60).configure(datasets=PHOTOS, models=models, remote=str(tmp_path / "remote"))
    work.build("m.onnx")
    command("tag", "v1")
    photo(Path("photos/day/new.jpg"), 99)
    work.build("m.onnx")
    return work


def packs_of_items(work):
    meta = STORE.entry(work.meta("index/photos")["fingerprint"]).meta()
    return [STORE.packs.root / name for name in meta.lists["items.jsonl"]]


def test_the_store_has_no_whole_list_and_results_has_the_plain_file(grown, command):
    assert [path.suffix for path in packs_of_items(grown)] == [".base", ".patch"]
    assert not [*STORE.root.glob("*/items.jsonl"), *STORE.root.glob("*/rows.jsonl")]
    assert len(grown.lines(ITEMS)) == 61
    assert "lists" not in grown.meta("index/photos")

    published = grown.read(ITEMS)
    (grown.results / ITEMS).write_text("")
    shutil.rmtree(grown.results / "images")
    command("check")
    grown.build("m.onnx")
    assert grown.read(ITEMS) == published


def test_a_tags_lists_survive_gc_and_reach_a_colleague(grown, command, tmp_path):
    command("gc", "--yes")
    command("verify", "results/tags/v1/m.onnx")
    assert "1 added" in command("diff", "v1")
    command("push")
    ignored = shutil.ignore_patterns("results", "remote")
    other = Work(shutil.copytree(".", tmp_path / "colleague", ignore=ignored))
    with contextlib.chdir(other.folder):
        command("pull", "v1")
        other.build("m.onnx")
        assert "1 added" in command("diff", "v1")
        command("verify", "results/m.onnx")
    assert other.read("images/photos/squash16/rows.jsonl") == grown.read(
        "images/photos/squash16/rows.jsonl"
    )


@pytest.mark.parametrize("which", [0, 1], ids=["base", "patch"])
def test_decay_that_no_stat_shows_is_never_published(grown, command, monkeypatch, which):
    published, pack = grown.read(ITEMS), packs_of_items(grown)[which]
    monkeypatch.setattr(Packs, "_seen", lambda packs, name: (packs.root / name).exists() or None)
    grown.build("m.onnx")
    flip_byte(pack)
    (grown.results / ITEMS).unlink()
    grown.build("m.onnx")
    assert grown.read(ITEMS) == published
    command("verify", "results/m.onnx")
    flip_byte(pack := packs_of_items(grown)[0])
    assert pack.name in command("verify", "results/m.onnx", ok=False)


def without_its_patch(record):
    record["lists"]["rows.jsonl"].pop()


def also_outside(record):
    for listed in (record["files"], record["lists"]):
        listed["../../outside.jsonl"] = listed["rows.jsonl"]


def unlisted(record):
    record["lists"]["other.jsonl"] = record["lists"]["rows.jsonl"]


def test_a_record_on_the_remote_with_wrong_lists_is_not_taken(grown, command, tmp_path):
    command("push")
    cache = "images/photos/squash16"
    rows = f"{cache}/rows.jsonl"
    (path,) = (tmp_path / "remote").rglob(f"{grown.meta(cache)['fingerprint']}.json")
    sound, published = path.read_bytes(), grown.read(rows)
    for spoil in (without_its_patch, also_outside, unlisted):
        spoil(record := records.opened(sound))
        path.write_bytes(records.sealed(record))
        shutil.rmtree(grown.results)
        grown.build(cache)
        assert grown.read(rows) == published
        assert not list(grown.results.rglob("o*.jsonl"))
