"""Uploading with the stock tus client, and downloading."""

import io
from urllib.parse import urlsplit

from tusclient.client import TusClient

from .api import http

MIB = 1024 * 1024


def uploader(longline, user, content, *, chunk=MIB, url=None, **metadata):
    """`metadata` has `to` or `conversation`. With `url`, it resumes that upload."""
    client = TusClient(f"{longline.public_url}/files", headers={"Authorization": f"Bearer {longline.token(user)}"})
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    return client.uploader(file_stream=stream, chunk_size=chunk, url=url, metadata=metadata)


def file_id(url):
    return urlsplit(url).path.rpartition("/")[2]


def upload(longline, user, content, **options):
    """Returns the file's id."""
    transfer = uploader(longline, user, content, **options)
    transfer.upload()
    return file_id(transfer.url)


def share(longline, user, conversation, content, **options):
    """Uploads a file and sends it. Returns its id, and the message's seq."""
    file = upload(longline, user, content, conversation=conversation, **options)
    return file, longline.api.send(user, "a file", conversation=conversation, attachments=[{"id": file}])["seq"]


def link(longline, user, file):
    return longline.public_url + longline.api.get(f"/v1/files/{file}/link", **{"as": user})["url"]


def download(longline, user, file):
    answer = http.get(link(longline, user, file))
    assert answer.status_code == 200, answer.text
    return answer.content


def on_disk(longline, file):
    """The folders in which the file's parts are."""
    return list((longline.folder / "data/files").glob(f"{file}-*"))
