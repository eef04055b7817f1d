import contextlib
import dataclasses
import shutil
from collections import namedtuple
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import STORE, flip_byte
from trainmake.artifact import files
from trainmake.artifact.meta import Meta, run_facts
from trainmake.cache.builder import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError
from trainmake.tables.rows import Outcome

ENTRY = STORE.entry("test")


class Killed(Exception):
    pass


def cache(count, batch=1, skipped=(), asked=None, dies_after=None):
    """A row holds its own position and its batch's first, so any regrouping shows."""

    def compute(batches):
        places = [(rows.start, position) for rows in batches for position in rows]
        for number, (first, position) in enumerate(places):
            if number == dies_after:
                raise Killed
            if asked is not None:
                asked.append(position)
            yield (
                Outcome(reason="bad")
                if position in skipped
                else Outcome({"a": np.array([position, first]), "b": np.array([position])})
            )

    records = [{"id": position, "split": "train"} for position in range(count)]
    return RowCache(
        ENTRY,
        RowSpec(
            title="test",
            records=records,
            arrays={"a": ((2,), "int32"), "b": ((1,), "float16")},
            compute=compute,
            batch=batch,
            block_items=6,
        ),
    )


def assert_whole(count, batch=1, skipped=()):
    kept = [position for position in range(count) if position not in skipped]
    assert np.load(ENTRY.folder / "a.npy", mmap_mode="r").tolist() == [
        [position, position - position % batch] for position in kept
    ]
    assert np.load(ENTRY.folder / "b.npy")[:, 0].tolist() == kept
    assert [row["id"] for row in files.read_lines(ENTRY.folder / "rows.jsonl")] == kept


@given(
    st.integers(0, 40),
    st.integers(1, 8),
    st.sets(st.integers(1, 39), max_size=9),
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3), st.integers(0, 20)), max_size=4),
)
def test_any_history_of_shards_and_kills_gives_the_same_rows(work, count, batch, skipped, history):
    shutil.rmtree(ENTRY.folder, ignore_errors=True)
    for shards, shard, dies_after in history:
        with contextlib.suppress(Killed):
            cache(count, batch, skipped, dies_after=dies_after).fill(shard % shards, shards)
    assert cache(count, batch, skipped).build()["n_skipped"] == len(skipped & set(range(count)))
    assert_whole(count, batch, skipped)


@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=40), min_size=2, max_size=3),
    st.sets(st.integers(1, 30), max_size=5),
    st.booleans(),
)
def test_borrowed_rows_are_those_of_a_fresh_cache(work, versions, bad, sharded):
    shutil.rmtree(STORE.root, ignore_errors=True)
    seen = set()
    for number, pictures in enumerate([0, *sorted(each)] for each in versions):
        asked = []

        def compute(batches, pictures=pictures, asked=asked):
            for picture in (pictures[batch.start] for batch in batches):
                asked.append(picture)
                row = Outcome({"a": np.array([picture, -picture])}, notes=("odd",) * (picture % 2))
                yield Outcome(reason="bad") if picture in bad else row

        spec = RowSpec(
            title="test",
            records=[{"id": place, "split": "train"} for place in range(len(pictures))],
            arrays={"a": ((2,), "int32")},
            compute=compute,
            block_items=4,
            family="family",
            content=lambda place, pictures=pictures: str(pictures[place]),
        )
        wanted = Meta.begin("test", number, {}, {})
        rows = RowCache(entry := STORE.entry(wanted.fingerprint), spec)
        if sharded:
            rows.fill(0, 2)
        counts = rows.build()
        entry.finish(wanted, counts, run_facts(datetime.now(UTC), family="family"))
        kept = [picture for picture in pictures if picture not in bad]
        assert np.load(entry.folder / "a.npy").tolist() == [[each, -each] for each in kept]
        assert counts.get("n_odd", 0) == sum(picture % 2 for picture in kept)
        assert sorted(asked) == [picture for picture in pictures if picture not in seen]
        seen |= set(pictures)


def test_a_damaged_older_cache_is_passed_over_and_left_as_it_is(work):
    def build(version, asked):
        wanted = Meta.begin("test", version, {}, {})
        spec = dataclasses.replace(cache(8, asked=asked).spec, family="family")
        counts = RowCache(entry := STORE.entry(wanted.fingerprint), spec).build()
        entry.finish(wanted, counts, run_facts(datetime.now(UTC), family="family"))
        return entry

    older = build(1, [])
    flip_byte(older.folder / "a.npy", 130)
    before = sorted(older.folder.iterdir())
    build(2, asked := [])
    assert (asked, sorted(older.folder.iterdir())) == (list(range(8)), before)


def test_a_rerun_computes_only_the_missing_blocks(work):
    with pytest.raises(Killed):
        cache(20, dies_after=14).build()
    cache(20, asked=(asked := [])).build()
    assert asked == list(range(12, 20))


@pytest.mark.parametrize("syncs", range(0, 8))
def test_a_kill_while_joining_computes_nothing_again(work, monkeypatch, syncs):
    cache(20).fill()
    calls = iter(range(syncs))
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: next(calls))
        with pytest.raises(StopIteration):
            cache(20).build()
    cache(20, dies_after=0).build()
    assert_whole(20)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("1.rows", flip_byte),
        ("1.rows", lambda path: path.write_bytes(path.read_bytes()[:5])),
        ("1.rows", lambda path: path.unlink()),
        ("1.json", lambda path: path.write_bytes(b"")),
        ("1.json", lambda path: path.write_bytes(bytes(40))),
    ],
)
def test_a_block_that_a_power_cut_spoiled_is_computed_again(work, name, spoil):
    cache(20).fill()
    spoil(ENTRY.work / "blocks" / name)
    cache(20, asked=(asked := [])).build()
    assert asked == list(range(6, 12))
    assert_whole(20)


def test_free_disk_is_checked_before_any_work(work, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(UserError, match="not enough space on the disk for test"):
        cache(20, dies_after=0).build()
