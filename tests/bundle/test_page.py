"""A bundle's page, in a real browser."""

import functools
import http.server
import re
import shutil
import socket
import subprocess
import threading
from colorsys import rgb_to_hsv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainmake
from support.tasks import configure_deciding, configure_detector, configure_segmenter, scene, strip
from support.work import ROOT, photo, unavailable

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("browser")]
PAGE = Path(trainmake.__file__).with_name("bundle") / "page"


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *words):
        pass


@pytest.fixture
def serve(browser, built, command):
    """A function that bundles a file, and returns its page once that has loaded or failed."""
    if not shutil.which("npm"):
        unavailable("npm is not installed")

    def install(folder):
        shutil.copy(PAGE / "package.json", folder.folder)
        folder.run(["npm", "install", "--no-audit", "--ignore-scripts"])

    runtime = built("npm", install).folder / "node_modules"
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory="out")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    context, problems = browser.new_context(viewport={"width": 390, "height": 800}), []
    context.on("weberror", lambda error: problems.append(error.error))

    def opened(file, without=None, port=server.server_port):
        shutil.rmtree("out", ignore_errors=True)
        command("bundle", f"results/{file}", "out")
        for name in re.findall(r"- `node_modules/(.*)`", Path("out/README.md").read_text()):
            Path("out/node_modules", name).parent.mkdir(parents=True, exist_ok=True)
            Path("out/node_modules", name).symlink_to(runtime / name)
        for path in Path("out").rglob(without or "nothing"):
            path.unlink()
        (page := context.new_page()).goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("#status:not([data-state=loading])")
        return page

    with server:
        yield opened
        context.close()
        server.shutdown()
    assert problems == []


def answered(page, path):
    """Choose the file, and return the rows of the answer."""
    page.set_input_files("input", path)
    page.wait_for_selector(f"#status:not([data-state=working]):has-text('{Path(path).name}')")
    return [row.split() for row in page.locator("#answer li").all_inner_texts()]


def test_the_page_survives_bad_files_cancels_races_and_large_photos(exported, serve):
    exported("classification")
    page, model = serve("m.int8.onnx"), trainmake.load("results/m.int8.onnx")
    day, night = (photo(Path(f"{time}.jpg"), 77, time, (640, 480)) for time in ("day", "night"))
    label, share = answered(page, day)[0]
    assert (label, float(share[:-1]) / 100) == (
        "day",
        pytest.approx(model(day).confidence, abs=0.01),
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.set_input_files("input", [])
    assert page.inner_text("#answer li").startswith("day")
    assert page.is_visible("canvas")

    Path("<b>notes.jpg").write_text("no picture")
    assert answered(page, "<b>notes.jpg") == []
    assert "<b>notes.jpg: it is not a picture" in page.inner_text("#status")
    assert not page.is_visible("canvas")

    Image.open(day).resize((4032, 3024)).save(large := Path("large.jpg"))
    # The processor time of the page's own thread bounds any freeze, and a busy machine does not stretch it.
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.set_input_files("input", large)
    page.wait_for_function(
        "() => document.querySelector('#status').dataset.state === 'done'", polling=200
    )
    metrics = {
        each["name"]: each["value"] for each in devtools.send("Performance.getMetrics")["metrics"]
    }
    assert 0 < metrics["TaskDuration"] < 0.2
    assert page.inner_text("#answer li").startswith("day")

    page.evaluate("""() => {
        window.shown = [];
        new MutationObserver(() => shown.push(answer.firstChild?.firstChild.textContent)).observe(answer, { childList: true });
    }""")
    files = [[path.name, [*path.read_bytes()]] for path in (large, night)]
    page.evaluate(
        """(files) => {
        const input = document.querySelector("input");
        for (const [name, bytes] of files) {
            const chosen = new DataTransfer();
            chosen.items.add(new File([Uint8Array.from(bytes)], name));
            input.files = chosen.files;
            input.dispatchEvent(new Event("change"));
        }
    }""",
        files,
    )
    page.wait_for_selector("#status[data-state=done]:has-text('night.jpg')")
    assert answered(page, night)[0][0] == "night"  # any late reply has come by now
    assert set(page.evaluate("shown")) - {None} == {"night"}


def test_the_camera_gives_answers_until_a_photo_is_chosen_and_a_refusal_is_explained(
    exported, serve
):
    exported("classification")
    page = serve("m.onnx")
    page.context.grant_permissions([])
    page.click("#camera")
    page.wait_for_selector("#status[data-state=error]:has-text('The camera cannot be used')")
    page.context.grant_permissions(["camera"])
    page.click("#camera")
    page.wait_for_selector("#status[data-state=live]")
    assert page.locator("#answer li").count() == 2
    assert answered(page, photo(Path("night.jpg"), 77, "night"))[0][0] == "night"
    assert page.inner_text("#camera") == "Use the camera"


@pytest.mark.parametrize(
    ("without", "said"),
    [
        ("m.onnx", "m.onnx is missing"),
        ("model.json", "model.json is missing"),
        ("*.mjs", "npm install"),
        ("*.wasm", "ort-wasm-simd-threaded.wasm is missing"),
    ],
)
def test_the_page_says_what_is_missing(exported, serve, without, said):
    exported("classification")
    page = serve("m.onnx", without)
    assert said in page.inner_text("#status[data-state=error]")
    assert page.is_disabled("input")


def test_the_page_works_behind_debians_nginx(exported, serve):
    if not (root := ROOT / ".venv-nginx").exists():
        unavailable("nginx is not unpacked; `.ci/run` does that")
    here = exported("classification").folder
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {here}/{kind};" for kind in kinds)
    Path("nginx.conf").write_text(
        f"daemon off; master_process off; pid {here}/pid; events {{}} http {{ {temporary} access_log off;"
        f"include {root}/etc/nginx/mime.types; default_type application/octet-stream;"
        f"server {{ listen 127.0.0.1:{port}; root {here}/out; }} }}"
    )
    words = [root / "usr/sbin/nginx", "-e", "stderr", "-c", here / "nginx.conf"]
    with subprocess.Popen(words) as nginx:
        try:
            page = serve("m.onnx", port=port)
            assert answered(page, photo(Path("night.jpg"), 77, "night"))[0][0] == "night"
        finally:
            nginx.terminate()


def shown(page, task, classes, outputs, colour="white"):
    """Draw given outputs on a plain photo. Return the tags' texts and places, and the list's texts and colours."""
    script = """async ([model, outputs, colour]) => {
        const { show } = await import("./answers.js"), canvas = document.querySelector("canvas"), tags = [];
        const photo = new OffscreenCanvas(800, 800), pen = photo.getContext("2d");
        Object.assign(pen, { fillStyle: colour }).fillRect(0, 0, 800, 800);
        const own = canvas.getContext("2d");
        own.fillRect = (...place) => tags.push({ place });
        own.fillText = (text) => (tags.at(-1).text = text);
        const rows = show(model, { photo: photo.transferToImageBitmap(), outputs, scale: 1 }, canvas);
        return [tags, rows.map((row) => [row.firstChild.textContent, row.style.borderLeftColor])];
    }"""
    model = {"task": task, "classes": classes, "score_threshold": 0.5}
    return page.evaluate(script, [model, outputs, colour])


def test_a_crowd_gets_numbers_that_cover_nothing_and_a_key_with_colours(exported, serve):
    exported("classification")
    corners = [(100 * x + 15, 100 * y + 25) for y in (0, 1, 6, 7) for x in range(8)]
    outputs = {
        "boxes": {"values": [each for x, y in corners for each in (x, y, x + 60, y + 70)]},
        "scores": {"values": [0.9] * 32},
        "labels": {"values": [n % 12 for n in range(32)]},
    }
    names = [f"white piece {n}" for n in range(12)]
    tags, (_, *rows) = shown(serve("m.onnx"), "detection", names, outputs)
    assert len({colour for _, colour in rows}) == 12
    by_number = dict(text.split(". ") for text, _ in rows)
    assert [by_number[tag["text"]] for tag in tags] == [names[n % 12] for n in range(32)]
    assert max(tag["place"][2] for tag in tags) < 100 * 1024 / 800


@pytest.mark.parametrize("under", ["black", "red", "#0030ff", "white"])
def test_a_region_has_its_swatchs_hue_and_saturation_on_any_photo(exported, serve, under):
    exported("classification")
    page, outputs = serve("m.onnx"), {"mask": {"values": list(range(16)), "dims": [1, 4, 4]}}
    _, rows = shown(page, "segmentation", list(map(str, range(16))), outputs, under)
    read = "([x, y]) => [...document.querySelector('canvas').getContext('2d').getImageData(x, y, 1, 1).data]"
    assert len(rows) == 16
    for name, colour in rows:
        found = page.evaluate(read, [256 * each + 128 for each in divmod(int(name), 4)[::-1]])
        swatch = list(map(int, re.findall(r"\d+", colour)))
        assert rgb_to_hsv(*found[:3])[:2] == pytest.approx(rgb_to_hsv(*swatch)[:2], abs=0.09)


def test_the_page_resizes_for_a_regressor(exported, serve):
    exported("regression")
    Image.new("RGB", (300, 200), (200, 90, 90)).save("red.png")
    ((name, value),) = answered(serve("m.onnx"), "red.png")
    wanted = trainmake.load("results/m.onnx")("red.png").values
    assert {name: float(value)} == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("kind", ["photo", "image"])
def test_the_page_draws_a_detectors_boxes_on_their_things(exported, serve, kind):
    configure_detector(exported("detection"), m={"export": {"input": kind}}).build("m.onnx")
    scene(100, (600, 450)).image.save("scene.png")
    page, wanted = serve("m.onnx"), trainmake.load("results/m.onnx")("scene.png")
    page.evaluate(
        "() => { window.drawn = []; CanvasRenderingContext2D.prototype.strokeRect = (...box) => drawn.push(box); }"
    )
    _, *rows = answered(page, "scene.png")
    assert {name: int(count) for *_, name, count in rows} == wanted.counts != {}
    box = wanted.boxes[0]
    found = (
        np.array(page.evaluate("drawn.at(-1)"))
        * 600
        / page.evaluate("document.querySelector('canvas').width")
    )
    assert found == pytest.approx(
        [box.left, box.top, box.right - box.left, box.bottom - box.top], abs=12
    )


@pytest.mark.parametrize("kind", ["photo", "pixels"])
def test_the_page_tints_a_segmenters_classes_and_lists_their_shares(exported, serve, kind):
    configure_segmenter(exported("segmentation"), export={"input": kind}).build("m.onnx")
    _, image, boxes = scene(100, (1024, 768))
    image.save("scene.png")
    page, wanted = serve("m.onnx"), trainmake.load("results/m.onnx")("scene.png")
    shares = {name: float(share[:-1]) / 100 for name, share in answered(page, "scene.png")}
    areas = {name: pixels / wanted.mask.size for name, pixels in wanted.areas.items()}
    assert shares == pytest.approx(areas, abs=0.01)
    read = "([x, y]) => [...document.querySelector('canvas').getContext('2d').getImageData(x, y, 1, 1).data]"
    _, left, top, right, bottom = boxes[0]
    inside, outside = (
        ((left + right) // 2, (top + bottom) // 2),
        (512, int(wanted.mask[:, 512].argmin())),
    )
    tinted = [tuple(page.evaluate(read, at)[:3]) != image.getpixel(at) for at in (inside, outside)]
    assert tinted == [True, False]


def test_the_page_draws_a_generators_pictures(exported, serve):
    exported("generation")
    page = serve("m.onnx")
    page.wait_for_selector("#status[data-state=done]")
    assert (page.is_visible("canvas"), page.is_visible("#camera")) == (True, False)
    first = page.evaluate("document.querySelector('canvas').toDataURL()")
    page.click("#draw")
    page.wait_for_function(
        "(first) => document.querySelector('canvas').toDataURL() !== first", arg=first
    )


def test_the_page_passes_and_fails_parts_as_python_does(exported, serve):
    exported("anomaly")
    page, model = serve("m.int8.onnx"), trainmake.load("results/m.int8.onnx")
    for path, verdict in (
        (min(Path("data/good").glob("*")), "Pass"),
        (min(Path("data/stain").glob("*.jpg")), "Fail"),
    ):
        decision, score, _ = answered(page, path)
        assert (decision[1], float(score[1])) == (
            verdict,
            pytest.approx(model(path).score, rel=0.05),
        )


def test_the_page_fits_a_photo_into_a_canvas_that_is_no_square(exported, serve):
    work = exported("deciding segmenter")
    configure_deciding(work, "segmenter", export={"input": "pixels"}).build("m.onnx")
    strip(101, (150, 210))[0].image.save(path := Path("part.png"))
    answer, rows = trainmake.load("results/m.onnx")(path), answered(serve("m.onnx"), path)
    assert rows[0][1] == ("Fail" if answer.rejected else "Pass")
    assert float(rows[-1][1][:-1]) == pytest.approx(100 * answer.mask.mean(), abs=1)
