"""Reports, from the socket to the HTTP API."""

import base64
import signal
import time

import pytest

from device_client import Device, now_ms, reading
from device_codec import ACK, REPORT, VERSIONS, encode, frame
from support.waiting import until


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    return deploy_for_module(store, "connect.presence_grace = '200ms'", gateways=2)


def test_a_report_is_read_back_with_the_time_it_was_received(longline):
    device, before = Device(longline), now_ms()
    connection = device.connect()
    first = connection.report({"pulse": 72, "note": "心"}, timestamp=5)
    second = connection.report([1, None], priority="alarm")
    assert [(each["seq"], each["timestamp"], each["priority"], each["data"]) for each in device.reports()] == [
        (first, 5, "normal", {"pulse": 72, "note": "心"}),
        (second, 1_000, "alarm", [1, None]),
    ]
    assert all(before <= each["received_at"] <= now_ms() for each in device.reports())


def test_a_repeat_is_acked_and_not_stored_but_a_reboot_loses_nothing(longline):
    device = Device(longline)
    connection = device.connect(0)
    seq = connection.report("first boot", 1)
    assert connection.report("changed", 1) == seq
    assert device.connect(-1, version=2).report(b"in the other version", 1) == seq
    assert device.connect(0).report("second boot", 1, boot_id="other", timestamp=0) > seq
    assert device.data() == ["first boot", "second boot"]
    neighbour = Device(longline)
    neighbour.connect().report("the same ids", 1)
    assert neighbour.data() == ["the same ids"]


def test_repeats_in_one_batch_are_stored_once(longline):
    device = Device(longline)
    connection = device.connect()
    connection.socket.sendall(connection.pack(REPORT, 5, **reading("once")) * 20)
    assert {connection.answer(5).body["seq"] for _ in range(20)} == {1}
    assert device.data() == ["once"]


@pytest.mark.parametrize("limit", [1, 7, 500])
def test_pages_hold_each_report_once_and_no_other_event(longline, limit):
    device = Device(longline)
    connection = device.connect()
    for number in range(20):
        connection.report(number)
        if number % 6 == 0:
            device.order("between reports")
    first = longline.api.get(f"{device.path}/reports", limit=limit)
    assert 0 < len(first["reports"]) <= limit
    assert first["more"] == (limit < 20)
    assert device.data(limit=limit) == list(range(20))
    assert device.data(cursor=2**64 - 1) == []


def test_a_range_goes_by_the_time_of_receipt(longline):
    device = Device(longline)
    connection = device.connect()
    for number in range(9):
        acked_at = connection.call(REPORT, **reading(number, timestamp=9 - number))["server_time"]
        until("the next millisecond", lambda: now_ms() > acked_at)
    times = [report["received_at"] for report in device.reports()]
    for start, stop in [(0, 8), (2, 6), (3, 4), (4, 4), (6, 2)]:
        assert device.data(limit=2, to=times[stop], **{"from": times[start]}) == list(range(start, stop))
    assert device.data(**{"from": times[8]}) == [8]
    assert device.data(**{"from": times[8] + 1}) == device.data(to=times[0]) == []


def test_the_raw_bytes_can_be_exported(longline):
    device = Device(longline)
    connection, binary = device.connect(), bytes(range(256))
    bodies = [
        b'{ "data" : 123456789012345678901234567890,\r\n"extra": "\\u00e9", "boot_id":"b" }',
        encode(2, REPORT, reading(binary)) + b"\x78\x01",
    ]
    for version, body in zip(VERSIONS, bodies, strict=True):
        connection.socket.sendall(frame(version, REPORT, version, body))
        assert connection.answer(version).kind == ACK
    exported = device.reports(raw="true", to=now_ms() + 1, **{"from": 0})
    assert [base64.b64decode(report["raw"]) for report in exported] == bodies
    assert device.data() == [123456789012345678901234567890, base64.b64encode(binary).decode()]
    assert not any("raw" in report for report in device.reports())


def test_going_offline_is_a_stored_event(longline):
    device = Device(longline)
    connection = device.connect(-1)
    connection.report("last words")
    assert longline.api.get(device.path)["last_seen"] == 0
    before = now_ms()
    connection.close()
    (event,) = until("the event", lambda: device.events("device_offline"))
    assert (event["device"], event["seq"]) == (device.id, 2)
    assert before <= event["last_seen"] == longline.api.get(device.path)["last_seen"]


def test_what_was_acked_survives_kill_9(deploy, store):
    longline = deploy(store)
    device = Device(longline)
    connection, used = device.connect(), device.login(device.timestamp)
    command = device.order("stored too")
    connection.socket.sendall(b"".join(connection.pack(REPORT, number, **reading(number)) for number in range(2, 202)))
    acked = {number: connection.answer(number).body["seq"] for number in range(2, 52)}
    longline.restart()
    assert acked.items() <= {report["data"]: report["seq"] for report in device.reports()}.items()
    assert device.refusal(used)["code"] == "timestamp_used"

    connection = device.connect()
    for request_id in [connection.send(REPORT, number, **reading(number)) for number in range(2, 202)]:
        assert connection.answer(request_id).kind == ACK
    assert sorted(device.data()) == list(range(2, 202))
    assert connection.command().body["id"] == command


def test_under_overload_low_priority_is_refused_first_and_alarms_last(deploy):
    longline = deploy("postgres", "connect = { max_in_flight = 20, request_timeout = '60s' }")
    device = Device(longline)
    connection, business = device.connect(), longline.businesses[0].child
    device.order("so that the login's own look for commands is over")
    connection.command()

    # While im-business stands still, nothing is answered, and the gateway's queue only fills.
    business.send_signal(signal.SIGSTOP)
    offered = ["low", "normal", "alarm"] * 20
    ids = [connection.send(REPORT, **reading(index, priority=priority)) for index, priority in enumerate(offered)]
    assert connection.is_served()
    business.send_signal(signal.SIGCONT)

    answers = [connection.answer(request_id) for request_id in ids]
    refused = [index for index, answer in enumerate(answers) if answer.kind != ACK]
    assert list(dict.fromkeys(offered[index] for index in refused)) == ["low", "normal", "alarm"]
    assert all(answers[index].body["code"] == "busy" and answers[index].body["retry_after_ms"] for index in refused)
    assert device.data() == [index for index in range(len(offered)) if index not in refused]
    assert connection.report("again", ids[refused[0]], priority="low")


def test_a_device_over_its_rate_is_told_to_slow_down_but_its_alarms_pass(deploy):
    limits = {"user_requests_per_second": 50, "user_request_burst": 5, "throttle_after": "200ms"}
    device = Device(deploy("sqlite", {"limits": limits}))
    connection = device.connect()
    offered = ["normal", "alarm", "low"] * 15
    ids = [connection.send(REPORT, **reading(priority, priority=priority)) for priority in offered]
    answers = [(priority, connection.answer(each).body) for priority, each in zip(offered, ids, strict=True)]
    refusals = [(priority, body) for priority, body in answers if "code" in body]
    assert {(priority, body["code"]) for priority, body in refusals} == {
        ("normal", "rate_limited"),
        ("low", "rate_limited"),
    }
    assert device.data().count("alarm") == 15
    time.sleep(refusals[-1][1]["retry_after_ms"] / 1000)
    assert connection.report("after the wait")


def test_retention_goes_by_the_time_of_receipt_and_spares_open_commands(deploy):
    longline = deploy("sqlite", "retention = { devices = '300ms', interval = '200ms' }")
    waiting, device = Device(longline), Device(longline)
    for number in range(20):
        waiting.order(number)
    device.connect().report("dated a century ahead", timestamp=5_000_000_000_000)
    until("the report to go", lambda: not device.reports())
    # By the time that a second one has gone, a whole sweep has passed the older commands.
    device.connect().report("second", boot_id="other")
    until("the second report to go", lambda: not device.reports())

    connection = waiting.connect()
    commands = [connection.command() for _ in range(20)]
    assert [command.body["data"] for command in commands] == list(range(20))
    for command in commands:
        connection.call(ACK, command.id)
    until("the finished commands to go", lambda: not waiting.events("command"))
