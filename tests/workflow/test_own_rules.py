"""A user's own rules and handlers, beside trainmake's."""

from pathlib import Path

import pytest

from support.work import errors

pytestmark = pytest.mark.slow
OWN = """
from trainmake.artifact.store import Results

rule flaky:
    input: "results/index/photos/items.jsonl"
    output: "count"
    retries: 5
    shell: "echo try >>tries; test $(wc -l <tries) = 6; wc -l <{input} >{output}"

rule broken:
    output: "never"
    shell: "exit 7"

onstart:
    logger.info(f"their start, locked: {Results().store.is_claimed()}")

onsuccess:
    logger.info("their success")
"""


@pytest.fixture
def own(work):
    with Path("Snakefile").open("a") as file:
        file.write(OWN)
    work.photos().splat().flags = []
    return work


def test_their_handlers_and_retries_work_and_their_jobs_are_counted(own):
    said = own.snakemake("count")
    assert int(Path("count").read_text()) == 24
    for line in (
        "2 jobs to run",
        "rule         flaky",
        "their start, locked: True",
        "their success",
    ):
        assert line in said
    assert (said.count("Trying to restart"), errors(said)) == (5, [])


def test_without_hooks_our_start_remains_and_their_failure_is_shown_whole(own):
    said = own.snakemake("never", "--no-hooks", ok=False)
    assert "1 jobs to run" in said
    assert "their start" not in said
    assert "returned non-zero exit status 7" in said
    assert "Error in rule broken" in said
