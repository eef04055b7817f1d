from pathlib import Path

import numpy as np
import pytest
import yaml

from support.networks import save_timm
from support.work import CHAIN, CLASSIFIER, PHOTOS, SPLAT, photo, run_export
from trainmake import console
from trainmake.overview import shipping

pytestmark = pytest.mark.slow


# Plain packets need the higher rate to differ from code to code, and constant-Q ones diverge at it.
@pytest.mark.parametrize(
    ("constant_q", "lr"), [(False, 3e-3), ({"gist_frac": 0.25, "octaves": 3}, 1e-3)]
)
def test_the_page_works_offline_escapes_names_and_runs_the_real_decoder(
    work, browser, constant_q, lr
):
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

    page = browser.new_page(viewport={"width": 390, "height": 800})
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
    page.hover("[type=range]")
    page.mouse.down()
    assert page.evaluate("explorers.splat.gliding") is False
    page.mouse.up()
    assert problems == []
    assert [request for request in requests if not request.startswith("data:")] == [url]
    page.goto("about:blank")
    page.go_back()
    assert page.is_checked("[type=checkbox]")
    page.evaluate("new Promise((done) => setTimeout(done))")
    shown = page.evaluate("explorers.splat.canvas.toDataURL()")
    assert shown == page.evaluate("explorers.splat.update(), explorers.splat.canvas.toDataURL()")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_first_screen_has_the_file_to_ship_and_its_own_test_score(
    exported, command, browser, width
):
    work = exported("classification")
    work.own_file("backbone.py")
    config = yaml.safe_load(Path("config.yaml").read_text())
    others = {
        "later": CLASSIFIER | {"steps": 7},
        "probe": CHAIN["models"]["probe"],
    }
    work.configure(**config | {"features": CHAIN["features"], "models": others | config["models"]})
    work.build("probe.onnx")
    command("report")
    page = browser.new_page(viewport={"width": width, "height": 700})
    page.goto((work.results / "report.html").as_uri())
    card, meta = page.locator(".ship"), work.meta("m.int8.onnx")
    assert card.bounding_box()["y"] + card.bounding_box()["height"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    scores = meta["summary"]["scores"]
    assert card.locator("h2").inner_text() == "results/m.int8.onnx"
    assert card.locator("dd").all_inner_texts()[:3] == [
        f"{scores['test_accuracy']:.3g}",
        f"{scores['baseline']['test_accuracy']:.3g}",
        console.size(meta["files"]["m.int8.onnx"]["bytes"]),
    ]
    assert f"This file was scored on {scores['n_test']} test photos" in card.inner_text()
    assert page.eval_on_selector_all("section[id]", "all => all.map(each => each.id)") == [
        "model-m",
        "model-probe",
        "model-later",
    ]
    text = page.inner_text("#model-m")
    assert f"the same answer on {scores['n_held_out']} of {scores['n_held_out']} val photos" in text
    assert ("Lineage of m.onnx" in text, "Lineage of m.int8.onnx" in text) == (True, True)


def test_mistakes_are_counted_and_enlarge_and_the_weakest_class_comes_first(work, command, browser):
    work.photos(200)
    photo(Path("photos/<i>rare/only one.jpg"), 999, "sunset")
    for number in range(200, 300):  # these are filed under the wrong class
        photo(
            Path(f"photos/{('day', 'night')[number % 2]}/{number}.jpg"),
            number,
            ("night", "day")[number % 2],
        )
    save_timm("test_resnet", "tiny")
    model = CLASSIFIER | {"network": "./tiny", "image_size": 32, "steps": 1, "lr": 1e-9}
    summary = work.configure(datasets=PHOTOS, models={"m": model}).build("models/m")["summary"]
    command("report")
    (page := browser.new_page()).goto((work.results / "report.html").as_uri())
    wrong, text = (
        round(summary["n_held_out"] * (1 - summary["val_accuracy"])),
        page.inner_text("#model-m"),
    )
    assert wrong > 24
    assert f"These are 24 of {wrong}. All are in results/models/m/predictions.csv." in text
    assert "1 classes have no val photo and are left out of the val score: <i>rare" in text
    assert "classifier on test_resnet" in text
    small = page.locator(".gallery img").first.bounding_box()["width"]
    page.click(".gallery button")
    assert page.locator("dialog img").bounding_box()["width"] > 3 * small
    assert Path("photos", page.inner_text("dialog code")).is_file()
    page.keyboard.press("Escape")
    table = page.locator("details:has-text('Each class') table")
    names = table.locator("td:first-child")
    scored = [row for row in summary["per_class"] if row["n_held_out"]]
    weakest = [row["class"] for row in sorted(scored, key=lambda row: row["held_out_recall"])]
    assert names.all_inner_texts() == [*weakest, "<i>rare"]
    table.get_by_role("button", name="n val").click()
    counts = sorted(str(row["n_val"]) for row in summary["per_class"])
    assert table.locator("td:nth-child(2)").all_inner_texts() == counts
    table.get_by_role("button", name="class").dblclick()
    assert names.all_inner_texts() == ["night", "day", "<i>rare"]


@pytest.mark.parametrize(
    ("value", "text"), [(1234.4, "1,234"), (0.84615, "0.846"), (1.0, "1"), (2e-5, "0.00002")]
)
def test_a_headline_figure_has_no_exponent(value, text):
    assert shipping.plain(value) == text
