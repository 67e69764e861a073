"""A real S3 server, SeaweedFS, that listens on 127.0.0.1 alone and reports to nobody."""

import http.client
import json
import socket
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote

from tests.needs import program

KEY, SECRET = "made-up-key", "made-up-secret"
BUCKET = "memories"
SERVICES = ("master", "volume", "filer", "s3")
# Only there so that a hang fails a test.
TIMEOUT = 180


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Seaweed:
    def __init__(self, folder):
        self.folder, self.weed, self.process = folder, program("weed"), None
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        flags = {
            **self.ports,
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 30,
            "volume.minFreeSpace": "1MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        with (self.folder / "log").open("ab") as log:
            command = [self.weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self._wait_for(self._make_bucket)
        self._wait_for(lambda: self.client().put("ready", b"yes"))

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def client(self, prefix=None):
        from obstore.store import S3Store

        return S3Store(
            BUCKET,
            prefix=prefix,
            endpoint=self.endpoint,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def objects(self, prefix):
        return {item["path"]: item["e_tag"] for page in self.client(prefix).list() for item in page}

    def put(self, key, content):
        """Store an object whose key obstore refuses."""
        assert self._ask_filer("PUT", key, content) == 201

    def _make_bucket(self):
        return self._ask_filer("POST", "") in (201, 409)

    def _ask_filer(self, method, key, content=None):
        """The bucket is a folder under the filer's /buckets."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.ports["filer.port"], timeout=30)) as filer:
            filer.request(method, quote(f"/buckets/{BUCKET}/{key}"), content)
            return filer.getresponse().status

    def _wait_for(self, attempt):
        from obstore.exceptions import BaseError

        deadline = time.monotonic() + TIMEOUT
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, BaseError):
                if attempt():
                    return
            time.sleep(0.1)
        raise AssertionError((self.folder / "log").read_text(errors="replace")[-3000:])
