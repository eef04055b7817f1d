"""A real S3 server on loopback: SeaweedFS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

import fsspec

from support.work import unavailable

KEY, SECRET = "tests", "a-secret-that-no-log-may-show"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def _free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Server:
    def __init__(self, folder):
        if not shutil.which("weed"):
            unavailable("the S3 tests need SeaweedFS's `weed`, which conda-forge has")
        self.folder = folder
        self.ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identities = [user | {"actions": ["Admin", "Read", "Write", "List"]}]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    @property
    def files(self):
        endpoint = self.env["AWS_ENDPOINT_URL"]
        return fsspec.filesystem(
            "s3", key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False
        )

    def start(self):
        options = {"dir": ".", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": "s3.json"}
        options |= {"master.telemetry": "false", "master.peers": "none", "s3.port.iceberg": 0}
        options |= {"volume.max": 100, "volume.minFreeSpace": 0, **self.ports}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "server", "-s3", *(f"-{key}={value}" for key, value in options.items())],
                cwd=self.folder,
                env={"PATH": os.environ["PATH"]},
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                socket.create_connection(("127.0.0.1", self.ports["s3.port"])).close()
                self.files.makedirs("bucket", exist_ok=True)
                self.files.pipe("bucket/ready", b"x" * 10_000)
                return
            except OSError:
                assert self.process.poll() is None, (self.folder / "log").read_text()
                assert time.monotonic() < deadline, (self.folder / "log").read_text()
                time.sleep(0.2)

    def stop(self):
        self.process.kill()
        self.process.wait()
