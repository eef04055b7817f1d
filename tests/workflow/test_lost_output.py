"""Snakemake ends, and the next run continues, however its output is lost."""

import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.work import PHOTOS, STORE, wait_until

pytestmark = pytest.mark.long
TARGET = "results/models/m/chunks/400.json"


def start(work, output):
    process = subprocess.Popen(
        work.command(TARGET), env=work.env, stdout=output, stderr=output, start_new_session=True
    )
    os.close(output)
    process.log = Path("results/logs/train/m/400.log")
    steps = Path("steps.txt")
    before = steps.stat().st_size
    wait_until(lambda: steps.stat().st_size > before + 4, process)
    return process


def test_after_a_dead_reader_and_a_closed_terminal_no_step_is_lost(work):
    work.cold().photos().own_file("watched.py")
    model = {"recipe": "watched.py:Watched", "data": "photos", "image_size": 8, "steps": 400}
    work.configure(datasets=PHOTOS, models={"m": model}).build("images/photos/crop8")
    Path("steps.txt").touch()
    work.env["EVERY_STEP_SECONDS"] = "0.05"  # so that no run ends before its signal
    for connect, number in ((os.pipe, signal.SIGTERM), (pty.openpty, signal.SIGHUP)):
        reader, writer = connect()
        process = start(work, writer)
        try:
            os.killpg(process.pid, number)
            time.sleep(0.02)
            os.close(reader)
            process.wait(60)
        finally:
            process.kill()
        assert not STORE.is_claimed()
    work.env["EVERY_STEP_SECONDS"] = "0.005"
    reader, writer = os.pipe()
    process = start(work, writer)
    os.close(reader)
    assert process.wait(120) == 0
    assert Path("steps.txt").read_text().split() == list(map(str, range(400)))
    assert Path(TARGET).exists()
