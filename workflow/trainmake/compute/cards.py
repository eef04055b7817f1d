"""A machine's NVIDIA cards, which local jobs share out among themselves. This module avoids torch."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence

from trainmake import console
from trainmake.artifact import locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Store

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def visible() -> list[str]:
    """The cards that this process may use, as `CUDA_VISIBLE_DEVICES` would name them."""
    asking = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(asking, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    if _VISIBLE in os.environ:
        return [card for card in os.environ[_VISIBLE].replace(",", " ").split() if card != "-1"]
    return listed.stdout.split()


@contextlib.contextmanager
def claimed(store: Store, cards: Sequence[str], count: int) -> Iterator[None]:
    """Wait for and lock `count` free cards, and hide the rest from this process and its children."""
    count = min(count, len(cards))
    with contextlib.ExitStack() as held:
        mine: list[str] = []
        # One job gathers cards at a time. Two jobs that each held some would deadlock.
        with locks.hold(store.lock_folder / "cards", None):
            waited = False
            while len(mine) < count:
                for card in (card for card in cards if card not in mine and len(mine) < count):
                    path = store.lock_folder / f"card-{value_hash([socket.gethostname(), card])}"
                    with contextlib.ExitStack() as trying:
                        if trying.enter_context(locks.attempt(path)):
                            held.push(trying.pop_all())
                            mine.append(card)
                if len(mine) < count:
                    if not waited:
                        console.say("waiting for another job to give up a GPU")
                    waited = True
                    time.sleep(0.2)
        if mine:
            os.environ[_VISIBLE] = ",".join(mine)
        yield
