"""What devices share with WebSocket clients: heartbeat, limits, TLS, the PROXY header and the drain."""

import contextlib
import socket
import ssl
import struct
import subprocess

from device_client import Connection, Device, reading
from device_codec import ACK, HEARTBEAT, LOGIN, REPORT, VERSIONS
from support.waiting import until

PROXIED = {"tcp_proxy_protocol": True, "trusted_proxies": ["127.0.0.1"]}


def proxy_v1(address):
    return f"PROXY TCP4 {address} 127.0.0.1 40000 8086\r\n".encode()


def proxy_v2(address):
    addresses = socket.inet_aton(address) + socket.inet_aton("127.0.0.1")
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + addresses + struct.pack(">HH", 40000, 8086)


def test_devices_have_a_heartbeat_of_their_own(deploy):
    heartbeat = {"check_interval": "200ms", "ping_after": "200ms", "miss_after": "700ms"}
    longline = deploy("sqlite", {"device_heartbeat": heartbeat, "limits": {"login_timeout": "2s"}})
    user, device, mute = longline.tail("alice"), Device(longline), Connection(longline.gateways[0])
    assert mute.is_served()
    silent, alive = Device(longline).connect(), device.connect(version=2)
    assert alive.welcome["heartbeat_ms"] == 200
    # Fifteen pings take longer than the three misses that close a silent connection.
    for _ in range(15):
        assert alive.read() == (2, HEARTBEAT, 0, {})
        alive.send(ACK, 0)
    assert alive.report("alive") == 1
    assert silent.farewell()["code"] == "heartbeat_timeout"
    assert {each.kind for each in silent.held[:-1]} == {HEARTBEAT}
    assert mute.farewell()["code"] == "login_timeout"
    assert user.output().count("connected as") == 1


def test_a_device_that_stops_reading_is_closed_and_gets_its_commands_later(deploy):
    longline = deploy("sqlite", {"connect": {"send_buffer_bytes": 4096}, "limits": {"slow_timeout": "2s"}})
    device, bystander = Device(longline), Device(longline).connect()
    stalled, ids = device.connect(), [device.order("x" * 200_000) for _ in range(4)]
    until("the close", lambda: longline.gateways[0].metric("closes_total", reason="slow_reader"))
    stalled.close()
    assert bystander.is_served()
    connection = device.connect()
    assert [connection.command().body["id"] for _ in ids] == ids


def test_a_full_gateway_refuses_a_device_in_its_version(deploy):
    longline = deploy("sqlite", "limits.gateway_connections = 2")
    longline.tail("alice")
    first = Device(longline).connect()
    for version in VERSIONS:
        late = Connection(longline.gateways[0], version)
        late.send(LOGIN, **Device(longline).login())
        refusal = late.farewell()
        assert (late.held[-1].version, refusal["code"]) == (version, "too_many_connections")
        assert refusal["retry_after_ms"]
    assert first.is_served()


def test_a_device_that_keeps_failing_locks_only_itself_and_a_wrong_clock_does_not_count(deploy):
    longline = deploy("sqlite", "limits.failed_logins = 3")
    broken, late = Device(longline), Device(longline)
    broken.secret = "wrong"
    assert [broken.refusal()["code"] for _ in range(4)] == ["unauthenticated"] * 3 + ["locked"]
    assert [late.refusal(late.login(0))["code"] for _ in range(4)] == ["wrong_clock"] * 4
    assert late.connect().is_served()


def test_the_proxy_header_names_the_address_that_limits_and_bans_see(deploy):
    longline = deploy("sqlite", {"connect": PROXIED})
    device, bystander = Device(longline), Device(longline).connect(preamble=proxy_v1("192.0.2.3"))
    for header, address in [(proxy_v1, "192.0.2.1"), (proxy_v2, "192.0.2.2")]:
        connection = device.connect(preamble=header(address))
        longline.api.post("/v1/bans", {"network": address})
        assert connection.farewell()["code"] == "banned"
        assert device.refusal(preamble=header(address))["code"] == "banned"
    assert bystander.is_served()

    headless = Connection(longline.gateways[0])
    headless.send(HEARTBEAT)
    # Closing a socket with unread bytes resets it.
    with contextlib.suppress(ConnectionResetError):
        assert headless.read() is None


def test_a_proxy_header_from_anyone_else_is_a_wrong_magic(deploy):
    device = Device(deploy("sqlite", {"connect": PROXIED | {"trusted_proxies": ["192.0.2.9"]}}))
    assert device.refusal(preamble=proxy_v1("192.0.2.1"))["code"] == "protocol_error"
    assert device.connect().is_served()


def test_tls_1_2_and_1_3_follow_the_proxy_header(deploy, tmp_path):
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*command.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    device = Device(deploy("sqlite", {"connect": PROXIED | {"tls_cert_file": certificate, "tls_key_file": key}}))
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        tls = ssl.create_default_context(cafile=certificate)
        tls.minimum_version = tls.maximum_version = version
        connection = device.connect(preamble=proxy_v2("192.0.2.1"), tls=tls)
        connection.report(version.name, boot_id=version.name)
        command_id = device.order("x" * 100_000)
        assert connection.take(lambda found: found.body.get("id") == command_id).body["data"][-1] == "x"
    assert device.data() == ["TLSv1_2", "TLSv1_3"]

    plain = Connection(device.longline.gateways[0], preamble=proxy_v1("192.0.2.1"))
    plain.send(LOGIN, **device.login())
    assert not plain.read_bytes(2).startswith(b"\xca\xfe")


def test_a_drain_acks_all_that_it_has_stored_and_says_when_to_come_back(deploy, store):
    longline = deploy(store)
    device, gateway = Device(longline), longline.gateways[0]
    connection = device.connect()
    connection.socket.sendall(b"".join(connection.pack(REPORT, each, **reading(each)) for each in range(2, 1002)))
    assert connection.answer(2).kind == ACK
    gateway.child.terminate()
    assert connection.farewell()["code"] == "shutting_down"
    assert gateway.child.wait(30) == 0
    longline.start()
    assert device.data(limit=500) == [2] + [each.id for each in connection.held if each.kind == ACK]


def test_the_devices_of_a_killed_gateway_go_offline(deploy):
    longline = deploy("postgres", "connect = { lease = '2s', presence_grace = '200ms' }", gateways=2)
    lost, kept = Device(longline), Device(longline)
    connections = [lost.connect(0), kept.connect(1)]
    longline.gateways[0].kill()
    assert len(until("the event", lambda: lost.events("device_offline"))) == 1
    assert connections[1].is_served()
    assert kept.events("device_offline") == []
