import errno
import fcntl
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.work import STORE, flip_byte
from trainmake.artifact import files
from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.publish import Result, publish
from trainmake.errors import UserError

FOLDER = Path("results/thing")
META = FOLDER / "meta.json"


def stored(number=0, **content):
    record = Meta.begin("test", 1, {"number": number}, {})
    entry = STORE.entry(record.fingerprint)
    for name, data in content.items():
        files.write(entry.folder / name, data)
    np.save(entry.folder / "large.npy", np.zeros(1 << 18))
    return entry, entry.finish(record, {}, {})


@given(st.dictionaries(st.text(), st.integers() | st.text()), st.text(), st.text())
def test_a_fingerprint_follows_settings_and_content_but_not_order_or_paths(settings, path, digest):
    def fingerprint(settings, path, digest, version=1):
        return Meta.begin(
            "test",
            version,
            settings,
            {"data": InputFacts(path=path, fingerprint=path, files={"f": digest})},
        ).fingerprint

    first = fingerprint(settings, path, digest)
    assert first == fingerprint(dict(reversed(settings.items())), "elsewhere", digest)
    assert first != fingerprint(settings, path, digest + "0")
    assert first != fingerprint(settings, path, digest, version=2)
    assert first != fingerprint({"all": settings}, path, digest)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write(path := tmp_path / "file", b"old")
    with pytest.raises(ZeroDivisionError), files.replacing(path) as temporary:
        temporary.write_bytes(b"new") / 0
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_a_file_is_flushed_before_it_is_renamed_and_its_folder_after(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        os,
        "fsync",
        lambda descriptor: seen.append((os.fstat(descriptor).st_ino, (tmp_path / "file").exists())),
    )
    files.write(tmp_path / "file", b"data")
    assert seen == [((tmp_path / "file").stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_only_large_arrays_are_linked(work):
    entry, meta = stored(weights=bytes(1 << 21))
    publish(entry, meta, META)
    assert (FOLDER / "large.npy").samefile(entry.folder / "large.npy")
    (FOLDER / "weights").write_bytes(b"overwritten")
    assert entry.intact()


def test_publishing_removes_the_earlier_results_files_but_not_the_users(work):
    publish(*stored(0, old=b"0"), META)
    (FOLDER / "notes").touch()
    publish(*stored(1, new=b"1"), META)
    assert {path.name for path in FOLDER.glob("[!.]*")} == {
        "new",
        "notes",
        "large.npy",
        "meta.json",
    }


@given(st.integers(0, 99))
def test_any_damaged_byte_reopens_an_entry(work, at):
    entry, _ = stored(weights=bytes(100))
    flip_byte(entry.folder / "weights", at)
    assert entry.intact_or_reopened() is None
    assert entry.meta() is None


def test_a_changed_input_is_restored_or_else_refused(work):
    publish(*stored(weights=b"right"), META)
    result = Result(FOLDER, Meta.read(META), STORE)
    (FOLDER / "weights").write_bytes(b"wrong")
    assert result.file("weights").read_bytes() == b"right"
    flip_byte(result.file("large.npy"))
    with pytest.raises(UserError, match=r"large\.npy is damaged"):
        result.file("large.npy")
    assert not result.is_intact("large.npy")


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "meta.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match=r"meta\.json has format 99"):
        Meta.read(tmp_path / "meta.json")


def test_a_locked_entry_is_not_removed(work):
    entry, _ = stored(weights=b"0")
    for lock in (entry.lock("it"), entry.lock_shard(2, "it")):
        with lock:
            assert not entry.remove()
    assert entry.remove()
    assert not entry.folder.exists()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused_by_name(work, monkeypatch, code):
    def flock(descriptor, how):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    for lock in (STORE.claim(), STORE.lock("a", "it")):
        with pytest.raises(UserError, match=r"results/\.store/locks gives no file locks"), lock:
            pass


def test_a_write_reaches_past_the_drives_cache_on_a_mac(work, monkeypatch):
    flushed = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda descriptor, code: flushed.append((os.fstat(descriptor).st_ino, code))
    )
    files.write(path := Path("folder/file"), b"text")
    assert flushed == [(path.stat().st_ino, 51), (path.parent.stat().st_ino, 51)]
