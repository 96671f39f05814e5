"""The device protocol's frames and bodies, written from the tables in docs/devices.md and not from the server."""

import base64
import json
import struct
from typing import NamedTuple

HEADER = struct.Struct(">HBBQI")
LOGIN, HEARTBEAT, REPORT, ACK, COMMAND, ERROR, CHUNK = range(1, 8)
VERSIONS = [1, 2]
PRIORITIES = {"low": 1, "normal": 2, "alarm": 3}

# Each body's fields, in the order of their numbers.
FROM_DEVICE = {
    LOGIN: "device_id timestamp signature",
    HEARTBEAT: "",
    REPORT: "boot_id timestamp data priority",
    ACK: "ok result",
    ERROR: "code message",
    CHUNK: "file name size sha256 offset length data crc32",
}
FROM_SERVER = {
    HEARTBEAT: {},
    ACK: {"server_time": int, "heartbeat_ms": int, "seq": int, "offset": int},
    COMMAND: {"id": str, "data": json.loads, "ttl_ms": int, "files": list},
    ERROR: {"code": str, "message": str, "retry_after_ms": int, "server_time": int, "supported_versions": tuple},
    CHUNK: dict(zip(FROM_DEVICE[CHUNK].split(), [str, str, int, str, int, int, bytes, int], strict=True)),
}
FILE = {"id": str, "name": str, "size": int, "sha256": str}


class Frame(NamedTuple):
    version: int
    kind: int
    id: int
    body: dict


def frame(version, kind, request_id, body):
    return HEADER.pack(0xCAFE, version, kind, request_id, len(body)) + body


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(version, kind, fields):
    if version == 1:
        return json.dumps(fields, default=lambda data: base64.b64encode(data).decode()).encode()
    body, names = b"", FROM_DEVICE[kind].split()
    for name, given in fields.items():
        value, tag = PRIORITIES[given] if name == "priority" else given, (names.index(name) + 1) << 3
        if isinstance(value, int):
            body += varint(tag) + varint(int(value))
        else:
            data = value.encode() if isinstance(value, str) else value
            body += varint(tag | 2) + varint(len(data)) + data
    return body


def decode(version, kind, data):
    if version == 2:
        return decode_protobuf(FROM_SERVER[kind], data)
    body = json.loads(data or "{}")
    return body | {"data": base64.b64decode(body["data"])} if kind == CHUNK else body


def decode_protobuf(fields, data):
    def take_varint():
        nonlocal at
        number, shift = 0, 0
        while True:
            byte, at = data[at], at + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    at, body = 0, {name: kind() for name, kind in fields.items() if isinstance(kind, type)}
    while at < len(data):
        tag, value = take_varint(), take_varint()
        name, kind = list(fields.items())[(tag >> 3) - 1]
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        if kind is list:
            body[name].append(decode_protobuf(FILE, value))
        else:
            body[name] = value.decode() if kind is str else kind(value)
    return body
