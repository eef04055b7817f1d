import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trainmake.tables.rows import Table
from trainmake.train.batches import Batches, Division, choose_residence

CPU = torch.device("cpu")
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


class Counted:
    """The numbers from 0, which notes each row that is read."""

    dtype = np.dtype(np.uint8)

    def __init__(self, count):
        self.shape = (count,)
        self.read = []

    def __getitem__(self, rows):
        self.read += rows.tolist()
        return rows.astype(self.dtype)


def numbers(count):
    return Table([{}] * count, {}).add(number=Counted(count))


@pytest.mark.parametrize("residence", ["device", "host", "disk"])
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_batches_are_shuffled_epochs_wherever_the_data_lives(device, residence):
    batches = Batches(numbers(10), Division(3), [0], torch.device(device))
    batches.keep(residence)
    seen = [batches[step]["number"].tolist() for step in range(6)]
    plain = Batches(numbers(10), Division(3), [0], CPU)
    assert seen == [plain.positions(step).tolist() for step in range(6)]
    assert len(np.unique(seen[:3])) == len(np.unique(seen[3:])) == 9
    assert seen[:3] != seen[3:]


@pytest.mark.parametrize("residence", ["device", "host"])
def test_a_kept_row_is_read_once_and_only_when_a_step_needs_it(residence):
    batches = Batches(table := numbers(30), Division(3), [0], CPU)
    batches.keep(residence)
    (read := table.columns["number"].array.read).clear()
    assert batches[0]["number"].tolist() == read
    for step in range(1, 40):
        batches[step]
    assert sorted(read) == list(range(30))


@given(st.integers(1, 5), st.integers(1, 3), st.integers(15, 40), st.integers(0, 9))
def test_the_processes_rows_make_up_the_batch_of_one(processes, passes, rows, step):
    def positions(*division):
        return Batches(numbers(50), Division(rows, *division), [0], CPU).positions(step).tolist()

    shares = [positions(rank, processes, passes) for rank in range(processes)]
    assert [row for share in shares for row in share] == positions()
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_rows_stay_on_the_card_only_if_they_fit_beside_the_step():
    cases = ((6e9, 0), (5.9e9, 32e9), (5.9e9, 8e9))
    assert [choose_residence(5e9, *case) for case in cases] == ["device", "host", "disk"]
