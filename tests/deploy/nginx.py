"""Clients, devices and files through the nginx that tests/deploy/nginx has started."""

import json
import os
import pathlib
import socket
import ssl
import sys
import urllib.error
import urllib.parse

from attachments import append, begin_upload
from common import check, check_bench, passed, request, run, until
from frames import websocket
from loopback import LONGLINE, api, token

SCRATCH = pathlib.Path(sys.argv[1])
HTTP, HTTPS, DEVICES = map(int, sys.argv[2:])
PAGE, GATEWAY = f"http://127.0.0.1:{HTTP}", f"ws://127.0.0.1:{HTTP}/ws"


def carry_traffic():
    for mode, *where in [
        ("direct", f"--url={GATEWAY}"),
        ("devices", f"--url=127.0.0.1:{DEVICES}", f"--api-url={os.environ['API_URL']}"),
    ]:
        figures = json.loads(
            run(LONGLINE, "bench", mode, *where, "--connections=10", "--seconds=2", "--rate=50", "--json")
        )
        check_bench(figures)
        passed(f"{mode}: {figures['delivered']} messages arrive through nginx")


def end_tls():
    trust = ssl.create_default_context(cafile=SCRATCH / "tls.crt")
    with websocket(f"wss://127.0.0.1:{HTTPS}/ws", token("carol"), tls=trust):
        until("carol to be online", lambda: api("/v1/users/carol/presence")["online"], 30)
    passed("a client logs in over TLS")


def carry_a_file():
    # Above the 1 MB that nginx allows by default.
    content, alice = os.urandom(3_000_000), token("alice")
    path = begin_upload(PAGE, alice, len(content))
    append(PAGE + path, alice, 0, content)
    file = path.rpartition("/")[2]
    api("/v1/messages", {"from": "alice", "to": "bob", "client_msg_id": "file", "attachments": [{"id": file}]})
    link = urllib.parse.urlsplit(api(f"/v1/files/{file}/link")["url"])
    check(request(f"{PAGE}{link.path}?{link.query}")[1] == content, "the download differs")
    passed("a file of 3 MB goes up and comes down")


def keep_the_api_private():
    def status(path):
        try:
            request(PAGE + path, headers={"Authorization": f"Bearer {os.environ['LONGLINE__API_KEY']}"})
        except urllib.error.HTTPError as error:
            return error.code
        return 200

    found = [status(path) for path in ("/", "/v1/users/alice/presence", "/metrics")]
    check(found == [200, 404, 404], f"the page, the API and the metrics answer {found}")
    passed("the chat page is served, and the API and the metrics are not")


def pass_on_addresses():
    """The gateway logs the address of each connection that it refuses."""

    def await_refusal(address):
        log = SCRATCH / "im-connect-1.log"
        until(f"{address} in the gateway's log", lambda: f'"{address}"' in log.read_text(), 30)

    with websocket(GATEWAY, "not-a-token", source="127.0.0.2", headers=["X-Forwarded-For: 127.0.0.9"]):
        await_refusal("127.0.0.2")
    with socket.create_connection(("127.0.0.1", DEVICES), 10, ("127.0.0.3", 0)) as device:
        device.sendall(b"not a frame of the protocol")
        await_refusal("127.0.0.3")
    passed("the gateway learns the address of a client and of a device, and not the one that a client claims")


carry_traffic()
end_tls()
carry_a_file()
keep_the_api_private()
pass_on_addresses()
