"""Uploads, and a file that passes through several im-business pods."""

import base64
import os
import urllib.parse

from common import check, passed, request


def tus(token):
    return {"Authorization": f"Bearer {token}", "Tus-Resumable": "1.0.0"}


def begin_upload(url, token, length):
    """Returns the path of a new upload for bob."""
    metadata = ",".join(
        f"{key} {base64.b64encode(value).decode()}" for key, value in [("to", b"bob"), ("filename", b"a.bin")]
    )
    created = request(f"{url}/files", "POST", b"", tus(token) | {"Upload-Length": length, "Upload-Metadata": metadata})
    return urllib.parse.urlsplit(created[0]["Location"]).path


def append(url, token, offset, content):
    chunk = {"Upload-Offset": offset, "Content-Type": "application/offset+octet-stream"}
    request(url, "PATCH", content, tus(token) | chunk)


def attach(release):
    """Uploads half a file to each pod. Returns a check that every pod serves all of it."""
    namespace, content = release.namespace, os.urandom(300_000)
    first, second = sorted(release.pods("business"))
    token = release.token("alice")
    with namespace.forward(first, 8080) as url:
        path = begin_upload(url, token, len(content))
    for name, start, end in [(first, 0, 100_000), (second, 100_000, len(content))]:
        with namespace.forward(name, 8080) as url:
            append(url + path, token, start, content[start:end])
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
