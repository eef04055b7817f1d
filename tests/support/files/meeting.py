"""A recipe that notes its cards, and then waits until as many jobs as MEETING says have begun."""

import os
import time
from pathlib import Path

from watched import Watched


class Meeting(Watched):
    def loss(self, network, batch, step):
        card = Path(f"busy-{os.environ['CUDA_VISIBLE_DEVICES']}")
        card.touch(exist_ok=False)
        Path(f"began-{self.context.name}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        deadline = time.monotonic() + 300
        while len(list(Path().glob("began-*"))) < int(os.environ["MEETING"]):
            assert time.monotonic() < deadline, "the other jobs never began"
            time.sleep(0.05)
        time.sleep(0.5)
        card.unlink()
        return super().loss(network, batch, step)
