"""A bare WebSocket client, for what the command line lacks: edits, sends without waiting, and signals."""

import base64
import itertools
import secrets
import socket
from urllib.parse import urlsplit

from .waiting import PATIENCE


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    """A Protobuf field. The numbers are those in proto/longline/v1."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


class Socket:
    def __init__(self, gateway, token):
        url, self.received, self.ids = urlsplit(gateway.ws_url), b"", itertools.count(1)
        self.socket = socket.create_connection((url.hostname, url.port), PATIENCE)
        key = base64.b64encode(secrets.token_bytes(16)).decode()
        self.socket.sendall(
            f"GET {url.path} HTTP/1.1\r\nHost: {url.netloc}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\nToken: {token}\r\n\r\n".encode()
        )
        # The headers' end, and the first byte of a binary frame: the welcome.
        self.read_until(b"\r\n\r\n\x82")

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.close()

    def close(self):
        self.socket.close()

    def read_until(self, wanted):
        """A server's frames are not masked, and Protobuf keeps text as it is, so the bytes can be searched."""
        while wanted not in self.received:
            more = self.socket.recv(65_536)
            assert more, f"closed before {wanted}: {self.received}"
            self.received += more

    def message(self, conversation, text):
        self._send(conversation, field(1, field(1, text)))

    def edit(self, conversation, target, text):
        self._send(conversation, field(2, field(1, target) + field(2, text)))

    def ask_for_link(self, file):
        self._write(field(8, field(10, field(1, file))))

    def _send(self, conversation, content):
        self._write(field(7, field(1, field(1, conversation) + field(3, secrets.token_hex(4)) + field(5, content))))

    def _write(self, body):
        frame = field(1, next(self.ids)) + body
        assert len(frame) < 126, "a longer frame has another header"
        # A mask of zeros leaves the bytes as they are.
        self.socket.sendall(bytes([0x82, 0x80 | len(frame)]) + bytes(4) + frame)
