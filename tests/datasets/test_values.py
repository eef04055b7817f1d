"""A manifest's `value` columns, however a spreadsheet has written their numbers."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.datasets import Indexed, noise
from trainmake.errors import UserError


def read(work, cells, header="file;size", value="size"):
    lines = [f"{noise(f'{n}.png').name};{cell}" for n, cell in enumerate(cells)]
    Path("data/labels.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    items = Indexed(work, manifest="labels.csv", columns={"value": value}).items
    found = {item["id"]: item.get("values") for item in items}
    return [found[f"{n}.png"] for n in range(len(cells))]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", "-2", "3e2", ".5"], [1.5, -2, 300, 0.5]),
        (["1,5", "−2", "1.234,5"], [1.5, -2, 1234.5]),
        (["1,234.5", " 7 ", "+1"], [1234.5, 7, 1]),
        (["1\u202f234,5", "1’000", "2,5E-1"], [1234.5, 1000, 0.25]),
    ],
)
def test_each_way_of_writing_numbers_is_read(work, cells, numbers):
    assert read(work, cells) == [[number] for number in numbers]


def test_any_numbers_come_back_with_either_decimal_mark(work):
    @given(st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3), st.sampled_from(".,"))
    def check(numbers, mark):
        cells = [repr(number).replace(".", mark) for number in (*numbers, 0.5)]
        assert read(work, cells) == [[number] for number in (*numbers, 0.5)]

    check()


def test_an_empty_cell_is_a_missing_value_and_a_row_of_them_is_unlabelled(work):
    assert read(work, ["1;2", ";3", "NA;"], "file;a;b", ["a", "b"]) == [[1, 2], [None, 3], None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2 kg"], "line 3, column size: '2 kg' is no number"),
        (["1.5", "2.5", "2,5"], "line 4, column size: '2,5' has another decimal mark"),
        (["1,234", "5"], "could be 1.234 or 1234"),
        (["1", "1e30"], "is beyond 1e\\+18"),
        (["1", "inf"], "'inf' is no number"),
    ],
)
def test_a_cell_that_is_no_clear_number_is_named(work, cells, message):
    with pytest.raises(UserError, match=message):
        read(work, cells)
