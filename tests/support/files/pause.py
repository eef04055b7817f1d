"""As sitecustomize.py, this stops a job just before the rename that PAUSE_BEFORE matches.

Every file is renamed into place, so a test can kill a job at an exact moment, with no race.
PAUSE_AFTER is the number of such renames that pass first.
"""

import itertools
import os
import re
import sys
import time
from pathlib import Path

_matches = itertools.count()


def pause(event, arguments):
    if event == "os.rename" and any(re.search(moment, str(path)) for path in arguments[:2]):
        if next(_matches) < int(os.environ.get("PAUSE_AFTER", 0)):
            return
        Path("paused").touch()
        time.sleep(600)


if moment := os.environ.get("PAUSE_BEFORE"):
    sys.addaudithook(pause)
