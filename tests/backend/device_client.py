"""A device that a test drives frame by frame, with the backend's calls about it."""

import hashlib
import hmac
import itertools
import socket
import time
import weakref
import zlib
from urllib.parse import quote

from device_codec import ACK, CHUNK, COMMAND, ERROR, HEADER, HEARTBEAT, LOGIN, REPORT, Frame, decode, encode, frame
from support.api import unique
from support.waiting import PATIENCE, until


def now_ms():
    return time.time_ns() // 1_000_000


class Connection:
    def __init__(self, gateway, version=1, *, preamble=b"", tls=None):
        self.socket = socket.create_connection(gateway.tcp_address, PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(preamble)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.close = weakref.finalize(self, self.socket.close)
        self.version, self.ids, self.held = version, itertools.count(1), []

    def pack(self, kind, request_id, /, **fields):
        return frame(self.version, kind, request_id, encode(self.version, kind, fields))

    def send(self, kind, request_id=None, /, **fields):
        request_id = next(self.ids) if request_id is None else request_id
        self.socket.sendall(self.pack(kind, request_id, **fields))
        return request_id

    def read_bytes(self, count):
        data = b""
        while len(data) < count and (more := self.socket.recv(count - len(data))):
            data += more
        return data

    def read(self):
        """The next frame on the socket, or None at its end."""
        if not (header := self.read_bytes(HEADER.size)):
            return None
        magic, version, kind, request_id, length = HEADER.unpack(header)
        assert magic == 0xCAFE, header
        return Frame(version, kind, request_id, decode(version, kind, self.read_bytes(length)))

    def take(self, wanted):
        """The first frame that is wanted. Those before it are held for later."""
        # Heartbeats and resent commands would keep the socket's own timeout from ever passing.
        deadline = time.monotonic() + PATIENCE
        for index in itertools.count():
            if index == len(self.held):
                assert time.monotonic() < deadline, f"waited {PATIENCE} s, and got only {self.held[-3:]}"
                found = self.read()
                assert found, f"the connection closed after {self.held}"
                self.held.append(found)
            if wanted(self.held[index]):
                return self.held.pop(index)

    def answer(self, request_id):
        return self.take(lambda found: found.id == request_id and found.kind in (ACK, ERROR, CHUNK))

    def command(self):
        return self.take(lambda found: found.kind == COMMAND)

    def ask(self, kind, request_id=None, /, **fields):
        return self.answer(self.send(kind, request_id, **fields))

    def call(self, kind, request_id=None, /, **fields):
        """The body of an answer that must not be an error."""
        answer = self.ask(kind, request_id, **fields)
        assert answer.kind != ERROR and answer.version == self.version, answer
        return answer.body

    def refused(self, kind, request_id=None, /, **fields):
        answer = self.ask(kind, request_id, **fields)
        assert answer.kind == ERROR and answer.version == self.version, answer
        return answer.body

    def report(self, data, request_id=None, **fields):
        """Returns its seq."""
        return self.call(REPORT, request_id, **reading(data, **fields))["seq"]

    def chunk(self, **fields):
        """Waits whenever it is told to, as a device must."""
        while (answer := self.ask(CHUNK, **fields)).kind == ERROR:
            assert answer.body["retry_after_ms"], answer
            time.sleep(answer.body["retry_after_ms"] / 1000)
        return answer.body

    def is_served(self):
        return self.ask(HEARTBEAT).kind == ACK

    def farewell(self):
        """Reads to the end, and returns the error that came last."""
        self.held += iter(self.read, None)
        assert self.held and self.held[-1].kind == ERROR, self.held
        self.close()
        return self.held[-1].body


def reading(data, **fields):
    return {"boot_id": "boot", "timestamp": 1_000, "data": data} | fields


def naming(content, name="recording.bin"):
    return {"name": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def part(content, start, stop):
    return naming(content) | {"offset": start, "data": content[start:stop], "crc32": zlib.crc32(content[start:stop])}


class Device:
    """Registers itself."""

    def __init__(self, longline, device_id=None):
        self.longline, self.api, self.id = longline, longline.api, device_id or unique("device")
        self.secret = self.api.post("/v1/devices", {"id": self.id})["secret"]
        self.path, self.timestamp = f"/v1/devices/{quote(self.id, safe='')}", 0

    def login(self, timestamp=None):
        if timestamp is None:
            timestamp = self.timestamp = max(now_ms(), self.timestamp + 1)
        signature = hmac.new(self.secret.encode(), f"{self.id}\n{timestamp}".encode(), "sha256").hexdigest()
        return {"device_id": self.id, "timestamp": timestamp, "signature": signature}

    def connect(self, gateway=0, version=1, **options):
        """Logs in. Gateway -1 is another one than 0 in a cluster."""
        connection = Connection(self.longline.gateways[gateway], version, **options)
        connection.welcome = connection.call(LOGIN, **self.login())
        return connection

    def refusal(self, login=None, gateway=0, version=1, **options):
        connection = Connection(self.longline.gateways[gateway], version, **options)
        connection.send(LOGIN, **(login or self.login()))
        return connection.farewell()

    def reports(self, **query):
        page = self.api.get(f"{self.path}/reports", **query)
        return page["reports"] + (self.reports(**query | {"cursor": page["next"]}) if page["next"] else [])

    def data(self, **query):
        return [report["data"] for report in self.reports(**query)]

    def events(self, kind):
        return [event for event in self.api.events(self.api.get(self.path)["conversation"]) if event["type"] == kind]

    def order(self, data, **fields):
        """Returns the command's id."""
        return self.api.post(f"{self.path}/commands", {"data": data, **fields})["id"]

    def command(self, command_id):
        return self.api.get(f"{self.path}/commands/{command_id}")

    def wait_for_state(self, command_id, state):
        until(f"the command to be {state}", lambda: self.command(command_id)["state"] == state)
        return self.command(command_id)


def publish(longline, content, name="firmware.bin"):
    answer = longline.api.raw.post("/v1/device-files", params={"name": name}, content=content)
    assert answer.status_code == 200, answer.text
    return answer.json()


def uploaded(device):
    """The content of each file that the device has uploaded."""
    links = [device.api.get(f"/v1/files/{event['file']['id']}/link") for event in device.events("device_file")]
    return [device.api.raw.get(link["url"]).content for link in links]
