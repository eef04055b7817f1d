import errno
import os

import pytest

from support.work import STORE
from trainmake.errors import UserError
from trainmake.snakemake.retries import Retries, noted


def os_error(code):
    return OSError(code, os.strerror(code), "photos/a.jpg")


def reworded(code):
    fault = UserError("the backbone cannot be loaded")
    fault.__cause__ = os_error(code)
    return fault


def decisions(fault):
    retries, decided = Retries(STORE), []
    while all(decided):
        with pytest.raises(type(fault)), noted(STORE, "output"):
            raise fault
        decided.append(retries.should_retry("output", "series"))
    return decided, retries.memory_factor("series")


@pytest.mark.parametrize(
    "code", [errno.ESTALE, errno.EIO, errno.ETIMEDOUT], ids=errno.errorcode.get
)
@pytest.mark.parametrize(
    "form",
    [os_error, reworded, lambda code: RuntimeError(f"{os.strerror(code)} (os error {code})")],
)
def test_a_passing_io_error_is_tried_three_times_with_the_same_memory(work, capfd, code, form):
    assert decisions(form(code)) == ([True, True, False], 1)
    assert "Check the file system" in capfd.readouterr().err


@pytest.mark.parametrize("fault", [os_error(errno.EACCES), os_error(errno.ENOSPC), UserError("no")])
def test_an_error_that_would_repeat_is_not_retried(work, fault):
    assert decisions(fault) == ([False], 1)


def test_the_next_chunk_keeps_the_memory_that_the_last_one_needed(work):
    graph, retries = work.splat(chunk_steps=4).graph(), Retries(STORE)
    first, second, model = (
        graph.find(f"results/models/splat/{name}.json") for name in ("chunks/4", "chunks/8", "meta")
    )
    with pytest.raises(MemoryError), noted(STORE, str(first.output)):
        raise MemoryError
    assert retries.should_retry(str(first.output), first.series)
    assert [retries.memory_factor(job.series) for job in (first, second, model)] == [2, 2, 1]


def test_many_killed_chunks_ask_for_at_most_four_times_the_memory(work):
    retries, factors = Retries(STORE), []
    for chunk in "abcdef":
        with pytest.raises(MemoryError), noted(STORE, chunk):
            raise MemoryError
        assert retries.should_retry(chunk, "series")
        factors.append(retries.memory_factor("series"))
    assert factors == [2, 4, 4, 4, 4, 4]
