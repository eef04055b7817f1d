import re
import threading
import time
from pathlib import Path

from support.work import PHOTOS, SPLAT, STORE, photo


def test_new_data_makes_a_finished_model_stale_and_says_why(splats, command):
    photo(Path("photos/new.jpg"), 99)
    status = command("status")
    assert ["splat", "stale"] in map(str.split, status.splitlines())
    why = "stale: it comes from results/index/photos (its files have other names, sizes or times)"
    assert status.count(why) == 3
    splats.build("images/photos/crop16")
    status = command("status")
    assert ["splat", "stale"] in map(str.split, status.splitlines())
    assert "stale: its data (results/images/photos/crop16) changed" in status


def test_files_that_the_config_no_longer_lists_are_named_once_they_are_stale(splats, command):
    splats.splat(export=[]).build("images/photos/squash8")
    assert "not up to date" not in command("status")
    photo(Path("photos/new.jpg"), 99)
    splats.build("models/splat")
    rows = [line.split()[:2] for line in command("status").splitlines() if "results/" in line[:8]]
    assert rows == [["results/images/photos/squash8", "stale:"], ["results/splat.onnx", "stale:"]]
    splats.configure(datasets=PHOTOS, models={"other": SPLAT})
    assert command("status").count("stale: nothing in the config makes it now") == 2


def test_asking_whether_a_run_is_under_way_never_refuses_one(work):
    done, answers = threading.Event(), set()

    def poll():
        while not done.is_set():
            answers.add(STORE.is_claimed())

    (poller := threading.Thread(target=poll)).start()
    try:
        for turn in range(20_000):
            if turn > 200 and len(answers) == 2:  # the poller may get no time at first
                break
            with STORE.claim() as alone, STORE.claim() as second:
                time.sleep(0)
                assert (alone, second, STORE.is_claimed()) == (True, False, True)
    finally:
        done.set()
        poller.join()
    assert answers == {False, True}
    assert not STORE.is_claimed()


def test_status_says_what_is_stale_and_why(work, command):
    work.photos().splat(lr=0.001).build("splat.onnx")
    assert "not up to date" not in command("status")
    work.splat(lr=0.003)
    assert "stale: lr went from 0.001 to 0.003" in command("status")
    photo(Path("photos/new.jpg"), 99)
    work.splat(lr=0.001)
    assert "stale: its files have other names, sizes or times" in command("status")


def test_status_says_when_gc_would_free_much(splats, command):
    assert "gc" not in command("status")
    (folder := STORE.entry("0" * 24).folder).mkdir()
    with (folder / "images.npy").open("wb") as file:
        file.truncate(600_000_000)
    (size,) = re.findall(r"`trainmake gc --yes` would free (6\d\d\.\d MB)", command("status"))
    assert size in command("gc")  # with the other run's model and export
    command("gc", "--yes")
    assert "gc" not in command("status")


def test_a_large_datasets_changes_are_told_from_its_listing(splats, command, monkeypatch):
    monkeypatch.setattr("trainmake.overview.status._MOST_READ_AGAIN", 10)
    Path("photos/day/0000.jpg").rename("photos/day/new.jpg")
    for name in ("0001", "0003"):
        Path(f"photos/night/{name}.jpg").touch()
    assert "1 file added, 2 files changed or touched, 1 file removed" in command("status")
