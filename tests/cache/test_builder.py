import contextlib
import dataclasses
import json
import os
import shutil
import signal
import zlib
from collections import namedtuple
from datetime import UTC, datetime
from pathlib import Path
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
from trainmake.cache import arrays, joining, packing
from trainmake.cache.builder import RowCache
from trainmake.cache.reading import just_built, open_table
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError
from trainmake.tables.rows import Outcome

ENTRY = STORE.entry("test")
IN_BOTH_FORMS = pytest.mark.parametrize("packed", [False, True], ids=["joined", "packed"])


class Killed(Exception):
    pass


def cache(count, batch=1, skipped=(), asked=None, dies_after=None, **more):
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

    spec = RowSpec(
        title="test",
        records=[{"id": position, "split": "train"} for position in range(count)],
        arrays={"a": ((2,), "int32"), "b": ((1,), "float16")},
        compute=compute,
        batch=batch,
        block_items=6,
    )
    return RowCache(ENTRY, dataclasses.replace(spec, **more))


def assert_whole(count, batch=1, skipped=()):
    kept = [position for position in range(count) if position not in skipped]
    a, b = (just_built(ENTRY, name) for name in "ab")
    assert a.shape == (len(kept), 2)
    assert a[range(len(kept))].tolist() == [[each, each - each % batch] for each in kept]
    assert b[range(len(kept))[::-1]][:, 0].tolist() == kept[::-1]
    assert [row["id"] for row in files.read_lines(ENTRY.folder / "rows.jsonl")] == kept


def finished(pictures, *, packed=True, bad=(), sharded=False, version=0, **more):
    """Build the cache of some pictures, which are numbers. Return it, and the pictures that were computed."""
    asked = []

    def compute(batches):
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
        packed=packed,
        content=lambda place: str(pictures[place]),
        **more,
    )
    wanted = Meta.begin("test", version, {"pictures": list(pictures), "packs": packed}, {})
    entry = STORE.entry(wanted.fingerprint)
    if (meta := entry.intact_or_reopened()) is None:
        if sharded:
            RowCache(entry, spec).fill(0, 2)
        counts = RowCache(entry, spec).build()
        meta = entry.finish(wanted, counts, run_facts(datetime.now(UTC), family="family"))
    result, kept = Result(entry.folder, meta, STORE), [p for p in pictures if p not in bad]
    assert open_table(result).column("a").tolist() == [[each, -each] for each in kept]
    assert meta.summary.get("n_odd", 0) == sum(picture % 2 for picture in kept)
    return result, asked


@given(
    st.integers(0, 40),
    st.integers(1, 8),
    st.sets(st.integers(1, 39), max_size=9),
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3), st.integers(0, 20)), max_size=4),
    st.booleans(),
)
def test_any_history_of_shards_and_kills_gives_the_same_rows(
    work, count, batch, skipped, history, packed
):
    shutil.rmtree(STORE.root, ignore_errors=True)
    for shards, shard, dies_after in history:
        with contextlib.suppress(Killed):
            rows = cache(count, batch, skipped, dies_after=dies_after, packed=packed)
            rows.fill(shard % shards, shards)
    counts = cache(count, batch, skipped, packed=packed).build()
    assert counts["n_skipped"] == len(skipped & set(range(count)))
    assert_whole(count, batch, skipped)


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 90), min_size=1, max_size=90), st.booleans()),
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
    for listed, packed in versions:
        result, asked = finished(pictures := [0, *listed], packed=packed, bad=bad, sharded=sharded)
        assert set(asked) == set(pictures) - seen
        seen |= set(pictures)
    shutil.rmtree(STORE.root)
    assert finished(pictures, packed=packed, bad=bad)[0].meta.files == result.meta.files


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


def test_a_damaged_older_array_is_passed_over_and_left_as_it_is(work):
    older = finished(range(8), packed=False)[0].folder
    flip_byte(older / "a.npy", 130)
    before = sorted(older.iterdir())
    asked = finished(range(8), packed=False, version=1)[1]
    assert (asked, sorted(older.iterdir())) == (list(range(8)), before)


@IN_BOTH_FORMS
def test_a_rerun_computes_only_the_missing_blocks(work, packed):
    with pytest.raises(Killed):
        cache(20, dies_after=14, packed=packed).build()
    cache(20, asked=(asked := []), packed=packed).build()
    assert asked == list(range(12, 20))


@IN_BOTH_FORMS
def test_a_kill_at_any_moment_of_finishing_computes_nothing_again(work, monkeypatch, packed):
    monkeypatch.setattr(joining, "STEP_BYTES", 400)
    monkeypatch.setattr(packing, "_GATHERED_BYTES", 400)
    for syncs in range(100):
        shutil.rmtree(STORE.root, ignore_errors=True)
        cache(120, skipped={7}, packed=packed).fill()
        monkeypatch.setattr("os.fsync", Mock(side_effect=[None] * syncs + [Killed]))
        with contextlib.suppress(Killed):
            cache(120, skipped={7}, packed=packed).build()
            break
        monkeypatch.setattr("os.fsync", lambda descriptor: None)
        cache(120, dies_after=0, packed=packed).build()
        assert_whole(120, skipped={7})
    assert 8 < syncs < 99


@pytest.mark.parametrize(
    "spoil", [lambda path: flip_byte(path, 130), lambda path: os.truncate(path, 140)]
)
def test_a_killed_join_whose_array_was_damaged_starts_again(work, monkeypatch, spoil):
    monkeypatch.setattr(joining, "STEP_BYTES", 60)
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.unlink", _dying_at_a_pack(Path.unlink))
        with pytest.raises(Killed):
            cache(20).build()
    spoil(ENTRY.folder / "a.npy")
    cache(20).build()
    assert_whole(20)


def _dying_at_a_pack(unlink):
    def dying(path, **options):
        if path.suffix == ".pack":
            raise Killed
        unlink(path, **options)

    return dying


@IN_BOTH_FORMS
def test_an_unfinished_caches_rows_serve_the_cache_of_a_changed_dataset(work, packed):
    with pytest.raises(UserError, match="unusable"):
        finished(range(20), packed=packed, bad=range(15), max_skipped=0.2)
    assert finished(range(15, 22), packed=packed)[1] == [20, 21]


def test_a_row_that_decayed_unnoticed_is_not_copied_into_a_new_pack(work):
    (path,) = (each for each in finished(range(4))[0].packs() if each.suffix == ".pack")
    flip_byte(path, 3)
    STORE.packs.damaged([f"{path.parent.name}/{path.name}"], trusted=True)
    with pytest.raises(UserError, match="is damaged"):
        finished([0])
    assert finished([0])[1] == [0]


def test_joining_frees_each_pack_once_it_is_copied(work, monkeypatch):
    monkeypatch.setattr(joining, "STEP_BYTES", 60)
    cache(20).fill()
    left, append = [], joining._append
    monkeypatch.setattr(
        joining, "_append", lambda *given: left.append(len(work_packs())) or append(*given)
    )
    cache(20).build()
    assert (left, work_packs()) == ([4, 3, 2, 1], [])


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


def test_the_blocks_of_an_earlier_release_are_not_computed_again(work):
    """The first block was moved by a killed join, the second waits, and the third is damaged."""
    (blocks := ENTRY.work / "blocks").mkdir(parents=True)
    for number in range(3):
        rows = [row for row in range(6 * number, 6 * number + 6) if row != 2]
        data = {"a": np.int32([rows, rows]).T.tobytes(), "b": np.float16(rows).tobytes()}
        items = [["bad" if row == 2 else None, []] for row in range(6 * number, 6 * number + 6)]
        checks = {name: zlib.crc32(each) for name, each in data.items()}
        (blocks / f"{number}.json").write_text(json.dumps({"crc32": checks, "items": items}))
        if number:
            (blocks / f"{number}.rows").write_bytes(b"".join(data.values()))
        for name, each in {} if number else data.items():
            (ENTRY.folder / f"{name}.npy").write_bytes(bytes(arrays.HEADER_BYTES) + each)
    flip_byte(blocks / "2.rows", 3)
    cache(20, asked=(asked := [])).build()
    assert asked == list(range(12, 20))
    assert_whole(20, skipped={2})


@IN_BOTH_FORMS
def test_processes_share_many_blocks(work, packed):
    def alone(batches):
        (work.folder / f"{os.getpid()}.worked").touch()
        return cache(200, skipped={9}).spec.compute(batches)

    cache(200, dies_after=0, compute_alone=alone, processes=2, packed=packed).build()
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
    def alone(batches):
        return fault() if batches[0].start == 120 else cache(200).spec.compute(batches)

    with pytest.raises(error):
        cache(200, compute_alone=alone, processes=2).build()
    cache(200, asked=(asked := [])).build()
    assert {0, 108, 120, 125} & set(asked) == {120, 125}


@IN_BOTH_FORMS
def test_free_disk_is_checked_before_any_work(work, monkeypatch, packed):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(UserError, match="not enough space on the disk for test"):
        cache(20, dies_after=0, packed=packed).build()
