import queue
import threading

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


def test_long_work_says_that_it_goes_on_until_it_ends(monkeypatch):
    said = queue.SimpleQueue()
    monkeypatch.setattr(console, "_WORKING_SECONDS", 0.001)
    monkeypatch.setattr(console, "say", said.put)
    before = threading.active_count()
    with console.working("m.pte: still at it"):
        assert [said.get(timeout=60).partition(",")[0] for _ in range(2)] == [
            "m.pte: still at it"
        ] * 2
    assert threading.active_count() == before
