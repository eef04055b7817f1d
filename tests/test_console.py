import os
import queue
import threading
import time

import pytest

from trainmake import console


@pytest.mark.parametrize(
    "name", ["می\u200cخواهم", "👩\u200d🔬", "🫩", "10\u00a0kg", "写真\u3000一", "שלום\u200f"]
)
def test_real_text_stays_readable(name):
    assert console.printable(name) == name


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nerror: b", r"a\nerror: b"),
        ("a\r\x1b[K\x85\u2028", r"a\r\x1b[K\x85\u2028"),
        ("gpj.\u202eexe", r"gpj.\u202eexe"),
        ("caf\udce9", r"caf\udce9"),
    ],
)
def test_a_name_takes_one_line_of_a_message(capfd, name, shown):
    console.warn(f"{name} is skipped")
    assert capfd.readouterr().err == f"warning: {shown} is skipped\n"


def test_an_error_in_a_file_shows_that_line_under_it(work, command):
    (work.folder / "config.yaml").write_text("models:\n\tm: 1")
    assert command("status", ok=False).splitlines()[1:] == [r"  \tm: 1"]


def test_a_silence_is_broken_by_the_innermost_work_and_how_long_it_takes(monkeypatch):
    said = queue.SimpleQueue()
    monkeypatch.setattr(console, "_SILENT_SECONDS", 0.001)
    monkeypatch.setattr(console, "say", said.put)
    before = threading.active_count()

    def hear(start):
        return next(line for line in iter(lambda: said.get(timeout=60), "") if start in line)

    with console.working("m: getting ready", "a minute"):
        with console.Progress("training m", 10, "steps") as progress:
            progress.advance(2)
            assert hear("training m: 2/10 steps").endswith(" left")
        assert hear("m: getting ready").endswith(". It usually takes a minute.")
    assert threading.active_count() == before


def test_a_silence_is_counted_across_a_runs_jobs(tmp_path, capfd):
    def job(name):
        with console.sharing_silence(clock), console.working(name, "a minute"):
            return capfd.readouterr().err

    (clock := tmp_path / "clock").touch()
    assert job("first") == ""
    os.utime(clock, (0, time.time() - 25))
    assert job("second") == "second. It usually takes a minute.\n"
    assert job("third") == ""
