"""Attachments, on disk and in a real S3-compatible server, uploaded by the stock tus client."""

import base64
import hashlib
import io
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from tusclient.client import TusClient
from tusclient.exceptions import TusCommunicationError

from support.api import http, unique
from support.s3 import Seaweed
from support.uploads import MIB, download, file_id, link, on_disk, share, upload, uploader
from support.waiting import PATIENCE, until
from support.websocket import Socket

ORIGIN = "https://app.example.com"
CONTENT = random.Random(5).randbytes(5 * MIB + 123)
UNHURRIED = {"bytes_per_second": 2**30}


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


class Storage:
    def __init__(self, store, seaweed):
        self.store, self.seaweed = store, seaweed

    def deploy(self, deploy, businesses=1, **settings):
        bucket = self.seaweed.settings() if self.seaweed else {}
        return deploy(self.store, {"attachments": bucket | settings}, businesses=businesses)

    def holds(self, longline, file):
        return bool(self.seaweed.objects(file) if self.seaweed else on_disk(longline, file))


@pytest.fixture(scope="module", params=["sqlite-disk", "postgres-disk", "postgres-s3"])
def storage(request):
    store, place = request.param.split("-")
    return Storage(store, request.getfixturevalue("seaweed") if place == "s3" else None)


@pytest.fixture(scope="module")
def longline(deploy_for_module, storage):
    return storage.deploy(deploy_for_module, businesses=2, allowed_origins=[ORIGIN], **UNHURRIED)


@pytest.fixture
def group(longline):
    return longline.api.group("alice", "bob")


def tus(longline, user="alice", **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return {"Tus-Resumable": "1.0.0", "Authorization": f"Bearer {longline.token(user)}"} | named


def create(longline, conversation, length, **options):
    metadata = f"conversation {base64.b64encode(conversation.encode()).decode()}"
    headers = tus(longline, upload_length=length, upload_metadata=metadata, **options)
    return http.post(f"{longline.public_url}/files", headers=headers)


def begin(longline, conversation, length):
    return longline.public_url + create(longline, conversation, length).headers["location"]


def patch(longline, url, offset, content, user="alice"):
    headers = tus(longline, user, upload_offset=offset, content_type="application/offset+octet-stream")
    return http.patch(url, headers=headers, content=content)


def test_a_file_goes_from_one_member_to_another(longline, storage, group):
    tail = longline.tail("bob")
    file, seq = share(longline, "alice", group, CONTENT, filename="bericht ü.pdf", filetype="application/pdf")
    [attachment] = tail.wait_for(conversation=group, seq=seq)["attachments"]
    expected = {"id": file, "name": "bericht ü.pdf", "content_type": "application/pdf", "size": len(CONTENT)}
    assert expected.items() <= attachment.items()
    assert download(longline, "bob", file) == CONTENT
    assert storage.holds(longline, file)
    assert bool(on_disk(longline, file)) == (storage.seaweed is None)
    tail.kill()


def test_an_empty_file(longline, group):
    file = file_id(begin(longline, group, 0))
    longline.api.send("alice", "", conversation=group, attachments=[{"id": file}])
    assert download(longline, "bob", file) == b""


def test_an_upload_resumes_on_another_instance_after_kill_9(longline, group):
    first, other = longline.businesses[0], longline.businesses[-1]
    begun = uploader(longline, "alice", CONTENT, conversation=group)
    begun.upload(stop_at=2 * MIB)
    first.kill()
    # On SQLite, the other instance is the same one started again.
    if other is first:
        first.start()
    try:
        resumed = uploader(longline, "alice", CONTENT, url=begun.url.replace(first.public_url, other.public_url))
        assert resumed.offset == 2 * MIB
        resumed.upload()
    finally:
        longline.start()
    longline.api.send("alice", "", conversation=group, attachments=[{"id": file_id(begun.url)}])
    assert download(longline, "bob", file_id(begun.url)) == CONTENT


def test_what_arrived_before_a_request_broke_off_is_kept(longline, group):
    url = begin(longline, group, len(CONTENT))
    headers = tus(longline, host="longline", upload_offset=0, content_type="application/offset+octet-stream")
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"content-length": len(CONTENT)}).items())
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE) as connection:
        connection.sendall(f"PATCH {urlsplit(url).path} HTTP/1.1\r\n{lines}\r\n".encode() + CONTENT[: 3 * MIB])
    offset = lambda: int(http.head(url, headers=tus(longline)).headers["upload-offset"])
    until("the bytes to be stored", lambda: offset() == 3 * MIB)
    uploader(longline, "alice", CONTENT, url=url).upload()
    longline.api.send("alice", "", conversation=group, attachments=[{"id": file_id(url)}])
    assert download(longline, "bob", file_id(url)) == CONTENT


def test_tus_refusals(longline, group):
    options = http.options(f"{longline.public_url}/files")
    assert (options.status_code, options.headers["tus-max-size"]) == (204, str(100 * MIB))
    assert create(longline, group, 100 * MIB + 1).status_code == 413
    assert http.post(f"{longline.public_url}/files").status_code == 412
    url = begin(longline, group, 10)
    assert patch(longline, url, 3, b"abc").status_code == 409
    assert patch(longline, url, 0, b"eleven byte").status_code == 413
    assert http.patch(url, headers=tus(longline, upload_offset=0), content=b"abc").status_code == 415
    assert patch(longline, url, 0, b"abc").headers["upload-offset"] == "3"
    unfinished = {"from": "alice", "conversation": group, "attachments": [{"id": file_id(url)}]}
    assert longline.api.raw.post("/v1/messages", json=unfinished).status_code == 409


def test_an_upload_takes_a_members_own_valid_token(longline, group):
    assert create(longline, group, 1, Authorization="Bearer nonsense").status_code == 401
    assert create(longline, group, 1, Authorization=f"Bearer {longline.token('alice', exp=1)}").status_code == 401
    assert create(longline, group, 1, user="outsider").status_code == 403
    url = begin(longline, group, 3)
    assert patch(longline, url, 0, b"abc", user="bob").status_code == 404
    assert patch(longline, url, 0, b"abc").status_code == 204
    elsewhere = longline.api.group("alice")
    for sender, conversation, status in [("bob", group, 404), ("alice", elsewhere, 400)]:
        message = {"from": sender, "conversation": conversation, "attachments": [{"id": file_id(url)}]}
        assert longline.api.raw.post("/v1/messages", json=message).status_code == status


def test_a_revoked_token_uploads_nothing(longline):
    user = unique("user")
    group, token = longline.api.group(user), longline.token(user)
    longline.api.post(f"/v1/users/{user}/revoke")
    assert create(longline, group, 1, Authorization=f"Bearer {token}").status_code == 401


def test_the_backend_uploads_for_a_user_with_its_key(longline, group):
    client = TusClient(f"{longline.api.url}/files?as=alice", {"Authorization": f"Bearer {longline.config['api_key']}"})
    transfer = client.uploader(file_stream=io.BytesIO(b"an invoice"), metadata={"conversation": group})
    transfer.upload()
    longline.api.send("alice", "", conversation=group, attachments=[{"id": file_id(transfer.url)}])
    assert download(longline, "bob", file_id(transfer.url)) == b"an invoice"


def test_only_configured_origins_may_upload_from_a_page(longline, group):
    def preflight(origin):
        asked = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "authorization"}
        return http.options(f"{longline.public_url}/files/x", headers={"Origin": origin, **asked}).headers

    allowed = preflight(ORIGIN)
    assert allowed["access-control-allow-origin"] == ORIGIN
    assert "PATCH" in allowed["access-control-allow-methods"]
    assert "authorization" in allowed["access-control-allow-headers"]
    assert "access-control-allow-origin" not in preflight("https://other.example.com")
    assert "location" in create(longline, group, 1, origin=ORIGIN).headers["access-control-expose-headers"]


def test_ranges(longline, group):
    url, size = link(longline, "bob", share(longline, "alice", group, CONTENT)[0]), len(CONTENT)
    cases = {
        "0-0": (0, 0),
        f"{MIB - 5}-{3 * MIB + 5}": (MIB - 5, 3 * MIB + 5),
        f"{MIB}-{2 * MIB - 1}": (MIB, 2 * MIB - 1),
        f"{5 * MIB}-": (5 * MIB, size - 1),
        "-200": (size - 200, size - 1),
        f"{size - 1}-{2 * size}": (size - 1, size - 1),
    }
    for asked, (first, last) in cases.items():
        answer = http.get(url, headers={"Range": f"bytes={asked}"})
        assert (answer.status_code, answer.headers["content-range"]) == (206, f"bytes {first}-{last}/{size}")
        assert answer.content == CONTENT[first : last + 1]
    beyond = http.get(url, headers={"Range": f"bytes={size}-"})
    assert (beyond.status_code, beyond.headers["content-range"]) == (416, f"bytes */{size}")


def test_a_file_of_many_small_parts(longline, group):
    file, _ = share(longline, "alice", group, CONTENT[:700], chunk=10)
    assert download(longline, "bob", file) == CONTENT[:700]


def test_only_those_who_see_the_message_get_a_link(longline, group):
    api = longline.api
    api.post(f"/v1/groups/{group}/members", {"users": ["gone"]})
    api.delete(f"/v1/groups/{group}/members/gone")
    file, _ = share(longline, "alice", group, b"private")
    unsent = upload(longline, "alice", b"a draft", conversation=group)
    api.post(f"/v1/groups/{group}/members", {"users": ["late"]})
    for user, which in [("outsider", file), ("gone", file), ("late", file), ("bob", unsent)]:
        assert api.raw.get(f"/v1/files/{which}/link", params={"as": user}).status_code == 404
    for user, expected in [("bob", f"/downloads/{file}?".encode()), ("late", b"no such file")]:
        with Socket(longline.gateways[0], longline.token(user)) as client:
            client.ask_for_link(file)
            client.read_until(expected)


def test_a_link_that_is_changed_opens_nothing(longline, group):
    file, other = share(longline, "alice", group, b"one")[0], share(longline, "alice", group, b"two")[0]
    url = link(longline, "bob", file)
    for changed in [url.replace(file, other), url.replace("expires=", "expires=9"), url[:-2]]:
        assert http.get(changed).status_code == 403
    assert http.get(url.partition("?")[0]).status_code == 400


@pytest.mark.parametrize(
    ("declared", "served", "disposition"),
    [
        ("text/html", "application/octet-stream", "attachment"),
        ("image/svg+xml", "application/octet-stream", "attachment"),
        ("image/png, text/html", "application/octet-stream", "attachment"),
        ("image/png", "image/png", "inline"),
    ],
)
def test_uploaded_markup_cannot_run(longline, group, declared, served, disposition):
    markup = b'<svg xmlns="http://www.w3.org/2000/svg"><script>document.title = "ran"</script></svg>'
    file, _ = share(longline, "alice", group, markup, filetype=declared, filename='a"\r\nb: c.html')
    headers = http.get(link(longline, "bob", file)).headers
    assert headers["content-type"] == served
    assert headers["content-disposition"] == f"{disposition}; filename*=UTF-8''a%22%0D%0Ab%3A%20c%2Ehtml"
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["content-security-policy"] == "default-src 'none'; sandbox"


def test_recalled_and_terminated_files_are_removed(longline, storage, group):
    (kept, _), (recalled, seq) = share(longline, "alice", group, b"kept"), share(longline, "alice", group, b"recalled")
    url, terminated = link(longline, "bob", recalled), upload(longline, "alice", b"no", conversation=group)
    assert storage.holds(longline, recalled) and storage.holds(longline, terminated)
    longline.api.append("alice", group, type="recall", target=seq)
    assert http.get(url).status_code == 404
    assert http.delete(f"{longline.public_url}/files/{terminated}", headers=tus(longline)).status_code == 204
    assert http.delete(f"{longline.public_url}/files/{kept}", headers=tus(longline)).status_code == 409
    until("both to go", lambda: not storage.holds(longline, recalled) and not storage.holds(longline, terminated))
    assert download(longline, "bob", kept) == b"kept"


def test_abandoned_uploads_are_removed(deploy, storage):
    longline = storage.deploy(deploy, abandon_after="3s")
    group = longline.api.group("alice", "bob")
    sent, _ = share(longline, "alice", group, b"sent")
    unsent, unfinished = upload(longline, "alice", b"unsent", conversation=group), begin(longline, group, 10)
    patch(longline, unfinished, 0, b"half")
    abandoned = lambda: [storage.holds(longline, file) for file in (unsent, file_id(unfinished))]
    assert all(abandoned())
    until("both to go", lambda: not any(abandoned()))
    assert http.head(unfinished, headers=tus(longline)).status_code == 404
    assert download(longline, "bob", sent) == b"sent"


def test_memory_does_not_grow_with_a_files_size(deploy, storage):
    longline = storage.deploy(deploy, **UNHURRIED)
    group, block = longline.api.group("alice", "bob"), CONTENT[:MIB]

    def peak_after(mebibytes):
        url = begin(longline, group, mebibytes * MIB)
        assert patch(longline, url, 0, (block for _ in range(mebibytes))).status_code == 204
        longline.api.send("alice", "", conversation=group, attachments=[{"id": file_id(url)}])
        received = hashlib.sha256()
        with http.stream("GET", link(longline, "bob", file_id(url))) as answer:
            for piece in answer.iter_raw():
                received.update(piece)
        assert received.digest() == hashlib.sha256(block * mebibytes).digest()
        return longline.businesses[0].peak_memory()

    small = peak_after(10)
    assert peak_after(100) - small < 30 * MIB


def test_a_link_expires(deploy):
    longline = deploy(config={"attachments": {"link_lifetime": "1s"}})
    file, _ = share(longline, "alice", longline.api.group("alice"), b"brief")
    granted = longline.api.get(f"/v1/files/{file}/link")
    until("the link to expire", lambda: http.get(longline.public_url + granted["url"]).status_code == 403)
    assert time.time() * 1000 >= granted["expires_at"]


def test_the_size_limit_can_be_set(deploy):
    longline = deploy(config={"attachments": {"max_bytes": 1000}})
    upload(longline, "alice", CONTENT[:1000], to="bob")
    with pytest.raises(TusCommunicationError) as refusal:
        upload(longline, "alice", CONTENT[:1001], to="bob")
    assert refusal.value.status_code == 413


def test_a_user_has_at_most_100_unsent_uploads(deploy):
    longline = deploy()
    group = longline.api.group("alice", "bob")
    urls = [begin(longline, group, 0) for _ in range(100)]
    refused = create(longline, group, 0)
    assert (refused.status_code, refused.json()["code"]) == (409, "full")
    assert create(longline, group, 0, user="bob").status_code == 201
    longline.api.send("alice", "", conversation=group, attachments=[{"id": file_id(urls[0])}])
    assert create(longline, group, 0).status_code == 201


def test_a_user_over_their_rate_is_told_when_to_retry_and_others_go_on(deploy):
    longline = deploy(config={"attachments": {"bytes_per_second": 1000}})
    group = longline.api.group("alice", "bob")
    url = begin(longline, group, MIB)
    with ThreadPoolExecutor() as pool:
        # Minutes' worth, so that this request is still being held back when the test ends it.
        slowed = pool.submit(patch, longline, url, 0, CONTENT[:300_000])
        refused = until("a refusal", lambda: [each for each in [create(longline, group, 1)] if each.is_error])[0]
        assert (refused.status_code, refused.json()["code"]) == (429, "rate_limited")
        assert int(refused.headers["retry-after"]) > 0
        assert create(longline, group, 1, user="bob").status_code == 201
        assert not slowed.done()
        longline.kill()


def test_a_bucket_that_refuses_the_keys_is_a_retryable_error(deploy, seaweed):
    longline = deploy(config={"attachments": seaweed.settings() | {"s3_secret_access_key": "wrong"}})
    url = begin(longline, longline.api.group("alice"), 3)
    answer = patch(longline, url, 0, b"abc")
    assert (answer.status_code, answer.json()["code"]) == (503, "unavailable")
    assert http.head(url, headers=tus(longline)).headers["upload-offset"] == "0"


def test_files_on_disk_can_be_copied_into_a_bucket(deploy, seaweed):
    longline = deploy()
    file, _ = share(longline, "alice", longline.api.group("alice"), CONTENT)
    [folder] = on_disk(longline, file)
    for part in folder.iterdir():
        http.put(f"{seaweed.bucket_url}{folder.name}/{part.name}", content=part.read_bytes()).raise_for_status()
        part.unlink()
    longline.configure({"attachments": seaweed.settings()})
    longline.restart()
    assert download(longline, "alice", file) == CONTENT


def test_a_client_that_cannot_send_patch_overrides_the_method(longline, group):
    url = begin(longline, group, 3)
    headers = tus(longline, upload_offset=0, content_type="application/offset+octet-stream")
    answer = http.post(url, headers=headers | {"X-HTTP-Method-Override": "PATCH"}, content=b"abc")
    assert (answer.status_code, answer.headers.get("upload-offset")) == (204, "3")


def test_head_gives_back_the_metadata(longline, group):
    transfer = uploader(longline, "alice", b"abc", conversation=group, filename="ü.txt", filetype="text/plain")
    transfer.upload()
    pairs = http.head(transfer.url, headers=tus(longline)).headers.get("upload-metadata", "").split(",")
    assert set(pairs) == set(transfer.encode_metadata())
