"""Webhooks. The receiver checks every request with the stock Standard Webhooks library."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support.receiver import new_secret, without_repeats
from support.waiting import PATIENCE, until


def backlog(longline, name):
    return sum(node.metric("export_backlog", export=name) for node in longline.businesses if node.running)


def assert_heard_in_order(receiver, api, conversations):
    for conversation in conversations:
        log = api.events(conversation)
        receiver.wait_for(id=log[-1]["id"])
        heard = without_repeats(receiver.items(conversation=conversation))
        assert heard == [event | {"group_kind": ""} for event in log]


def test_a_request_verifies_only_whole_and_with_its_secret(deploy, receivers):
    receiver = receivers()
    longline = deploy(config={"webhooks": [receiver.settings()]})
    ack = longline.send("alice", "grüß dich", to="bob")
    assert receiver.wait_for(id=ack["id"])["text"] == "grüß dich"
    [delivery] = receiver.deliveries
    assert delivery.headers["content-type"] == "application/json"
    for secret, body in [(new_secret(), delivery.body), (receiver.secret, delivery.body.replace(b"alice", b"carol"))]:
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(body, delivery.headers)


def test_each_conversation_keeps_its_order_whichever_instance_stores(deploy, receivers, store):
    receiver = receivers()
    longline = deploy(store, {"webhooks": [receiver.settings()]}, businesses=2)
    groups = [longline.api.group("alice", "bob") for _ in range(6)]

    def send(index):
        api = longline.businesses[index // len(groups) % len(longline.businesses)].api
        api.send("alice", f"message {index}", conversation=groups[index % len(groups)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(300)))
    assert_heard_in_order(receiver, longline.api, groups)


def test_each_endpoint_hears_what_it_picks(deploy, receivers):
    everything, reactions, support = receivers(), receivers(), receivers()
    endpoints = [everything.settings(), reactions.settings(types=["reaction"]), support.settings(kinds=["support"])]
    longline = deploy(config={"webhooks": endpoints})
    api, tail = longline.api, longline.tail("bob")
    team, ticket = api.group("alice", "bob", kind="team"), api.group("alice", "bob", kind="support")
    for group in (team, ticket):
        tail.wait_for(id=api.send("alice", "hi", conversation=group)["id"])
        api.post("/v1/users/bob/marks", {"conversation": group, "read": 2})
        last = api.append("bob", group, type="reaction", target=2, emoji="👍")
    for receiver in (everything, reactions, support):
        receiver.wait_for(id=last["id"])
    until("all to be sent", lambda: not any(each["backlog_events"] for each in api.get("/v1/cluster")["exports"]))

    heard = lambda receiver: sorted((item["group_kind"], item["type"]) for item in receiver.items())
    types = ["group_created", "message", "reaction"]
    assert heard(everything) == [(kind, each) for kind in ("support", "team") for each in types]
    assert heard(reactions) == [("support", "reaction"), ("team", "reaction")]
    assert heard(support) == [("support", each) for each in types]


def test_the_empty_kind_picks_conversations_that_have_none(deploy, receivers):
    receiver = receivers()
    longline = deploy(config={"webhooks": [receiver.settings(name="plain", kinds=[""])]})
    longline.api.group("alice", kind="team")
    chat = receiver.wait_for(id=longline.api.send("alice", "hi", to="bob")["id"])["conversation"]
    until("all to be sent", lambda: not longline.api.get("/v1/cluster")["exports"][0]["backlog_events"])
    assert [item["conversation"] for item in receiver.items()] == [chat]


def test_a_failure_is_retried_with_the_same_id_and_backoff(deploy, receivers):
    receiver, statuses = receivers(), iter([500, 404, 302])
    receiver.answer = lambda _delivery: next(statuses, 200)
    longline = deploy(config={"webhooks": [receiver.settings()]})
    receiver.wait_for(id=longline.api.send("alice", "hi", to="bob")["id"])
    assert [delivery.status for delivery in receiver.deliveries] == [500, 404, 302, 200]
    assert len({(delivery.headers["webhook-id"], delivery.body) for delivery in receiver.deliveries}) == 1
    assert longline.businesses[0].metric("failures_total", dependency="export") == 3
    pauses = [later.at - earlier.at for earlier, later in itertools.pairwise(receiver.deliveries)]
    assert all(pause >= least for pause, least in zip(pauses, [0.125, 0.25, 0.5], strict=True))


def test_an_endpoint_that_fails_now_and_then_gets_through_a_backlog(deploy, receivers):
    receiver, statuses = receivers(start=False), itertools.cycle([200, 200, 429])
    receiver.answer = lambda _delivery: next(statuses)
    longline = deploy(config={"webhooks": [receiver.settings(name="flaky")]})
    # Each conversation fills a request.
    acks = [longline.api.send(f"user-{index % 6}", "x" * 30_000, to="bob") for index in range(18)]
    until("the backlog to show", lambda: backlog(longline, "flaky") == len(acks))
    receiver.start()
    assert_heard_in_order(receiver, longline.api, {ack["conversation"] for ack in acks})


def test_an_answer_that_does_not_come_in_time_is_retried(deploy, receivers):
    receiver, retried = receivers(), threading.Event()

    def answer(delivery):
        if delivery is receiver.deliveries[0]:
            retried.wait(2 * PATIENCE)
            return 500
        retried.set()
        return 200

    receiver.answer = answer
    longline = deploy(config={"webhooks": [receiver.settings(timeout="300ms")]})
    assert receiver.wait_for(id=longline.api.send("alice", "hi", to="bob")["id"])["text"] == "hi"


def test_nothing_committed_is_missed_across_kill_9(deploy, receivers, store):
    receiver, killed = receivers(), threading.Event()
    receiver.answer = lambda _delivery: 200 if killed.is_set() else killed.wait(PATIENCE) and 500
    longline = deploy(store, {"webhooks": [receiver.settings()]})
    groups = [longline.api.group("alice") for _ in range(3)]
    until("a request to be in flight", lambda: receiver.deliveries)
    # The last of these are only in the journal when the kill comes.
    for index in range(60):
        longline.api.send("alice", f"message {index}", conversation=groups[index % 3])
    longline.kill()
    killed.set()
    longline.start()
    assert_heard_in_order(receiver, longline.api, groups)
    assert len(without_repeats(receiver.items())) == 63


def test_another_instance_takes_over_from_one_that_is_killed(deploy, receivers):
    receiver = receivers()
    longline = deploy("postgres", {"webhooks": [receiver.settings()]}, businesses=2, start=False)
    first, second = longline.businesses
    first.start()
    # It is alone, so it serves the endpoint.
    chat = receiver.wait_for(id=first.api.send("alice", "one", to="bob")["id"])["conversation"]
    second.start()
    first.api.send("alice", "two", to="bob")
    first.kill()
    second.api.send("alice", "three", to="bob")
    assert_heard_in_order(receiver, second.api, [chat])


def test_a_dead_endpoint_holds_back_only_itself_and_catches_up_in_batches(deploy, receivers, store):
    healthy, dead, hanging, released = receivers(), receivers(start=False), receivers(), threading.Event()
    hanging.answer = lambda _delivery: released.wait(4 * PATIENCE) and 200
    endpoints = [healthy.settings(), dead.settings(name="dead"), hanging.settings(name="hanging", timeout="10m")]
    # With so short a journal, the endpoints fall behind what it holds.
    longline = deploy(store, {"webhooks": endpoints, "business": {"journal_entries": 5, "journal_age": "400ms"}})
    tail = longline.tail("bob")
    acks = [longline.api.send(f"user-{index % 2}", f"{index:04}" * 500, to="bob") for index in range(120)]
    chats = {ack["conversation"] for ack in acks}
    tail.wait_for(id=acks[-1]["id"])
    assert_heard_in_order(healthy, longline.api, chats)
    until("the backlogs to show", lambda: backlog(longline, "dead") == backlog(longline, "hanging") == 120)
    assert {"name": "dead", "backlog_conversations": 2, "backlog_events": 120} in longline.api.get("/v1/cluster")[
        "exports"
    ]

    dead.start()
    released.set()
    for receiver in (dead, hanging):
        assert_heard_in_order(receiver, longline.api, chats)
    assert len(dead.deliveries) < 10
    assert max(len(delivery.body) for delivery in dead.deliveries) < 100_000
    until("the backlogs to empty", lambda: backlog(longline, "dead") == backlog(longline, "hanging") == 0)


def test_a_body_that_is_recalled_while_it_waits_is_never_sent(deploy, receivers):
    receiver = receivers(start=False)
    longline = deploy(config={"webhooks": [receiver.settings()]})
    ack = longline.api.send("alice", "a secret", to="bob")
    longline.api.append("alice", ack["conversation"], type="recall", target=ack["seq"])
    longline.restart()
    heard = receiver.start().wait_for(id=ack["id"])
    assert (heard["text"], heard["recalled"]) == ("", True)


def test_push_names_those_whom_no_foreground_device_acked(deploy, receivers, store):
    receiver = receivers()
    longline = deploy(store, {"webhooks": [receiver.settings(types=["push"])]})
    api = longline.api
    longline.tail("watching")
    group = api.group("alice", "watching", "away", "muted", "pocketed", "reader")
    api.post("/v1/users/muted/marks", {"conversation": group, "muted": True})
    for user in ("away", "muted"):
        api.send("carol", "elsewhere", to=user)
    before = time.monotonic()
    seq = api.send("alice", "lunch?", conversation=group, mentions=["muted"])["seq"]
    api.post("/v1/users/pocketed/marks", {"conversation": group, "delivered": seq, "background": True})
    api.post("/v1/users/reader/marks", {"conversation": group, "read": seq})

    push = receiver.wait_for(conversation=group)
    assert (push["type"], push["seq"], push["message"]["text"]) == ("push", seq, "lunch?")
    assert push["recipients"] == [
        {"user": "away", "muted": False, "mentioned": False, "unread": 1, "unread_total": 2},
        {"user": "muted", "muted": True, "mentioned": True, "unread": 1, "unread_total": 1},
        {"user": "pocketed", "muted": False, "mentioned": False, "unread": 1, "unread_total": 1},
    ]
    assert {item["type"] for item in receiver.items()} == {"push"}
    assert next(each.at for each in receiver.deliveries if push in each.json["events"]) - before >= 5


def test_push_has_an_edited_messages_new_text_and_nothing_of_a_recalled_one(deploy, receivers):
    receiver = receivers(start=False)
    longline = deploy(config={"webhooks": [receiver.settings(types=["push"])]})
    api = longline.api
    chat = api.send("alice", "oops", to="bob")["conversation"]
    api.append("alice", chat, type="recall", target=1)
    api.append("alice", chat, type="edit", target=api.send("alice", "helo", to="bob")["seq"], text="hello")
    longline.restart()
    receiver.start().wait_for(seq=3)
    assert [push["message"]["text"] for push in receiver.items()] == ["hello"]


def test_push_covers_all_of_a_large_group_across_kill_9(deploy, receivers, store):
    receiver, members = receivers(), [f"user-{index:03}" for index in range(450)]
    longline = deploy(store, {"webhooks": [receiver.settings(types=["push"])]})
    longline.api.send("alice", "all hands", conversation=longline.api.group("alice", *members))
    longline.restart()
    named = lambda: {each["user"] for push in receiver.items() for each in push["recipients"]}
    until("the last member", lambda: members[-1] in named())
    assert named() == set(members)


def test_connect_disconnect_and_read_notices(deploy, receivers, store):
    receiver = receivers()
    longline = deploy(store, {"webhooks": [receiver.settings(types=["connected", "disconnected", "read"])]})
    tail = longline.tail("bob", "phone")
    receiver.wait_for(type="connected", user="bob", device="phone")
    chat = longline.api.send("alice", "hi", to="bob")["conversation"]
    longline.api.post("/v1/users/bob/marks", {"conversation": chat, "read": 1})
    receiver.wait_for(type="read", user="bob", conversation=chat, seq=1)
    tail.kill()
    receiver.wait_for(type="disconnected", user="bob", device="phone")
    assert [item["type"] for item in receiver.items()] == ["connected", "read", "disconnected"]


@pytest.mark.parametrize(
    ("mistake", "named"),
    [({"secret": "short"}, "secret"), ({"url": "127.0.0.1/hook"}, "url"), ({"types": ["mesage"]}, "mesage")],
)
def test_a_wrong_endpoint_stops_the_start(deploy, receivers, mistake, named):
    [node] = deploy(config={"webhooks": [receivers(start=False).settings(**mistake)]}, start=False).nodes
    assert node.spawn().child.wait(PATIENCE) == 1
    assert "webhooks[0]" in node.output() and named in node.output()
