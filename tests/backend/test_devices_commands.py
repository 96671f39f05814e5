"""Commands, from the HTTP API to the socket and back."""

import base64

import pytest

from device_client import Device
from device_codec import ACK, ERROR, VERSIONS
from support.waiting import until


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    return deploy_for_module(store, "devices.resend_after = '400ms'", businesses=2, gateways=2)


def expired(longline):
    return sum(node.metric("commands_expired_total") for node in longline.businesses)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_command_is_queued_delivered_and_done(longline, version):
    device = Device(longline)
    command_id = device.order({"rate": 5, "unit": "µl"}, ttl_seconds=600)
    queued = device.command(command_id)
    assert (queued["state"], queued["data"], queued["result"]) == ("queued", {"rate": 5, "unit": "µl"}, None)
    assert longline.api.get(device.path)["open_commands"] == 1

    connection = device.connect(-1, version)
    command = connection.command()
    assert (command.version, command.body["id"], command.body["data"]) == (version, command_id, queued["data"])
    assert 0 < command.body["ttl_ms"] <= 600_000
    assert device.command(command_id)["state"] == "delivered"

    sent, shown = ({"set": 5}, {"set": 5}) if version == 1 else (b"\xff\0", base64.b64encode(b"\xff\0").decode())
    connection.call(ACK, command.id, result=sent)
    connection.call(ACK, command.id, ok=False, result="a second outcome changes nothing")
    assert device.command(command_id).items() >= {"state": "done", "result": shown}.items()
    assert longline.api.get(device.path)["open_commands"] == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_device_fails_a_command_by_an_outcome_or_an_error(longline, version):
    device = Device(longline)
    connection = device.connect(version=version)
    first = device.order(1)
    connection.call(ACK, connection.command().id, ok=False)
    second = device.order(2)
    command = connection.take(lambda found: found.body.get("id") == second)
    connection.call(ERROR, command.id, code="jammed", message="the valve")
    assert [device.command(each)["state"] for each in (first, second)] == ["failed", "failed"]
    assert device.command(second)["result"] == {"code": "jammed", "message": "the valve"}
    assert connection.refused(ACK, command.id + 1_000)["code"] == "not_found"


def test_commands_come_in_order_at_login_and_live(longline):
    device = Device(longline)
    for number in range(40):
        device.order(number)
    connection = device.connect(-1)
    for number in range(40, 60):
        longline.businesses[number % len(longline.businesses)].api.post(f"{device.path}/commands", {"data": number})
    first_seen = {}
    while 59 not in first_seen:
        first_seen.setdefault(connection.command().body["data"])
    assert list(first_seen) == list(range(60))


def test_a_command_comes_again_with_its_id_and_less_time_until_it_is_acked(longline):
    device = Device(longline)
    connection = device.connect(0)
    command_id = device.order("again", ttl_seconds=600)
    copies = [connection.command(), connection.command()]
    connection = device.connect(-1)
    copies.append(connection.command())
    assert {(each.id, each.body["id"]) for each in copies} == {(copies[0].id, command_id)}
    assert copies[0].body["ttl_ms"] > copies[1].body["ttl_ms"] >= copies[2].body["ttl_ms"]

    connection.call(ACK, copies[0].id)
    device.order("next")
    connection = device.connect(0)
    assert [connection.command().body["data"] for _ in range(2)] == ["next", "next"]


def test_the_request_id_of_a_command_is_apart_from_the_devices_own(longline):
    """Otherwise the ack of an outcome could pass for that of a report."""
    device = Device(longline)
    device.order("first in the log")
    assert device.connect().command().id >= 2**63


def test_an_expired_command_is_never_delivered_and_is_counted(longline):
    away, silent, before = Device(longline), Device(longline), expired(longline)
    connection = silent.connect()
    unanswered = silent.order("unanswered", ttl_seconds=2)
    missed, _ = away.order("missed", ttl_seconds=1), away.order("in time")
    request_id = connection.command().id

    silent.wait_for_state(unanswered, "expired")
    connection.call(ACK, request_id, result="too late")
    assert silent.command(unanswered)["state"] == "expired"
    away.wait_for_state(missed, "expired")
    assert away.connect().command().body["data"] == "in time"
    until("the metric", lambda: expired(longline) >= before + 2)
    assert expired(longline) == before + 2


def test_a_newer_state_supersedes_the_open_one_with_its_key(longline):
    device = Device(longline)
    orders = [("rate 1", "rate"), ("beep", ""), ("rate 2", "rate"), ("mode", "mode"), ("beep", ""), ("rate 3", "rate")]
    ids = [device.order(data, key=key) for data, key in orders]
    assert [index for index, each in enumerate(ids) if device.command(each)["state"] == "superseded"] == [0, 2]
    connection = device.connect()
    assert [connection.command().body["data"] for _ in range(4)] == ["beep", "mode", "beep", "rate 3"]


def test_a_client_msg_id_makes_the_call_safe_to_repeat(longline):
    device = Device(longline)
    assert device.order("dose", client_msg_id="dose-1") == device.order("dose", client_msg_id="dose-1")
    assert len(device.events("command")) == 1


def test_the_largest_commands_arrive_whole(longline):
    device, texts = Device(longline), [letter * (256 * 1024 - 2) for letter in "abc"]
    for text in texts:
        device.order(text)
    connection, seen = device.connect(), {}
    while len(seen) < len(texts):
        seen.setdefault(connection.command().body["data"])
    assert list(seen) == texts


def test_wrong_commands_are_refused_and_another_devices_are_not_found(longline):
    device, other, raw = Device(longline), Device(longline), longline.api.raw
    for body, status in [
        ({}, 400),
        ({"data": 1, "ttl_seconds": 0}, 400),
        ({"data": 1, "ttl_seconds": -1}, 400),
        ({"data": 1, "ttl": 5}, 400),
        ({"data": "x" * 256 * 1024}, 413),
        ({"data": 1, "files": ["0" * 32]}, 404),
    ]:
        assert raw.post(f"{device.path}/commands", json=body).status_code == status, str(body)[:50]
    assert device.events("command") == []
    assert raw.get(f"{device.path}/commands/{other.order(1)}").status_code == 404
