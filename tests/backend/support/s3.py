"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import secrets
import shutil

import httpx

from .api import http
from .processes import Process, free_port
from .waiting import until


class Seaweed(Process):
    BUCKET = "attachments"

    def __init__(self, folder):
        assert shutil.which("weed"), "SeaweedFS's `weed` is not on the PATH: use tests/backend/run"
        self.keys = {"accessKey": secrets.token_hex(10), "secretKey": secrets.token_hex(20)}
        identity = {"name": "longline", "credentials": [self.keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["master", "volume", "filer", "s3"]
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        # The filer shows the bucket without going through S3, and without a signature.
        self.bucket_url = f"http://127.0.0.1:{ports['filer.port']}/buckets/{self.BUCKET}/"
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        super().__init__(["weed", "server", "-s3", *flags], folder / "weed.log")

    def start(self):
        def ready():
            assert self.running, self.output()
            try:
                stored = http.put(self.bucket_url + "probe", content=b"x" * 4096).is_success
                return stored and http.get(self.endpoint).status_code == 403
            except httpx.TransportError:
                return False

        self.spawn()
        until("SeaweedFS to store a file, and to refuse a request without keys", ready, 90)

    def settings(self):
        """For `[attachments]`."""
        return {
            "s3_bucket": self.BUCKET,
            "s3_endpoint": self.endpoint,
            "s3_access_key_id": self.keys["accessKey"],
            "s3_secret_access_key": self.keys["secretKey"],
        }

    def objects(self, file):
        def names(url):
            answer = http.get(url, params={"limit": 10_000}, headers={"Accept": "application/json"})
            entries = [] if answer.status_code == 404 else answer.json()["Entries"] or []
            return [entry["FullPath"].rpartition("/")[2] for entry in entries]

        folders = [name for name in names(self.bucket_url) if name.startswith(file)]
        return [part for folder in folders for part in names(f"{self.bucket_url}{folder}/")]
