"""The tutorial's own commands and program, on drawn photos and with tiny networks."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from support import warm
from support.work import CLASSIFIER, FILES, POOLED, ROOT, Work, photo, wait_until

pytestmark = pytest.mark.long
TINY = {
    "features": {"photo_features": POOLED | {"pool": "mean"}},
    "models": {"classifier": CLASSIFIER | {"network": None, "steps": 600}},
}


def interrupted(work):
    process = work.cold().start()
    wait_until(lambda: list(work.results.glob("models/classifier/live/metrics.csv")), process)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(120)
    return process.log.read_text()


def test_the_tutorial_runs_from_top_to_bottom(tmp_path):
    for folder, time in {
        "flowers/daisy": "day",
        "flowers/dandelion": "night",
        "more/sunflowers": "sunset",
    }.items():
        for seed in range(60):
            photo(tmp_path / folder / f"{seed}.jpg", [seed, len(time)], time)
    photo(tmp_path / "photo.jpg", 99, "day")
    work, said = Work(tmp_path / "unused"), ""
    path = f"{Path(warm.python()).parent}{os.pathsep}{os.environ['PATH']}"
    work.folder, work.env, work.flags = (
        tmp_path,
        work.env | {"HOME": str(tmp_path), "PATH": path},
        [],
    )
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    for language, block in blocks:
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("cd "):
                work.folder /= line.removeprefix("cd ")
                work.results = work.folder / "results"
                profile = work.folder / "profiles/default/config.yaml"  # other tests run beside it
                profile.write_text(profile.read_text().replace("cores: all", "cores: 1"))
                shutil.copy(FILES / "backbone.py", work.folder)
                (work.folder / "config.local.yaml").write_text(yaml.safe_dump(TINY))
            else:
                said += interrupted(work) if "Ctrl-C" in line else work.run(["bash", "-c", line])
        if language == "python":
            assert work.run([sys.executable, "-c", block]).split() == ["daisy"]
    assert "classifier: saved at step" in said
    assert "data: 60 added, new class sunflowers" in said
    assert "results/tags/v1/classifier.int8.onnx" in said
