import re
from types import SimpleNamespace

import pytest

from trainmake.compute import crowding


@pytest.mark.parametrize(
    ("threads", "waiting", "advice"),
    [(2, 0.5, ["-j1"]), (8, 1.5, ["-j5"]), (2, 0.05, []), (1, 0.5, [])],
)
def test_crowded_threads_get_one_warning_with_the_number_to_use(
    monkeypatch, capfd, threads, waiting, advice
):
    now = 0
    monkeypatch.setattr(crowding, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(crowding, "waited_seconds", lambda: now * waiting)
    watch = crowding.Crowding(threads)
    while (now := now + 1) < 100:
        watch.check()
    assert re.findall(r"snakemake (-j\d+)", capfd.readouterr().err) == advice
