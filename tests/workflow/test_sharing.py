"""Work that is shared through a remote: a plain folder, and a real S3 server."""

import contextlib
import http.server
import json
import re
import shutil
import subprocess
import threading
import uuid
from pathlib import Path

import fsspec
import pytest

from support import s3
from support.work import (
    CHAIN,
    PHOTOS,
    POOLED,
    SPLAT,
    STORE,
    Work,
    computed,
    errors,
    trained,
    wait_until,
)
from trainmake.artifact.meta import Meta
from trainmake.artifact.remote import Remote, Unsound
from trainmake.artifact.transfer import Transfer
from trainmake.errors import UserError
from trainmake.train.run import runs


class Place:
    """A remote, with its files as a test may tamper with them."""

    def __init__(self, url, files, server=None):
        self.url, self.files, self.server = url, files, server

    def use(self, work):
        (work.folder / "config.local.yaml").write_text(f"remote: {self.url}")
        work.env = work.env | (self.server.env if self.server else {})
        return work

    def pack_of(self, work, cache):
        """The path of the cache's only pack."""
        packs = STORE.entry(work.meta(cache)["fingerprint"]).packs()
        (pack,) = (Path(name) for name in packs if name.endswith(".pack"))
        return f"{self.url}/objects/{pack.stem}"

    def count(self, folder):
        return len(self.files.glob(f"{self.url}/{folder}/*"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (started := s3.Server(tmp_path_factory.mktemp("s3"))).start()
    yield started
    started.stop()


@pytest.fixture
def folder(tmp_path):
    return Place(str(tmp_path / "remote"), fsspec.filesystem("file"))


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    return Place(f"s3://bucket/{uuid.uuid4().hex}", server.files, server)


on_s3 = [pytest.mark.long, pytest.mark.xdist_group("s3")]


@pytest.fixture(params=["folder", pytest.param("bucket", marks=on_s3)])
def remote(request):
    return request.getfixturevalue(request.param)


def colleague(work, name="elsewhere"):
    """The same config and data at another path, with no results."""
    other = work.folder.parent / name
    shutil.copytree(work.folder, other, ignore=shutil.ignore_patterns("results", ".snakemake"))
    (found := Work(other)).env = work.env
    return found


def built(work, capfd, *targets):
    capfd.readouterr()
    work.build(*targets)
    return capfd.readouterr().err


def assert_sound(work):
    with contextlib.chdir(work.folder):
        assert all(entry.intact() for entry in STORE.entries() if entry.meta())


def test_a_second_folder_computes_nothing(chain, remote, command, capfd):
    assert "Sent 0 entries" not in remote.use(chain).trainmake("push")
    assert "Sent 0 entries (0 B)" in command("push")
    other = colleague(chain)
    (other.folder / "config.yaml").write_text(
        json.dumps(CHAIN | {"features": {"pooled": POOLED | {"shards": 2}}})
    )  # with `precision: auto`
    said = built(other, capfd, "student.onnx")
    assert (computed(said), trained(said)) == (0, False)
    assert other.read("student.onnx") == chain.read("student.onnx")
    assert other.meta("student.onnx")["run"] == chain.meta("student.onnx")["run"]
    with contextlib.chdir(other.folder):
        command("verify", "results/student.onnx")


def test_auto_takes_the_precision_of_the_remotes_work(work, folder, command, capfd):
    folder.use(work.photos()).configure(precision="bf16", datasets=PHOTOS, models={"m": SPLAT})
    work.build("models/m")
    command("push")
    other = colleague(work).configure(precision="auto", datasets=PHOTOS, models={"m": SPLAT})
    assert not trained(built(other, capfd, "models/m"))
    assert other.meta("models/m")["summary"]["phases"][0]["precision"] == "bf16"


def test_a_half_trained_run_continues_elsewhere_to_the_same_bytes(work, remote, command, capfd):
    remote.use(work.photos().splat(phases=[{"steps": 5}, {"steps": 12}], chunk_steps=7))
    work.build("models/splat/chunks/12")
    assert "splat at step 12 is unfinished" in command("push")
    assert remote.count("runs") == 0
    assert "Sent the checkpoint of splat at step 12" in command("push", "--unfinished")
    said = built(other := colleague(work), capfd, "models/splat")
    assert re.findall(r"continuing from step (\d+)", said) == ["12"]
    work.build("models/splat")
    for name in work.meta("models/splat")["files"]:
        assert other.read(f"models/splat/{name}") == work.read(f"models/splat/{name}")


def test_pull_fills_the_store_for_working_offline(chain, folder, command, capfd):
    folder.use(chain)
    command("tag", "v1")
    command("push")
    with contextlib.chdir((other := colleague(chain)).folder):
        assert "The tag v1 is in results/tags/v1" in command("pull")
        command("verify", "results/tags/v1/student.onnx")
        assert "Fetched 0 B" in command("pull")
    shutil.rmtree(folder.url)
    said = built(other, capfd, "student.onnx")
    assert (computed(said), trained(said)) == (0, False)


def test_another_tag_of_the_same_name_is_refused(splats, folder, command):
    folder.use(splats)
    command("tag", "v1")
    command("push", "v1")
    command("tag", "v1", "--remove")
    splats.splat(lr=0.003).build("splat.onnx")
    command("tag", "v1")
    command("tag", "v2")
    for words in (["push"], ["pull", "v1"]):
        assert "the tag v1 here is not the remote's" in command(*words, ok=False)
    assert folder.count("tags") == 2
    assert "Did you mean 'v1'" in command("pull", "v11", ok=False)


def test_a_tag_that_is_not_whole_is_not_sent_and_one_that_was_harmed_is_sent_again(
    splats, folder, command
):
    folder.use(splats)
    command("tag", "v1")
    assert "nothing has been pushed" in command("pull", ok=False)
    fingerprint = splats.meta("index/photos")["fingerprint"]
    (record := STORE.entry(fingerprint).folder / "meta.json").rename("aside")
    assert "the tag v1 was not sent: its index" in command("push", "v1", ok=False)
    Path("aside").rename(record)
    command("push", "v1")
    facts = json.loads(splats.read("tags/v1/tag.json"))["files"]["config.yaml"]
    Path(folder.url, "objects", facts["sha256"]).write_bytes(bytes(facts["bytes"]))
    Path(folder.url, "entries", f"{fingerprint}.json").unlink()
    other = colleague(splats)
    assert "config.yaml on the remote is damaged" in other.trainmake("pull", "v1", ok=False)
    command("push", "v1")
    Path(folder.url, "entries", f"{fingerprint}.json").unlink()
    assert "the remote lacks its index" in other.trainmake("pull", "v1", ok=False)


@pytest.mark.parametrize("harm", ["flipped", "missing", "record"])
def test_harm_on_the_remote_is_never_used_and_a_push_mends_it(splats, remote, command, capfd, harm):
    remote.use(splats)
    command("push")
    path = remote.pack_of(splats, "images/photos/crop16")
    if harm == "missing":
        remote.files.rm(path)
    elif harm == "flipped":
        data = remote.files.cat(path)
        remote.files.pipe(path, data[:-1] + bytes([data[-1] ^ 1]))
    else:
        fingerprint = splats.meta("images/photos/crop16")["fingerprint"]
        remote.files.pipe(f"{remote.url}/entries/{fingerprint}.json", b'{"form')
    with contextlib.chdir((other := colleague(splats)).folder):
        assert "so it is not used" in command("pull", ok=False)
        assert_sound(other)
        said = built(other, capfd, "splat.onnx")
        assert (computed(said), trained(said)) == (24, False)
        assert "Sent 1 entries" in command("push")
    with contextlib.chdir(colleague(splats, "third").folder):
        command("pull")


@pytest.mark.parametrize(
    "name", ["../outside", "/tmp/outside", "a/../../outside", "work/x", "", "meta.json"]
)
def test_an_entry_can_write_nothing_outside_its_folder(work, folder, name):
    entry = STORE.entry((meta := Meta.begin("thing", 1, {}, {})).fingerprint)
    entry.folder.mkdir(parents=True)
    (entry.folder / "file").write_text("text")
    record = entry.finish(meta, {}, {}).model_dump()
    (transfer := Transfer(STORE, Remote(folder.url))).send(entry)
    transfer.remote.write(
        f"entries/{entry.fingerprint}", record | {"files": {name: record["files"]["file"]}}
    )
    entry.remove()
    with pytest.raises(Unsound):
        transfer.fetch(entry)
    assert [path.name for path in STORE.root.iterdir()] == ["locks"]


def test_a_damaged_file_is_not_sent(splats, folder, command):
    folder.use(splats)
    stored = STORE.entry(splats.meta("splat.onnx")["fingerprint"]).folder / "model.onnx"
    stored.write_bytes(bytes(stored.stat().st_size))
    assert "is damaged, so it was not sent" in command("push", ok=False)


def start(work, *words):
    with (log := work.folder / f"{uuid.uuid4().hex}.log").open("w") as file:
        command = [work.python, "-m", "trainmake", *words]
        process = subprocess.Popen(command, cwd=work.folder, env=work.env, stdout=file, stderr=file)
    process.log = log
    return process


def large_entry(megabytes):
    """A tag whose lineage is one cache of that size, in several files."""
    entry = STORE.entry((meta := Meta.begin("cache", 1, {"size": megabytes}, {})).fingerprint)
    entry.folder.mkdir(parents=True)
    for name, size in {"a": 1, "b": megabytes, "c": 2}.items():
        with (entry.folder / name).open("wb") as file:
            file.write(name.encode())
            file.truncate(size * 10**6)
    lineage = {entry.fingerprint: entry.finish(meta, {}, {}).model_dump()}
    (tag := Path(f"results/tags/t{megabytes}")).mkdir(parents=True)
    record = {"format": 1, "made": "2026", "exports": [], "files": {}, "lineage": lineage}
    (tag / "tag.json").write_text(json.dumps(record))
    return tag.name


@pytest.mark.slow
def test_kills_during_push_and_pull_leave_both_sides_sound_and_repeat_no_file(work, remote):
    remote.use(work.photos().splat())
    tag = large_entry(300)
    pushing = start(work, "push", tag, "--with-work")
    wait_until(lambda: remote.count("objects"), pushing)
    pushing.kill()
    assert pushing.wait()
    assert remote.count("entries") == remote.count("tags") == 0
    assert "Sent 1 entries (302.0 MB)" in work.trainmake("push", tag, "--with-work")
    pulling = start(other := colleague(work), "pull", tag)
    wait_until(lambda: list(other.results.glob(".store/*/work/arriving/0")), pulling)
    pulling.kill()
    assert pulling.wait()
    assert not list(other.results.glob(".store/*/meta.json"))
    assert "Fetched 302.0 MB" in other.trainmake("pull", tag)
    assert len(list(other.results.glob(".store/*/[abc]"))) == 3
    assert_sound(other)


@pytest.mark.slow
def test_two_may_push_at_once(splats, remote, command):
    remote.use(splats)
    (other := colleague(splats)).build("splat.onnx")  # the same entries, with other records
    for process in [start(each, "push") for each in (splats, other)]:
        assert process.wait() == 0, process.log.read_text()
    with contextlib.chdir((third := colleague(splats, "third")).folder):
        command("pull")
        assert_sound(third)
        assert STORE.entry(splats.meta("splat.onnx")["fingerprint"]).meta()


@pytest.mark.long
@pytest.mark.xdist_group("s3")
def test_a_server_that_stops_midway_stops_no_work_and_shows_no_secret(work, bucket):
    bucket.use(work.photos().splat())
    pushing = start(work, "push", tag := large_entry(300), "--with-work")
    wait_until(lambda: bucket.count("objects"), pushing)
    bucket.server.stop()
    try:
        assert pushing.wait(240) == 1
        (error,) = errors(pushing.log.read_text())
        assert f"the remote {bucket.url} cannot be used" in error
        assert work.snakemake("results/splat.onnx").count("This run goes on without it") == 1
    finally:
        bucket.server.start()
    assert bucket.count("entries") == 0
    work.trainmake("push", tag, "--with-work")
    (other := colleague(work)).trainmake("pull", tag)
    assert_sound(other)
    written = (path for path in work.folder.rglob("*") if path.is_file() and path.name != "b")
    assert not [path for path in written if s3.SECRET.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_folder_that_is_not_mounted_gives_one_warning(work, tmp_path):
    Place(str(tmp_path / "unmounted/remote"), None).use(work.photos().splat(steps=1))
    said = work.snakemake("results/models/splat/chunks/1.json")
    assert said.count("is not there, or not mounted") == 1
    assert runs(STORE)[0].step() == 1


@pytest.mark.parametrize(
    "url",
    [
        "sftp://me:hunter2@host/store",
        "s3://key:a/hunter2@bucket",
        "https://hunter2@host/store",
        "s3://bucket/store?token=hunter2",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(work, url):
    with pytest.raises(UserError, match="a password or token in the URL") as refusal:
        work.configure(remote=url, datasets=PHOTOS).graph()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_snakemakes_own_storage_points_to_remote(work, tmp_path):
    flags = ["--default-storage-provider", "fs", "--default-storage-prefix", str(tmp_path)]
    (error,) = errors(work.photos().splat().snakemake(*flags, ok=False))
    assert "set `remote` in config.yaml" in error


@pytest.mark.long
@pytest.mark.xdist_group("s3")
def test_a_mistyped_bucket_is_no_empty_remote_and_a_tags_record_is_created_once(
    splats, bucket, command
):
    Place(bucket.url.replace("bucket", "bucked"), None, bucket.server).use(splats)
    assert "the bucket bucked is not there" in command("pull", ok=False)
    for value in (1, 2):
        (remote := Remote(bucket.url)).write("tags/v1", {"value": value}, replace=False)
    assert remote.read("tags/v1") == {"value": 1}


def test_an_s3_error_that_passes_is_retried(monkeypatch):
    statuses = [500, 503]

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_read = self.command == "GET" and self.path.endswith(".json")
            self.send_response(status := statuses.pop(0) if is_read and statuses else 200)
            self.send_header("Content-Length", 2 * (status == 200))
            self.end_headers()
            self.wfile.write(b"{}" * (status == 200 and self.command == "GET"))

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "tests")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        assert (Remote("s3://bucket/store").read("tags/v1"), statuses) == ({}, [])
        server.shutdown()


def test_after_the_store_is_deleted_a_push_sends_what_it_can_and_says_what_it_cannot(
    splats, folder, command
):
    folder.use(splats)
    shutil.rmtree(STORE.root)
    assert "the store has lost the training runs of results/models/splat" in command("push")
    assert Path(folder.url, "entries", f"{splats.meta('splat.onnx')['fingerprint']}.json").exists()
