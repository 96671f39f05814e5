#!/usr/bin/env python3
"""A device on version 1 of the protocol in docs/devices.md, with nothing but Python 3.15.

It reports a counter, saves the files that come with a command, uploads NAME for the command
{"upload": NAME}, and answers any other command with its own data. Its secret is in DEVICE_SECRET.
"""

import argparse
import base64
import hashlib
import hmac
import itertools
import json
import logging
import os
import random
import secrets
import socket
import ssl
import struct
import sys
import time
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADER = struct.Struct(">HBBQI")
MAGIC, VERSION = 0xCAFE, 1
LOGIN, HEARTBEAT, REPORT, ACK, COMMAND, ERROR, CHUNK = range(1, 8)
CHUNK_BYTES = 32 * 1024
ANSWER_SECONDS = 15
FINAL_CODES = {"unauthenticated", "disabled", "replaced"}

Body = dict[str, Any]
log = logging.getLogger("device")


class Refused(Exception):
    """One request has failed for good."""


class Dismissed(Exception):
    """Connecting again would not help."""


class Link:
    """A logged-in connection that mends itself."""

    def __init__(self, addresses: list[str], tls: ssl.SSLContext | None, device_id: str, secret: str) -> None:
        self.addresses, self.tls, self.device_id, self.secret = itertools.cycle(addresses), tls, device_id, secret
        self.commands: deque[tuple[int, Body]] = deque()
        self.request_ids = itertools.count(1)
        self.socket: socket.socket | None = None
        self.buffer = bytearray()
        self.heard_at = time.monotonic()
        self.quiet_seconds = 30.0
        self.clock_offset_ms = 0
        self.failures = 0
        self.retry_seconds = 0.0

    def call(self, kind: int, body: Body, request_id: int | None = None) -> Body:
        """Repeats the request under one id until it is answered, which is what makes a repeat harmless."""
        request_id = request_id or next(self.request_ids)
        while True:
            try:
                self.connect()
                answer_kind, answer = self.exchange(kind, request_id, body)
            except OSError as error:
                self.drop(error)
                continue
            if answer_kind != ERROR:
                return answer
            if not answer["retry_after_ms"]:
                raise Refused(f"{answer['code']}: {answer['message']}")
            time.sleep(answer["retry_after_ms"] / 1000)

    def idle(self, seconds: float) -> None:
        """Waits for one frame, at most this long."""
        try:
            self.connect()
            self.receive(min(seconds, self.quiet_seconds))
        except OSError as error:
            self.drop(error)
        # The server pings a silent device well before this, so the way there may be dead.
        if time.monotonic() - self.heard_at > 2 * self.quiet_seconds:
            self.call(HEARTBEAT, {})

    def connect(self) -> None:
        if self.socket:
            return
        host, _, port = next(self.addresses).rpartition(":")
        host = host.strip("[]")
        self.socket, self.buffer = socket.create_connection((host, int(port)), ANSWER_SECONDS), bytearray()
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            self.socket = self.tls.wrap_socket(self.socket, server_hostname=host)
        timestamp = now_ms() + self.clock_offset_ms
        signature = hmac.new(self.secret.encode(), f"{self.device_id}\n{timestamp}".encode(), "sha256").hexdigest()
        login = {"device_id": self.device_id, "timestamp": timestamp, "signature": signature}
        kind, answer = self.exchange(LOGIN, next(self.request_ids), login)
        self.clock_offset_ms = answer["server_time"] - now_ms()
        if kind == ERROR:
            raise self.closing(answer)
        self.quiet_seconds, self.failures = answer["heartbeat_ms"] / 1000, 0
        log.info("logged in at %s:%s", host, port)

    def closing(self, error: Body) -> Exception:
        self.retry_seconds = error["retry_after_ms"] / 1000
        text = f"{error['code']}: {error['message']}"
        return Dismissed(text) if error["code"] in FINAL_CODES else ConnectionError(text)

    def drop(self, why: OSError) -> None:
        log.info("not connected: %s", why)
        if self.socket:
            self.socket.close()
        # Random, so that a fleet does not come back all at once.
        time.sleep(self.retry_seconds + random.uniform(0, min(10, 0.2 * 2 ** min(self.failures, 6))))
        self.socket, self.retry_seconds, self.failures = None, 0, self.failures + 1

    def exchange(self, kind: int, request_id: int, body: Body) -> tuple[int, Body]:
        self.send(kind, request_id, body)
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline:
            frame = self.receive(deadline - time.monotonic())
            if frame and frame[1] == request_id:
                return frame[0], frame[2]
        raise TimeoutError("no answer")

    def send(self, kind: int, request_id: int, body: Body) -> None:
        assert self.socket
        data = json.dumps(body).encode()
        self.socket.settimeout(ANSWER_SECONDS)
        self.socket.sendall(HEADER.pack(MAGIC, VERSION, kind, request_id, len(data)) + data)

    def receive(self, seconds: float) -> tuple[int, int, Body] | None:
        """Returns the next frame if it is an answer, and deals with it if it is not."""
        assert self.socket
        while not (frame := take_frame(self.buffer)):
            self.socket.settimeout(max(seconds, 0.001))
            try:
                data = self.socket.recv(65536)
            except TimeoutError:
                return None
            if not data:
                raise ConnectionError("the server has closed the connection")
            self.buffer += data
        self.heard_at = time.monotonic()
        kind, request_id, body = frame
        if kind == HEARTBEAT:
            self.send(ACK, 0, {})
        elif kind == COMMAND:
            self.commands.append((request_id, body))
        elif kind == ERROR and request_id == 0:
            raise self.closing(body)
        else:
            return frame
        return None


def take_frame(buffer: bytearray) -> tuple[int, int, Body] | None:
    if len(buffer) < HEADER.size:
        return None
    magic, _, kind, request_id, length = HEADER.unpack_from(buffer)
    if magic != MAGIC:
        raise ConnectionError("this is not the device protocol")
    end = HEADER.size + length
    if len(buffer) < end:
        return None
    body = json.loads(buffer[HEADER.size : end] or "{}")
    del buffer[:end]
    return kind, request_id, body


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(CHUNK_BYTES):
            digest.update(data)
    return digest.hexdigest()


# Transfers yield after each chunk, so that reports and other commands get their turn.


def download(link: Link, file: Body, folder: Path) -> Iterator[None]:
    partial = folder / f"{file['id']}.part"
    with partial.open("ab") as output:
        while output.tell() < file["size"]:
            chunk = link.call(CHUNK, {"file": file["id"], "offset": output.tell(), "length": CHUNK_BYTES})
            data = base64.b64decode(chunk["data"])
            if zlib.crc32(data) == chunk["crc32"]:
                output.write(data)
                output.flush()
            yield
    if sha256(partial) != file["sha256"]:
        partial.unlink()
        raise Refused(f"{file['name']} is damaged")
    partial.replace(folder / (Path(file["name"]).name or file["id"]))


def upload(link: Link, path: Path) -> Iterator[None]:
    size = path.stat().st_size
    named = {"name": path.name, "size": size, "sha256": sha256(path)}
    offset = link.call(CHUNK, named)["offset"]
    with path.open("rb") as file:
        while offset < size:
            yield
            file.seek(offset)
            data = file.read(CHUNK_BYTES)
            part = {"offset": offset, "data": base64.b64encode(data).decode(), "crc32": zlib.crc32(data)}
            offset = link.call(CHUNK, named | part)["offset"]


def obey(link: Link, request_id: int, command: Body, folder: Path) -> Iterator[None]:
    data = command["data"]
    log.info("command %s", json.dumps(data))
    try:
        for file in command["files"]:
            yield from download(link, file, folder)
        if isinstance(data, dict) and "upload" in data:
            yield from upload(link, folder / Path(str(data["upload"])).name)
        outcome = {"ok": True, "result": data}
    except (Refused, OSError) as error:
        outcome = {"ok": False, "result": str(error)}
    try:
        link.call(ACK, outcome, request_id)
    except Refused as error:
        log.warning("the outcome was refused: %s", error)


def run(link: Link, interval: float, folder: Path) -> None:
    boot_id, counter, report_at = secrets.token_hex(8), itertools.count(1), time.monotonic()
    # A command comes again until its outcome is stored, and at most 1,000 are open.
    begun: deque[str] = deque(maxlen=1000)
    jobs: list[Iterator[None]] = []
    while True:
        if time.monotonic() >= report_at:
            link.call(REPORT, {"boot_id": boot_id, "timestamp": now_ms(), "data": {"count": next(counter)}})
            report_at = time.monotonic() + interval
        while link.commands:
            request_id, command = link.commands.popleft()
            if command["id"] not in begun:
                begun.append(command["id"])
                jobs.append(obey(link, request_id, command, folder))
        jobs = [job for job in jobs if next(job, "finished") is None]
        if not jobs and not link.commands:
            link.idle(report_at - time.monotonic())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id", help="the id under which the device is registered")
    parser.add_argument(
        "--address", default="127.0.0.1:8086", help="HOST:PORT; several, with commas, are tried in turn"
    )
    parser.add_argument("--interval", type=float, default=1.0, help="seconds between reports")
    parser.add_argument("--folder", type=Path, default=Path("."), help="where files are saved and uploaded from")
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--ca-file", help="with --tls: trust this instead of the system's authorities")
    arguments = parser.parse_args()
    secret = os.environ.get("DEVICE_SECRET") or sys.exit("set DEVICE_SECRET to the device's secret")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    tls = ssl.create_default_context(cafile=arguments.ca_file) if arguments.tls else None
    try:
        run(Link(arguments.address.split(","), tls, arguments.id, secret), arguments.interval, arguments.folder)
    except (Dismissed, Refused) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
