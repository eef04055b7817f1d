"""Downloads, through the real client, from a hub on loopback."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_api

from support.work import CLASSIFIER, PHOTOS
from trainmake.errors import UserError
from trainmake.pipeline.worker import Worker
from trainmake.stages.source import Download

COMMIT = "a" * 40
WHOLE = {"config.json": "{}", "model.safetensors": "weights", "preprocessor_config.json": "[]"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        status, headers, body = 404, {}, hub.files.get(path.rpartition("/")[2])
        if hub.failure and path.endswith(hub.failing):
            (status, headers), body = hub.failure, None
        elif "/tree/" in path and hub.lists:
            about = {"type": "file", "oid": COMMIT}
            body = json.dumps([about | {"path": n, "size": len(t)} for n, t in hub.files.items()])
        elif "/revision/" in path:
            body = json.dumps({"id": "some/one", "sha": COMMIT})
        self.send_response(status if body is None else 200)
        data = (body or "").encode()
        headers = headers | {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *words):
        pass


@pytest.fixture
def hub(work, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.lists, server.failure = dict(WHOLE), False, None
        server.failing = ""
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(work.folder / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        yield server
        server.shutdown()


def download(work, **config):
    """The fingerprint and the files of the one download in the config."""
    config = config or {"models": {"m": CLASSIFIER | {"network": "some/one"}}}
    graph = work.configure(datasets=PHOTOS, **config).graph()
    (stage,) = (each for each in graph.listed if isinstance(each, Download))
    meta = stage.identify(Worker.of(graph.plan, 1))
    return meta.fingerprint, set(meta.inputs["data"].files)


def forget(*folders):
    for folder in folders:
        shutil.rmtree(folder)


def test_a_mirror_without_a_listing_and_the_cache_alone_give_the_hubs_fingerprint(
    work, hub, monkeypatch
):
    hub.lists = True
    listed = download(work)
    assert listed[1] == set(WHOLE)
    forget("results", "cache")
    hub.lists = False
    assert download(work) == listed
    forget("results")
    hub.files = {}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert download(work) == listed


def test_a_work_folder_keeps_the_files_that_it_first_used(work, hub):
    hub.files["tokenizer.json"], hub.lists = "0", True
    first = download(work)
    assert "tokenizer.json" in first[1]
    forget("cache")
    hub.lists = False
    assert download(work) == first
    Path(f"cache/models--some--one/snapshots/{COMMIT}/later.json").write_text("1")
    assert download(work) == first


def test_shards_and_trusted_code_are_fetched_by_name(work, hub, capfd):
    hub.files = {
        "config.json": json.dumps({"auto_map": {"AutoModel": "net.Net"}}),
        "model.safetensors.index.json": json.dumps({"weight_map": {"a": "1.safetensors"}}),
        "1.safetensors": "weights",
        "net.py": "from .layers import Block",
        "layers.py": "from .net import SIZE",
    }
    entry = {"data": "photos", "backbone": "some/one", "trust_remote_code": True}
    assert download(work, features={"f": entry})[1] == set(hub.files)
    assert "has no preprocessor_config.json" in capfd.readouterr().err


@pytest.mark.parametrize("status", [403, 500, 503])
def test_a_file_that_the_hub_fails_to_send_is_not_taken_for_a_missing_one(
    work, hub, status, monkeypatch
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.failure, hub.failing = (status, {}), "preprocessor_config.json"
    with pytest.raises(UserError, match=str(status)):
        download(work)
    hub.failure = None
    assert download(work)[1] == set(WHOLE)


def test_a_failure_names_the_configs_key_and_its_cause(work, hub):
    del hub.files["model.safetensors"]
    with pytest.raises(UserError, match=r"^models\.m\.network: .* it has no model\.safetensors"):
        download(work)
    forget("cache")
    hub.failure = 403, {"X-Error-Code": "GatedRepo"}
    with pytest.raises(UserError, match=r"'some/one' is gated\. Ask for access.*hf auth login"):
        download(work)
