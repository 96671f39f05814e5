"""A file that passes through several im-business pods."""

import base64
import os
import urllib.parse

from common import check, passed, request


def attach(release):
    """Uploads half a file to each pod. Returns a check that every pod serves all of it."""
    namespace, content = release.namespace, os.urandom(300_000)
    first, second = sorted(release.pods("business"))
    tus = {"Authorization": f"Bearer {release.token('alice')}", "Tus-Resumable": "1.0.0"}
    metadata = ",".join(
        f"{key} {base64.b64encode(value).decode()}" for key, value in [("to", b"bob"), ("filename", b"a.bin")]
    )
    with namespace.forward(first, 8080) as url:
        created = request(
            f"{url}/files", "POST", b"", tus | {"Upload-Length": len(content), "Upload-Metadata": metadata}
        )
    path = urllib.parse.urlsplit(created[0]["Location"]).path
    for name, start, end in [(first, 0, 100_000), (second, 100_000, len(content))]:
        with namespace.forward(name, 8080) as url:
            chunk = {"Upload-Offset": start, "Content-Type": "application/offset+octet-stream"}
            request(url + path, "PATCH", content[start:end], tus | chunk)
    file = path.rpartition("/")[2]
    release.api("/v1/messages", {"from": "alice", "to": "bob", "client_msg_id": "file", "attachments": [{"id": file}]})

    def download():
        link = urllib.parse.urlsplit(release.api(f"/v1/files/{file}/link")["url"])
        for name in release.pods("business"):
            with namespace.forward(name, 8080) as url:
                check(request(f"{url}{link.path}?{link.query}")[1] == content, f"{name} serves other bytes")

    download()
    passed(f"{release.release}: an upload begun on one pod ends on another, and both serve it")
    return download
