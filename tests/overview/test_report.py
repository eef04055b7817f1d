import shutil
from pathlib import Path

import numpy as np
import pytest

from support.work import PHOTOS, SPLAT, run_export, unavailable

pytestmark = pytest.mark.slow


# Plain packets need the higher rate to differ from code to code, and constant-Q ones diverge at it.
@pytest.mark.parametrize(
    ("constant_q", "lr"), [(False, 3e-3), ({"gist_frac": 0.25, "octaves": 3}, 1e-3)]
)
def test_the_page_works_offline_escapes_names_and_runs_the_real_decoder(work, constant_q, lr):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not installed")
    work.photos().configure(
        datasets=PHOTOS,
        models={
            "splat": SPLAT | {"steps": 40, "lr": lr, "constant_q": constant_q},
            "other": SPLAT | {"chunk_steps": 7},
        },
    )
    Path("photos/<b>x.jpg").write_text("not a picture")
    work.build("splat.onnx", "models/other/chunks/7")
    work.trainmake("report")
    codes = np.random.default_rng(0).standard_normal((3, 128), np.float32)
    wanted = 255 * run_export("splat.onnx", z_latent=codes).transpose(0, 2, 3, 1)
    assert np.abs(wanted[0] - wanted[1]).max() > 10

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}
        )
        problems, requests = [], []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (work.results / "report.html").as_uri())
        text = page.inner_text("body")
        assert "<b>x.jpg" in text
        assert "At step 7 of 12" in text
        assert "PCA with" in text
        assert "splat models on photos, best first" in text
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        for code, picture in zip(codes, wanted, strict=True):
            found = page.evaluate(
                "z => { const e = explorers.splat; e.show(z); return [...e.picture.getContext('2d').getImageData(0, 0, 16, 16).data] }",
                code.tolist(),
            )
            assert np.abs(np.reshape(found, (16, 16, 4))[..., :3] - picture).max() <= 2
        shown = set()
        for action in (
            lambda: page.click("text=New samples"),
            lambda: page.fill("[type=range]", "0.5"),
            lambda: page.check("[type=checkbox]"),
        ):
            action()
            shown.add(page.evaluate("explorers.splat.canvas.toDataURL()"))
        assert len(shown) == 3
        page.click("text=Glide")
        page.wait_for_function("() => explorers.splat.slider.valueAsNumber > 0.6")
    assert problems == []
    assert [request for request in requests if not request.startswith("data:")] == [url]
