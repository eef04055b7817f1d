import csv

from hypothesis import given
from hypothesis import strategies as st

from trainmake.tables import spreadsheet


@given(st.lists(st.text("=+-@\t\r\n,\"' 1a", min_size=1) | st.just("=1+1"), min_size=1))
def test_any_names_come_back_and_none_is_a_formula(tmp_path, names):
    spreadsheet.write(tmp_path / "a.csv", ["name", "n"], ([name, -1] for name in names))
    with (tmp_path / "a.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    assert [(spreadsheet.from_text(name), n) for name, n in rows] == [
        (name, "-1") for name in names
    ]
    assert all(name[1:].isdigit() for name, _ in rows if name.lstrip()[:1] in set("=+-@"))
