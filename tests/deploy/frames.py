"""Just enough WebSocket and protobuf to send a frame with a traceparent."""

import base64
import contextlib
import os
import socket
import urllib.parse

from common import check


def field(number, value):
    value = value.encode() if isinstance(value, str) else value
    check(len(value) < 128, "that length needs more than one byte")
    return bytes([number << 3 | 2, len(value)]) + value


def send_frame(to, client_msg_id, text, traceparent):
    """A ClientFrame with the id 1. The numbers are those of proto/longline/v1."""
    send = field(2, to) + field(3, client_msg_id) + field(5, field(1, field(1, text)))
    return b"\x08\x01" + field(2, traceparent) + field(7, field(1, send))


@contextlib.contextmanager
def websocket(url, token, *, tls=None, source="127.0.0.1", headers=()):
    """Yields a function that sends one short binary message."""
    parts, key = urllib.parse.urlsplit(url), base64.b64encode(os.urandom(16)).decode()
    lines = [f"GET {parts.path} HTTP/1.1", f"Host: {parts.netloc}", "Connection: Upgrade", "Upgrade: websocket"]
    lines += ["Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {key}", f"Token: {token}", *headers, "", ""]
    plain = socket.create_connection((parts.hostname, parts.port), 10, (source, 0))
    with tls.wrap_socket(plain, server_hostname=parts.hostname) if tls else plain as connection:
        connection.sendall("\r\n".join(lines).encode())
        check(connection.recv(4096).startswith(b"HTTP/1.1 101"), "the gateway did not upgrade the connection")

        def send(payload):
            check(len(payload) < 126, "that length needs more than one byte")
            # A mask of zeros leaves the payload as it is.
            connection.sendall(bytes([0x82, 0x80 | len(payload)]) + bytes(4) + payload)

        yield send
