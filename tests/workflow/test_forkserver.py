"""Jobs that are forked from the fork server behave as those that start afresh."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.soak import running_job
from support.work import PHOTOS, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Linux only")]
TARGET = "results/models/m/DONE"
STEPS = Path("steps.txt")


@pytest.fixture
def chunked(work):
    for name in ("watched.py", "forked.py"):
        work.cold().photos().own_file(name)
    model = {"recipe": "forked.py:Forked", "data": "photos", "image_size": 8}
    work.configure(datasets=PHOTOS, models={"m": model | {"steps": 200, "chunk_steps": 100}})
    work.build("images/photos/crop8")
    STEPS.touch()
    return work


def training(work):
    """The run, its job's stand-in, the fork server and the fork, once a step has been taken."""
    work.env["EVERY_STEP_SECONDS"] = "0.03"
    size, process = STEPS.stat().st_size, work.start(TARGET)
    wait_until(lambda: STEPS.stat().st_size > size + 4, process)
    (server,) = (
        each for each in psutil.Process(process.pid).children() if "forkserver" in each.cmdline()
    )
    (fork,) = server.children()
    return process, running_job(process)[0], server, fork


def assert_gone(*processes):
    deadline = time.monotonic() + 20
    for process in processes:
        while process.is_running():
            try:
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
            except psutil.NoSuchProcess:
                break
            assert time.monotonic() < deadline, process
            time.sleep(0.02)


def test_each_job_is_a_fork_with_its_own_environment_and_its_open_files_are_kept(chunked, tmp_path):
    chunked.snakemake(TARGET, "--default-resources", f"tmpdir='{tmp_path}'")
    notes = {tuple(line.split()) for line in Path("processes.txt").read_text().splitlines()}
    assert [note[1:] for note in notes] == [("True", str(tmp_path))] * 3


SERVER_WITH_A_STUCK_LIBRARY = """
import atexit, sys, time
from trainmake.compute import forkserver
atexit.register(time.sleep, 60)  # as a library waits for threads that a fork does not have
forkserver.serve(int(sys.argv[1]), [], print)
"""


def test_a_fork_ends_at_once_if_its_stand_in_was_killed_while_connecting():
    address = f"\0trainmake-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-c", SERVER_WITH_A_STUCK_LIBRARY, str(listener.fileno())]
        server = psutil.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stand_in:
            stand_in.connect(address)
            wait_until(server.children, server)
            (fork,) = server.children()
        assert_gone(fork)
    finally:
        server.kill()
        server.communicate()


@pytest.mark.long
def test_a_stand_in_and_its_fork_end_together_and_the_fork_server_is_dispensable(chunked):
    process, stand_in, server, fork = training(chunked)
    stand_in.kill()
    assert process.wait(60) != 0
    assert_gone(fork, server)
    assert len(STEPS.read_text().split()) < 100

    process, stand_in, server, fork = training(chunked)
    fork.kill()
    assert process.wait(60) != 0
    assert "the job was killed" in process.log.read_text()

    STEPS.write_text("")
    process, stand_in, server, fork = training(chunked)
    os.kill(stand_in.pid, signal.SIGTERM)
    assert process.wait(60) != 0
    assert "m: saved at step" in process.log.read_text()

    process, stand_in, server, fork = training(chunked)
    server.kill()
    assert process.wait(120) == 0
    assert STEPS.read_text().split() == list(map(str, range(200)))
