from pathlib import Path

import numpy as np
import pytest
import yaml

from support.networks import save_timm
from support.tasks import CONFIGURED, configure_detector
from support.work import CHAIN, CLASSIFIER, PHOTOS, SPLAT, photo, run_export
from trainmake import console
from trainmake.overview import shipping
from trainmake.tasks import gallery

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
    row = page.locator("tr:has(a[href='#model-m'])").first.locator("td").all_inner_texts()
    assert row[1].startswith(f"test accuracy {scores['test_accuracy']:.3g}")
    assert row[2].startswith(f"{scores['baseline']['test_accuracy']:.3g} ")
    assert page.inner_text("h1") == "Tells what a photo shows"
    assert "It knows 2 classes: day, night." in card.inner_text()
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
    text, counts = page.inner_text("#model-m"), {"val": "n_held_out", "test": "n_test"}
    wrong = sum(round(summary[n] * (1 - summary[f"{each}_accuracy"])) for each, n in counts.items())
    assert wrong > 24
    assert f"These are {wrong} of {wrong}. All are in results/models/m/predictions.csv." in text
    assert "1 classes have no val photo and are left out of the val score: <i>rare" in text
    assert "classifier on test_resnet" in text
    small = page.locator(".gallery img").first.bounding_box()["width"]
    page.click(".gallery button")
    assert page.locator("dialog img").first.bounding_box()["width"] > 2.5 * small
    assert Path("photos", first := page.inner_text("dialog code")).is_file()
    page.click("text=Next")
    assert page.inner_text("dialog code") != first
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("dialog code") == first
    page.click("dialog >> text=Close")
    assert not page.is_visible("dialog")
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


def opened_report(work, command, browser, width=390):
    command("report")
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto((work.results / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_each_class_has_all_its_mistakes_with_a_plain_view(work, command, browser):
    work.photos(120)
    for number in range(200, 260):  # half of each class is filed under the other
        photo(
            Path(f"photos/{('day', 'night')[number % 2]}/{number}.jpg"),
            number,
            ("night", "day")[number % 2],
        )
    save_timm("test_resnet", "tiny")
    model = CLASSIFIER | {
        "network": "./tiny",
        "image_size": 32,
        "export": {"outputs": ["logits", "heatmap"]},
    }
    summary = work.configure(datasets=PHOTOS, models={"m": model}).build("models/m")["summary"]
    page = opened_report(work, command, browser)
    for row in summary["per_class"]:
        page.select_option("select", row["class"])
        wrong = round(row["n_held_out"] * (1 - row["held_out_recall"]))
        confused = [
            each["photos"] for each in summary["confusions"] if each["label"] == row["class"]
        ]
        assert [page.locator(".gallery figure:visible").count()] == [wrong] == confused
    page.click(".gallery figure:visible button")
    assert page.locator("dialog b").all_inner_texts() == ["The photo", "What spoke for the answer"]


def test_a_segmenters_worst_photo_has_named_panels_and_a_key_and_its_config_remakes_it(
    exported, command, browser
):
    work = exported("segmentation")
    page = opened_report(work, command, browser)
    assert "a mask with at least 95% of the same pixels on" in page.inner_text("table.files")
    shown = yaml.safe_load(page.inner_text("details:has-text('The config that makes it') pre"))
    page.click(".gallery button")
    names = ["Where it is wrong, in red", "The photo", "The true mask", "The model's mask"]
    assert page.locator("dialog b").all_inner_texts() == names
    key = page.locator("dialog .key li")
    assert set(key.all_inner_texts()) <= {"=red", "blue"}
    assert key.first.bounding_box()["height"] > 12
    (dataset,) = shown["datasets"].values()
    assert dataset["masks"] != "auto"
    weights = work.meta("models/m")["files"]["model.safetensors"]
    assert work.configure(**shown).build("models/m")["files"]["model.safetensors"] == weights


def test_the_worst_photos_come_from_as_many_scenes_as_there_are():
    records = [{"scene": "a"}] * 5 + [{"scene": "b"}] * 2 + [{}]
    assert gallery.varied(range(8), records, 4) == [0, 1, 5, 7]


def test_every_suspect_box_has_its_row_its_picture_and_its_whole_path(work, command, browser):
    CONFIGURED["detection"](work)
    summary = configure_detector(work, m={"steps": 15}).build("models/m")["summary"]
    page, count = opened_report(work, command, browser), summary["n_suspects"]
    assert count > 20
    table = page.locator("details:has-text('look missing or wrong')")
    assert table.locator("tbody tr").count() == min(count, 60)
    assert (f"the other {count - 60}" in table.inner_text()) == (count > 60)
    assert page.locator(".gallery").last.locator("figure").count() == min(count, 60)
    cut = "(cells) => cells.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert table.locator("td").evaluate_all(cut) == 0


@pytest.mark.parametrize(
    ("value", "text"), [(1234.4, "1,234"), (0.84615, "0.846"), (1.0, "1"), (2e-5, "0.00002")]
)
def test_a_headline_figure_has_no_exponent(value, text):
    assert shipping.plain(value) == text
