"""Registering devices, and who gets in."""

import re
import time

import pytest

from device_client import Connection, Device, now_ms, reading
from device_codec import ERROR, LOGIN, REPORT, VERSIONS
from support.api import unique
from support.processes import ROOT
from support.waiting import until

MINUTE = 60_000


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    return deploy_for_module(store, gateways=2)


def test_the_secret_is_shown_once(longline):
    device = Device(longline)
    again = longline.api.raw.post("/v1/devices", json={"id": device.id})
    assert again.status_code == 409
    device.connect().report("the first secret still works")
    shown = [again.text, str(longline.api.get(device.path)), str(longline.api.get("/v1/devices", limit=500))]
    assert not any(device.secret in text for text in shown + [node.output() for node in longline.nodes])


def test_devices_are_listed_in_pages_whatever_their_ids(longline):
    ids = [unique(name) for name in ("ward/3?bed=2", "泵", "*.>", " padded ", "x" * 119)]
    for device in (Device(longline, each) for each in ids):
        device.connect().report(device.id)
        assert device.data() == [device.id]
    listed, cursor = [], ""
    while cursor or not listed:
        page = longline.api.get("/v1/devices", limit=2, cursor=cursor)
        assert len(page["devices"]) <= 2
        listed, cursor = listed + [each["id"] for each in page["devices"]], page["next"]
    assert listed == sorted(set(listed))
    assert set(ids) <= set(listed)


def test_wrong_ids_are_refused(longline):
    raw = longline.api.raw
    assert {raw.post("/v1/devices", json={"id": each}).status_code for each in ("", "a\nb", "\1a", "x" * 129)} == {400}
    answers = [raw.get("/v1/devices/nobody"), raw.get("/v1/devices/nobody/reports")]
    answers += [raw.post("/v1/devices/nobody/rekey"), raw.post("/v1/devices/nobody/commands", json={"data": 1})]
    assert {answer.status_code for answer in answers} == {404}


def test_the_signature_in_the_manual_is_the_one_that_logs_in(longline):
    device, manual = Device(longline), (ROOT / "docs/devices.md").read_text()
    assert device.connect().welcome["heartbeat_ms"] == 30_000
    device.id, (device.secret, signature) = "pump-7", re.findall(r"`([0-9a-f]{64})`", manual)
    assert device.login(1_700_000_000_000)["signature"] == signature


@pytest.mark.parametrize("version", VERSIONS)
def test_a_wrong_signature_and_an_unknown_device_get_the_same_refusal(longline, version):
    device = Device(longline)
    connection, login = device.connect(), device.login()
    changes = [{"signature": "0" * 64}, {"signature": ""}, {"timestamp": login["timestamp"] + 1}]
    changes += [{"device_id": "nobody"}, {"device_id": Device(longline).id}]
    refusals = [device.refusal(login | change, version=version) for change in changes]
    assert {(each["code"], each["message"]) for each in refusals} == {("unauthenticated", refusals[0]["message"])}
    assert connection.is_served()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_clock_over_5_minutes_off_is_refused_and_told_the_time(longline, version):
    device, before = Device(longline), now_ms()
    for timestamp in (0, before - 5 * MINUTE - 1_000, before + 6 * MINUTE):
        refusal = device.refusal(device.login(timestamp), version=version)
        assert refusal["code"] == "wrong_clock"
        assert before <= refusal["server_time"] <= now_ms()
    for timestamp in (refusal["server_time"], now_ms() + 4 * MINUTE, now_ms() - 4 * MINUTE):
        assert Connection(longline.gateways[0], version).call(LOGIN, **device.login(timestamp))["heartbeat_ms"]


def test_a_timestamp_works_once_on_all_gateways(longline):
    device, first = Device(longline), Connection(longline.gateways[0])
    login = device.login()
    first.call(LOGIN, **login)
    for gateway in (0, -1):
        refusal = device.refusal(login, gateway)
        assert refusal["code"] == "timestamp_used"
        assert login["timestamp"] <= refusal["server_time"] <= now_ms()
    assert first.is_served()


def test_only_heartbeats_are_served_before_the_login_and_no_login_after(longline):
    device, early = Device(longline), Connection(longline.gateways[0])
    assert early.is_served()
    early.send(REPORT, **reading("too early"))
    assert early.farewell()["code"] == "protocol_error"
    late = device.connect()
    late.send(LOGIN, **device.login())
    assert late.farewell()["code"] == "protocol_error"
    assert device.data() == []


def test_a_new_login_replaces_the_old_connection(longline):
    device = Device(longline)
    old, new = device.connect(0), device.connect(-1)
    assert old.farewell()["code"] == "replaced"
    assert (old.held[-1].kind, old.held[-1].id) == (ERROR, 0)
    device.order("for the new one")
    assert new.command().body["data"] == "for the new one"
    assert len(longline.api.get(f"{device.path}/connections")["connections"]) == 1


def test_a_rekey_closes_the_connection_and_ends_the_old_secret(longline):
    device = Device(longline)
    connection = device.connect(-1)
    secret = longline.api.post(f"{device.path}/rekey")["secret"]
    assert connection.farewell()["code"] == "revoked"
    assert device.refusal()["code"] == "unauthenticated"
    device.secret = secret
    assert device.connect(-1).report("with the new secret")


def test_the_order_to_close_spares_a_login_with_the_new_secret(longline):
    device = Device(longline)
    device.secret = longline.api.post(f"{device.path}/rekey")["secret"]
    connection = device.connect(-1)
    # Gateways get each order again from the journal, about a second later.
    time.sleep(2.5)
    assert connection.report("still here")


def test_a_disabled_device_stays_out_until_it_is_enabled(longline):
    device = Device(longline)
    connection = device.connect(-1)
    assert longline.api.call("PATCH", device.path, {"disabled": True})["disabled"]
    assert connection.farewell()["code"] == "revoked"
    assert device.refusal()["code"] == "disabled"
    device.order("kept meanwhile")
    assert not longline.api.call("PATCH", device.path, {"disabled": False})["disabled"]
    assert device.connect().command().body["data"] == "kept meanwhile"


def test_a_kicked_device_may_come_back(longline):
    device = Device(longline)
    connection = device.connect(-1)
    longline.api.post(f"{device.path}/kick")
    assert connection.farewell()["code"] == "kicked"
    assert device.connect().is_served()


def test_a_user_with_the_id_of_a_device_is_someone_else(longline):
    device, api = Device(longline), longline.api
    connection, log = device.connect(), api.get(device.path)["conversation"]
    connection.report("private")
    assert not api.get(f"/v1/users/{device.id}/presence")["online"]
    assert api.raw.get(f"/v1/conversations/{log}/events", params={"as": device.id}).status_code == 403
    assert longline.try_send(device.id, "forged", conversation=log).returncode != 0

    user = longline.tail(device.id, device="tcp")
    api.send("bob", "for the user", to=device.id)
    user.wait_for(text="for the user")
    api.post(f"/v1/users/{device.id}/revoke")
    until("the user to be closed", lambda: not api.get(f"/v1/users/{device.id}/connections")["connections"])
    assert connection.report("still here") == 2
    assert connection.held == []
