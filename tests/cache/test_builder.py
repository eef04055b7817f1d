import contextlib
import dataclasses
import os
import shutil
import signal
from collections import namedtuple
from datetime import UTC, datetime
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import STORE, flip_byte
from trainmake.artifact import files
from trainmake.artifact.meta import Meta, run_facts
from trainmake.artifact.packs import ARRAYS
from trainmake.artifact.publish import Result
from trainmake.cache import packing
from trainmake.cache.builder import RowCache
from trainmake.cache.reading import open_table, open_unfinished_array
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError
from trainmake.tables.rows import Outcome

ENTRY = STORE.entry("test")


class Killed(Exception):
    pass


def cache(count, skipped=(), asked=None, dies_after=None, **more):
    def compute(positions):
        for number, position in enumerate(positions):
            if number == dies_after:
                raise Killed
            if asked is not None:
                asked.append(position)
            yield (
                Outcome(reason="bad")
                if position in skipped
                else Outcome({"a": np.array([position, -position]), "b": np.array([position])})
            )

    spec = RowSpec(
        title="test",
        records=[{"id": position, "split": "train"} for position in range(count)],
        arrays={"a": ((2,), "int32"), "b": ((1,), "float16")},
        compute=compute,
        block_items=6,
    )
    return RowCache(ENTRY, dataclasses.replace(spec, **more))


def assert_whole(count, skipped=()):
    kept = [position for position in range(count) if position not in skipped]
    a, b = (open_unfinished_array(ENTRY, name) for name in "ab")
    assert a.shape == (len(kept), 2)
    assert a[range(len(kept))].tolist() == [[each, -each] for each in kept]
    assert b[range(len(kept))[::-1]][:, 0].tolist() == kept[::-1]
    assert [row["id"] for row in files.read_lines(ENTRY.folder / "rows.jsonl")] == kept


def finished(pictures, *, bad=(), sharded=False, version=0, **more):
    """Build the cache of some pictures, which are numbers. Return it, and the pictures that were computed."""
    asked = []

    def compute(positions):
        for picture in (pictures[position] for position in positions):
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
        content=lambda place: str(pictures[place]),
        **more,
    )
    wanted = Meta.begin("test", version, {"pictures": list(pictures)}, {})
    entry = STORE.entry(wanted.fingerprint)
    if (meta := entry.intact_or_reopened()) is None:
        if sharded:
            RowCache(entry, spec).fill(0, 2)
        counts = RowCache(entry, spec).build().counts
        meta = entry.finish(wanted, counts, run_facts(datetime.now(UTC)))
    result, kept = Result(entry.folder, meta, STORE), [p for p in pictures if p not in bad]
    assert open_table(result).column("a").tolist() == [[each, -each] for each in kept]
    assert meta.summary.get("n_odd", 0) == sum(picture % 2 for picture in kept)
    return result, asked


@given(
    st.integers(0, 40),
    st.sets(st.integers(1, 39), max_size=9),
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3), st.integers(0, 20)), max_size=4),
)
def test_any_history_of_shards_and_kills_gives_the_same_rows(work, count, skipped, history):
    shutil.rmtree(STORE.root, ignore_errors=True)
    for shards, shard, dies_after in history:
        with contextlib.suppress(Killed):
            rows = cache(count, skipped, dies_after=dies_after)
            rows.fill(shard % shards, shards)
    built = cache(count, skipped).build()
    assert built.counts["n_skipped"] == len(skipped & set(range(count)))
    assert_whole(count, skipped)


@given(
    st.lists(
        st.lists(st.integers(0, 90), min_size=1, max_size=90),
        min_size=2,
        max_size=4,
    ),
    st.sets(st.integers(1, 30), max_size=5),
    st.booleans(),
)
def test_no_row_is_computed_twice_and_history_leaves_no_trace_in_the_files(
    work, versions, bad, sharded
):
    shutil.rmtree(STORE.root, ignore_errors=True)
    seen = set()
    for listed in versions:
        result, asked = finished(pictures := [0, *listed], bad=bad, sharded=sharded)
        assert set(asked) == set(pictures) - seen
        seen |= set(pictures)
    shutil.rmtree(STORE.root)
    assert finished(pictures, bad=bad)[0].meta.files == result.meta.files


def test_the_digest_follows_the_rows_and_their_order(work):
    orders = ([1, 2, 3], [1, 3, 2], [1, 2, 5])
    assert len({finished(each)[0].json(ARRAYS)["digest"] for each in orders}) == 3


def test_a_grown_cache_names_the_old_packs_and_writes_only_its_new_rows(work):
    before = finished(range(0, 80, 2))[0].meta.packs
    after, asked = finished(sorted([*range(0, 80, 2), 41]))
    added = [name for name in after.meta.packs if name not in before and name.endswith(".pack")]
    assert (asked, len(added), len(after.meta.packs)) == ([41], 1, len(before) + 1)


def test_a_cache_copies_its_rows_out_of_packs_that_are_mostly_dead(work):
    before = finished(range(40))[0].meta.packs
    after, asked = finished([*range(0, 36, 4), 36, 37, 38])
    assert (asked, len(before.keys() & after.meta.packs), len(after.meta.packs)) == ([], 1, 3)


def test_many_additions_leave_few_packs(work):
    counts = [len(finished(range(count))[0].meta.packs) for count in range(1, 50)]
    assert max(counts) <= 18


@pytest.mark.parametrize("place", [3, -20, -2], ids=["a row", "its list", "its length"])
def test_a_damaged_pack_costs_only_its_own_rows(work, place):
    before, _ = finished(range(20))
    path = next(path for path in before.packs() if path.suffix == ".pack")
    flip_byte(path, place % path.stat().st_size)
    with pytest.raises(UserError, match="is damaged"):
        open_table(before)
    after, asked = finished(range(20))
    assert (len(asked), after.meta.files) == (4, before.meta.files)


def test_a_rerun_computes_only_the_missing_blocks(work):
    with pytest.raises(Killed):
        cache(20, dies_after=14).build()
    cache(20, asked=(asked := [])).build()
    assert asked == list(range(12, 20))


def test_a_kill_at_any_moment_of_finishing_computes_nothing_again(work, monkeypatch):
    monkeypatch.setattr(packing, "_REPACKED_BYTES", 400)
    for syncs in range(100):
        shutil.rmtree(STORE.root, ignore_errors=True)
        cache(120, skipped={7}).fill()
        monkeypatch.setattr("os.fsync", Mock(side_effect=[None] * syncs + [Killed]))
        with contextlib.suppress(Killed):
            cache(120, skipped={7}).build()
            break
        monkeypatch.setattr("os.fsync", lambda descriptor: None)
        cache(120, dies_after=0).build()
        assert_whole(120, skipped={7})
    assert 8 < syncs < 99


def test_an_unfinished_caches_rows_serve_the_cache_of_a_changed_dataset(work):
    with pytest.raises(UserError, match="unusable"):
        finished(range(20), bad=range(15), max_skipped=0.2)
    assert finished(range(15, 22))[1] == [20, 21]


def test_a_row_that_decayed_unnoticed_is_not_copied_into_a_new_pack(work):
    (path,) = (each for each in finished(range(4))[0].packs() if each.suffix == ".pack")
    flip_byte(path, 3)
    STORE.packs.damaged([f"{path.parent.name}/{path.name}"], trusted=True)
    with pytest.raises(UserError, match="is damaged"):
        finished([0])
    assert finished([0])[1] == [0]


def work_packs():
    return sorted((ENTRY.work / "packs").glob("*/*.pack"), key=lambda path: path.read_bytes()[0])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: flip_byte(path, 3),
        lambda path: path.write_bytes(path.read_bytes()[:5]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: path.unlink(),
    ],
)
def test_a_block_that_a_power_cut_spoiled_is_computed_again(work, spoil):
    cache(20).fill()
    spoil(work_packs()[1])
    cache(20, asked=(asked := [])).build()
    assert asked == list(range(6, 12))
    assert_whole(20)


def test_processes_share_many_blocks(work):
    def alone(positions):
        (work.folder / f"{os.getpid()}.worked").touch()
        return cache(200, skipped={9}).spec.compute(positions)

    cache(200, dies_after=0, compute_alone=alone, processes=2).build()
    assert_whole(200, skipped={9})
    assert not (work.folder / f"{os.getpid()}.worked").exists()


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), MemoryError),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
def test_a_process_that_fails_ends_the_job_and_the_earlier_blocks_stay(work, fault, error):
    def alone(positions):
        return fault() if positions[0] == 120 else cache(200).spec.compute(positions)

    with pytest.raises(error):
        cache(200, compute_alone=alone, processes=2).build()
    cache(200, asked=(asked := [])).build()
    assert {0, 108, 120, 125} & set(asked) == {120, 125}


def test_free_disk_is_checked_before_any_work(work, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(UserError, match="not enough space on the disk for test"):
        cache(20, dies_after=0).build()
