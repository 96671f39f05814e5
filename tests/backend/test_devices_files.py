"""Firmware down and recordings up."""

import hashlib
import random
import zlib

import pytest

from device_client import Device, naming, part, publish, uploaded
from device_codec import ACK, CHUNK, ERROR, VERSIONS

KIB = 1024
CONTENT = random.Random(1).randbytes(200_001)


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    return deploy_for_module(store, businesses=2, gateways=2)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_download_goes_on_after_a_reconnect(longline, version):
    device, file = Device(longline), publish(longline, CONTENT)
    device.order("update", files=[file["id"]])
    connection = device.connect(0, version)
    assert connection.command().body["files"] == [{"id": file["id"]} | naming(CONTENT, "firmware.bin")]
    received = connection.chunk(file=file["id"], length=1_000)["data"]
    assert len(received) == 1_000

    connection = device.connect(-1, version)
    while (chunk := connection.chunk(file=file["id"], offset=len(received), length=10**6))["data"]:
        assert (chunk["offset"], chunk["size"]) == (len(received), len(CONTENT))
        assert chunk["crc32"] == zlib.crc32(chunk["data"])
        assert chunk["length"] == len(chunk["data"]) <= 64 * KIB
        received += chunk["data"]
    assert received == CONTENT
    assert connection.chunk(file=file["id"], offset=2**64 - 1)["data"] == b""


@pytest.mark.parametrize("version", VERSIONS)
def test_an_upload_goes_on_after_a_reconnect_and_is_stored_once(longline, version):
    device = Device(longline)
    connection = device.connect(0, version)
    assert connection.chunk(**naming(CONTENT))["offset"] == 0
    assert connection.chunk(**part(CONTENT, 0, 70_000))["offset"] == 70_000

    connection = device.connect(-1, version)
    for out_of_place in (naming(CONTENT), part(CONTENT, 0, 100), part(CONTENT, 80_000, 80_100)):
        assert connection.chunk(**out_of_place)["offset"] == 70_000
    assert uploaded(device) == []
    for _ in range(2):
        assert connection.chunk(**part(CONTENT, 70_000, len(CONTENT)))["offset"] == len(CONTENT)
    assert uploaded(device) == [CONTENT]
    assert device.events("device_file")[0]["file"].items() >= naming(CONTENT).items()


def test_an_empty_file_is_uploaded(longline):
    device = Device(longline)
    assert device.connect().chunk(**naming(b""))["offset"] == 0
    assert uploaded(device) == [b""]


def test_a_wrong_checksum_stores_nothing_and_the_upload_can_start_again(longline):
    device, content = Device(longline), b"0123456789"
    connection = device.connect()
    assert connection.refused(CHUNK, **part(content, 0, 10) | {"data": b"0123456780"})["code"] == "invalid"
    assert connection.chunk(**naming(content))["offset"] == 0
    assert connection.refused(CHUNK, **part(b"9876543210", 0, 10) | naming(content))["code"] == "invalid"
    assert uploaded(device) == []
    assert connection.chunk(**part(content, 0, 10))["offset"] == 10
    assert uploaded(device) == [content]


def test_wrong_chunks_are_refused(longline):
    connection = Device(longline).connect()
    for fields, code in [
        ({}, "invalid"),
        (naming(b"x") | {"sha256": "abc"}, "invalid"),
        (naming(b"x") | {"size": 100 * KIB * KIB + 1}, "too_large"),
        (part(b"too long", 0, 8) | {"size": 3}, "too_large"),
        ({"file": "0" * 32}, "not_found"),
        ({"file": "firmware.bin"}, "not_found"),
    ]:
        assert connection.refused(CHUNK, **fields)["code"] == code, fields


def test_a_device_reads_neither_anothers_upload_nor_a_deleted_file(longline):
    owner, other, content = Device(longline), Device(longline).connect(), b"a patient's"
    owner.connect().chunk(**part(content, 0, len(content)))
    assert other.refused(CHUNK, file=owner.events("device_file")[0]["file"]["id"])["code"] == "not_found"
    assert other.chunk(**naming(content))["offset"] == 0

    file = publish(longline, b"withdrawn")
    assert file["sha256"] == hashlib.sha256(other.chunk(file=file["id"])["data"]).hexdigest()
    longline.api.delete(f"/v1/device-files/{file['id']}")
    assert other.refused(CHUNK, file=file["id"])["code"] == "not_found"


def test_chunks_over_the_rate_are_refused_and_hold_nothing_up(deploy):
    # So low that the first chunk spends the budget for longer than any test runs.
    longline = deploy("sqlite", "devices.file_bytes_per_second = 100")
    device, file = Device(longline), publish(longline, CONTENT)
    connection = device.connect()
    ids = [connection.send(CHUNK, file=file["id"]) for _ in range(50)] + [connection.send(CHUNK, **part(CONTENT, 0, 9))]
    assert connection.is_served()
    assert connection.report("meanwhile")
    device.order("meanwhile")
    assert connection.command().body["data"] == "meanwhile"
    first, *others = (connection.answer(request_id) for request_id in ids)
    assert first.body["data"] == CONTENT[: 64 * KIB]
    assert {(each.kind, each.body["code"]) for each in others} == {(ERROR, "rate_limited")}
    assert all(each.body["retry_after_ms"] for each in others)


def test_a_refused_chunk_does_not_spend_the_budget_of_reports(deploy):
    longline = deploy("sqlite", {"devices": {"file_bytes_per_second": 100}, "limits": {"user_request_burst": 5}})
    connection = Device(longline).connect()
    assert connection.chunk(**part(CONTENT, 0, 50_000))["offset"] == 50_000
    ids = [connection.send(CHUNK, **part(CONTENT, 50_000, 50_100)) for _ in range(100)]
    assert {connection.answer(request_id).body["code"] for request_id in ids} == {"rate_limited"}
    assert connection.report("not held up")
    assert longline.gateways[0].metric("connect_slowed_total") == 0


def test_an_exempt_address_has_no_chunk_budget(deploy):
    longline = deploy("sqlite", {"devices": {"file_bytes_per_second": 100}, "limits": {"exempt": ["127.0.0.1"]}})
    connection, file = Device(longline).connect(), publish(longline, CONTENT)
    chunks = [connection.call(CHUNK, file=file["id"], offset=offset) for offset in range(0, len(CONTENT), 64 * KIB)]
    assert b"".join(chunk["data"] for chunk in chunks) == CONTENT


def test_a_flood_of_chunk_requests_does_not_get_ahead_of_a_command(deploy):
    longline = deploy("sqlite", "devices.file_bytes_per_second = 1_000_000_000")
    device, file = Device(longline), publish(longline, CONTENT)
    connection = device.connect()
    connection.socket.sendall(b"".join(connection.pack(CHUNK, each, file=file["id"]) for each in range(2, 202)))
    device.order("stop")
    connection.call(ACK, connection.command().id)
    kinds = [connection.answer(each).kind for each in range(2, 202)]
    assert 0 < kinds.count(CHUNK) < kinds.count(ERROR)
