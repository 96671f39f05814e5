"""A device's events on their way to the app's backend."""

import asyncio
import json

import nats
import pytest

from device_client import Device, part
from device_codec import ACK
from support.api import unique
from support.deployment import server_url
from support.receiver import Receiver, without_repeats
from support.waiting import PATIENCE, until


@pytest.fixture
def receiver():
    receiver = Receiver().start()
    yield receiver
    receiver.stop()


def test_a_webhook_gets_every_event_in_order_and_a_repeated_report_once(deploy, store, receiver):
    longline = deploy(store, {"webhooks": [receiver.settings()], "connect": {"presence_grace": "200ms"}})
    device = Device(longline)
    missed = device.order("missed", ttl_seconds=1)
    receiver.wait_for(type="command_finished", device=device.id, command=missed, state="expired")

    connection = device.connect()
    for _ in range(2):
        connection.report({"pulse": 72}, 2, priority="alarm")
    done = device.order({"rate": 5})
    connection.call(ACK, connection.command().id, result={"set": 5})
    connection.chunk(**part(b"a recording", 0, 11))
    connection.close()
    receiver.wait_for(type="device_offline", device=device.id)

    expected = [
        {"type": "command", "id": missed, "data": "missed"},
        {"type": "command_finished", "state": "expired"},
        {"type": "report", "boot_id": "boot", "timestamp": 1_000, "priority": "alarm", "data": {"pulse": 72}},
        {"type": "command", "id": done, "data": {"rate": 5}},
        {"type": "command_finished", "command": done, "state": "done", "result": {"set": 5}},
        {"type": "device_file"},
        {"type": "device_offline"},
    ]
    events = without_repeats(receiver.items(device=device.id))
    assert [{name: event[name] for name in like} for event, like in zip(events, expected, strict=True)] == expected
    assert [event["seq"] for event in events] == list(range(1, 8))


def test_reports_flow_on_to_jetstream(deploy):
    stream = unique("devices")
    longline = deploy("postgres", {"jetstream": {"stream": stream}})
    device = Device(longline)
    connection = device.connect()
    for number in (1, 2, 2, 3):
        connection.report(number, number)

    async def read():
        async with await nats.connect(server_url("NATS")) as client:
            if stream not in [info.config.name for info in await client.jetstream().streams_info()]:
                return []
            subject = f"{longline.config['namespace']}.events.{longline.api.get(device.path)['conversation']}"
            subscription = await client.jetstream().subscribe(subject, stream=stream, ordered_consumer=True)
            return [json.loads((await subscription.next_msg(PATIENCE)).data) for _ in range(3)]

    events = until("the stream", lambda: asyncio.run(read()))
    assert [(each["type"], each["device"], each["data"]) for each in events] == [
        ("report", device.id, number) for number in (1, 2, 3)
    ]
