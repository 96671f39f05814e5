"""Framing, the two versions, and what bad input costs."""

import json
import random
import re

import pytest

from device_client import Connection, Device, reading
from device_codec import ACK, COMMAND, ERROR, HEADER, HEARTBEAT, LOGIN, REPORT, VERSIONS, frame
from support.processes import ROOT
from support.waiting import until

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    return deploy_for_module(store, "limits.user_bytes_per_second = 100_000_000", gateways=2)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("longest_piece", [1, 40, 100_000])
def test_any_split_or_run_together_stores_the_same(longline, version, longest_piece):
    device, connection, sizes = Device(longline), Connection(longline.gateways[0], version), random.Random(7)
    stream = connection.pack(LOGIN, 1, **device.login())
    stream += b"".join(connection.pack(REPORT, number, **reading("x", timestamp=number)) for number in range(2, 12))
    while stream:
        size = sizes.randint(1, longest_piece)
        connection.socket.sendall(stream[:size])
        stream = stream[size:]
    assert [connection.answer(number).kind for number in range(1, 12)] == [ACK] * 11
    assert [report["timestamp"] for report in device.reports()] == list(range(2, 12))


def test_the_frames_in_the_manual_are_taken_as_printed(longline):
    manual = (ROOT / "docs/devices.md").read_text()
    (header_1, body_1), (header_2, body_2) = re.findall(r"^(ca fe .*)\n(.*)$", manual, re.MULTILINE)
    printed = {1: bytes.fromhex(header_1) + body_1.encode(), 2: bytes.fromhex(header_2 + body_2)}
    for version, data in [(1, 72), (2, "NzI=")]:
        device = Device(longline)
        connection = device.connect(version=version)
        connection.socket.sendall(printed[version])
        assert connection.answer(2).body["seq"] == 1
        (report,) = device.reports()
        assert report.items() >= {"version": version, "boot_id": "b1", "timestamp": 1000, "data": data}.items()


@pytest.mark.parametrize("logged_in", [False, True])
@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"G", "protocol_error"),
        (b"\xca\xff", "protocol_error"),
        (HEADER.pack(0xCAFE, 1, REPORT, 9, MIB + 1), "too_large"),
        (HEADER.pack(0xCAFE, 1, REPORT, 9, 2**32 - 1), "too_large"),
    ],
)
def test_a_wrong_magic_or_length_closes_without_waiting_for_more_and_is_logged(longline, logged_in, sent, code):
    gateway, bystander = longline.gateways[0], Device(longline).connect()
    connection = Device(longline).connect() if logged_in else Connection(gateway)
    logged_before = len(gateway.output())
    connection.socket.sendall(sent)
    farewell = connection.farewell()
    assert farewell["code"] == code
    until("the reason in the log", lambda: farewell["message"] in gateway.output()[logged_before:])
    assert bystander.is_served()


def test_before_the_login_only_a_small_frame_is_taken(longline):
    device, connection = Device(longline), Connection(longline.gateways[0])
    connection.socket.sendall(frame(1, LOGIN, 1, json.dumps(device.login()).encode().ljust(2048)))
    assert connection.answer(1).kind == ACK
    connection = Connection(longline.gateways[0])
    connection.socket.sendall(HEADER.pack(0xCAFE, 1, LOGIN, 1, 2049))
    assert connection.farewell()["code"] == "too_large"


def test_memory_follows_the_bytes_received(longline):
    gateway, connections = longline.gateways[0], [Device(longline).connect() for _ in range(64)]
    before = gateway.peak_memory()
    for connection in connections:
        # In one write, so that the ack shows that the header behind the heartbeat has arrived too.
        connection.socket.sendall(frame(1, HEARTBEAT, 2, b"") + HEADER.pack(0xCAFE, 1, REPORT, 3, MIB) + b"{")
    assert all(connection.answer(2).kind == ACK for connection in connections)
    assert gateway.peak_memory() - before < 16 * MIB


def test_a_report_is_limited_to_256_kib_and_a_larger_one_costs_only_itself(longline):
    device = Device(longline)
    connection, body = device.connect(), json.dumps(reading("x" * 250_000)).encode()
    for request_id, size in [(2, 256 * 1024 + 1), (3, MIB), (4, 256 * 1024)]:
        connection.socket.sendall(frame(1, REPORT, request_id, body.ljust(size)))
    assert [connection.answer(request_id).body.get("code") for request_id in (2, 3, 4)] == ["too_large"] * 2 + [None]
    assert device.data() == ["x" * 250_000]


def test_a_malformed_request_costs_only_itself(longline):
    device = Device(longline)
    connection = device.connect()
    for request_id, (version, kind, body) in enumerate(
        [
            (1, REPORT, b"{"),
            (1, REPORT, b'{"boot_id": "\xff"}'),
            (1, REPORT, b'{"boot_id": "b", "timestamp": "noon"}'),
            (1, REPORT, b'{"boot_id": "b", "priority": "urgent"}'),
            (1, REPORT, b'{"timestamp": 1, "data": 1}'),
            (1, REPORT, json.dumps(reading(1, boot_id="b" * 129)).encode()),
            (1, REPORT, b"[" * 100_000),
            (2, REPORT, b"\x0a\x7f"),
            (1, COMMAND, b"{}"),
            (1, 0, b""),
            (2, 200, b""),
        ],
        start=10,
    ):
        connection.socket.sendall(frame(version, kind, request_id, body))
        answer = connection.answer(request_id)
        assert (answer.version, answer.body.get("code"), answer.body.get("retry_after_ms")) == (version, "invalid", 0)
    connection.report("good", from_a_later_firmware=True)
    assert device.data() == ["good"]


def test_a_device_is_answered_in_the_version_of_its_latest_frame(longline):
    device = Device(longline)
    connection = device.connect(version=2)
    for version in (1, 2, 1):
        connection.version = version
        assert connection.ask(REPORT, 2**63 - 1, **reading("x"))[:3] == (version, ACK, 2**63 - 1)
        device.order(version)
        command = connection.command()
        assert (command.version, command.body["data"]) == (version, version)


@pytest.mark.parametrize(("known", "unknown"), [(None, 0), (None, 3), (1, 3), (2, 255)])
def test_an_unknown_version_is_told_the_supported_ones(longline, known, unknown):
    connection = Device(longline).connect(version=known) if known else Connection(longline.gateways[0])
    connection.socket.sendall(frame(unknown, LOGIN, 77, b"from the future"))
    answer = connection.answer(77)
    assert (answer.version, answer.kind, answer.body["code"]) == (known or 1, ERROR, "unsupported_version")
    assert list(answer.body["supported_versions"]) == VERSIONS
    assert connection.is_served()
