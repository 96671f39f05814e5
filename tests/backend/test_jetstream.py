"""The export to JetStream, read by a real consumer."""

import asyncio
import json

import nats
import pytest

from support.api import unique
from support.deployment import server_url
from support.processes import Process, free_port
from support.waiting import PATIENCE, until


def with_jetstream(url, use):
    async def run():
        client = await nats.connect(url)
        try:
            return await use(client.jetstream(timeout=PATIENCE))
        finally:
            await client.close()

    return asyncio.run(run())


def drained(longline):
    return not any(export["backlog_events"] for export in longline.api.get("/v1/cluster")["exports"])


def consume(longline, *last_ids):
    """Everything in the stream, once it holds these events and the export has nothing left to send."""
    stream = longline.config["jetstream"]["stream"]

    async def read(jetstream):
        if stream not in [info.config.name for info in await jetstream.streams_info()]:
            return []
        count, messages = (await jetstream.stream_info(stream)).state.messages, []
        consumer = await jetstream.pull_subscribe(f"{longline.config['namespace']}.events.*", stream=stream)
        while len(messages) < count:
            messages += await consumer.fetch(count - len(messages), timeout=PATIENCE)
        return messages

    def complete():
        idle, messages = drained(longline), with_jetstream(longline.config["nats"]["url"], read)
        return idle and set(last_ids) <= {json.loads(message.data)["id"] for message in messages} and messages

    return until("the stream to fill", complete)


def settings(url=None):
    return {"jetstream": {"stream": unique("events")}, "nats": {"url": url or server_url("NATS")}}


def test_a_consumer_gets_the_webhooks_feed_with_deduplication_ids(deploy, receivers, store):
    receiver = receivers()
    longline = deploy(store, settings() | {"webhooks": [receiver.settings()]})
    group = longline.api.group("alice", "bob", kind="team")
    longline.send("alice", "hello", conversation=group)
    last = longline.api.append("bob", group, type="reaction", target=2, emoji="👍")
    messages = consume(longline, last["id"])
    receiver.wait_for(id=last["id"])
    assert [json.loads(message.data) for message in messages] == receiver.items()
    assert [message.headers["Nats-Msg-Id"] for message in messages] == [each["id"] for each in receiver.items()]
    assert {message.subject for message in messages} == {f"{longline.config['namespace']}.events.{group}"}


def test_each_event_is_there_once_and_in_order_across_kill_9(deploy, store):
    longline = deploy(store, settings())
    acks = [longline.api.send(f"user-{index % 3}", f"message {index}", to="bob") for index in range(90)]
    longline.restart()
    acks += [longline.api.send(f"user-{index}", "afterwards", to="bob") for index in range(3)]
    events = [json.loads(message.data) for message in consume(longline, *(ack["id"] for ack in acks))]
    for conversation in {ack["conversation"] for ack in acks}:
        assert [event["seq"] for event in events if event["conversation"] == conversation] == list(range(1, 32))


def test_a_stream_that_the_operator_made_is_used_as_it_is(deploy):
    longline = deploy(config=settings(), start=False)
    name, subjects = longline.config["jetstream"]["stream"], [f"{longline.config['namespace']}.events.>"]
    with_jetstream(server_url("NATS"), lambda js: js.add_stream(name=name, subjects=subjects, max_msgs=77))
    assert len(consume(longline, longline.start().api.send("alice", "hi", to="bob")["id"])) == 1
    assert with_jetstream(server_url("NATS"), lambda js: js.stream_info(name)).config.max_msgs == 77


@pytest.fixture
def own_nats(tmp_path):
    port = free_port()
    server = Process(["nats-server", "-a", "127.0.0.1", "-p", port, "-js", "-sd", tmp_path], tmp_path / "nats.log")
    yield server.spawn(), f"nats://127.0.0.1:{port}"
    server.kill()


def test_what_is_committed_while_nats_is_away_follows(own_nats, deploy):
    server, url = own_nats
    longline = deploy(config=settings(url))
    consume(longline, longline.api.send("alice", "before", to="bob")["id"])
    server.kill()
    ack = longline.api.send("alice", "during", to="bob")
    until("the backlog to show", lambda: longline.businesses[0].metric("export_backlog", export="jetstream") == 1)
    server.spawn()
    until("the backlog to empty", lambda: drained(longline))
    assert [json.loads(message.data)["text"] for message in consume(longline, ack["id"])] == ["before", "during"]
