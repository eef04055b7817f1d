"""Demo e-reader screens. The hint shows the text alone; the state sets everything else.

A state is (night mode, warmth of the light, toolbar shown, share of the book read).
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_TEXT = "the a river ran past old mill and light fell on quiet water while we read of far hills"


def draw(root: Path, count: int, height: int = 96, width: int = 64) -> None:
    font, states = ImageFont.load_default(12), np.zeros((count, 4), np.float32)
    (root / "hint").mkdir()
    with (root / "frames.mem").open("wb") as frames:
        for number in range(count):
            # Four neighbouring frames show one page, as in a recording.
            words = np.random.default_rng([4, number // 4])
            random = np.random.default_rng([5, number])
            page = Image.new("L", (width, height), 255)
            lines = [
                " ".join(words.choice(_TEXT.split(), width // 16)) for _ in range(height // 14 + 1)
            ]
            ImageDraw.Draw(page).text((3, 1 - number % 4 * 3), "\n".join(lines), 0, font, spacing=3)
            draws = random.random(4)
            states[number] = state = draws[0] < 0.3, draws[1], draws[2] < 0.5, draws[3]
            night, warmth, toolbar, read = state
            light = np.array([250, 245 - 25 * warmth, 240 - 80 * warmth])
            paper, ink = (np.full(3, 20), light * 0.85) if night else (light, np.full(3, 25))
            frame = ink + (paper - ink) * (np.asarray(page)[..., None] / 255)
            if toolbar:
                frame[: height // 10] = (60, 100, 170)
            frame[-3:] = (130, 130, 130)
            frame[-3:, : round(read * width)] = (60, 100, 170)
            frames.write(frame.astype(np.uint8).tobytes())
            page.reduce(2).convert("RGB").save(root / "hint" / f"{number:06d}.png")
    np.save(root / "states.npy", states)
