"""The before-send hook, asked about what clients send over their sockets."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.api import unique
from support.receiver import Receiver
from support.waiting import PATIENCE, until
from support.websocket import Socket

ALLOW = 200, {"action": "allow"}


@pytest.fixture(scope="module")
def hook():
    receiver = Receiver().start()
    yield receiver
    receiver.stop()


@pytest.fixture(scope="module")
def longline(deploy_for_module, store, hook):
    settings = {"before_send": hook.settings(timeout="40s"), "connect": {"request_timeout": "50s"}}
    return deploy_for_module(store, settings)


def texts(longline, conversation):
    return [event["text"] for event in longline.api.events(conversation) if "text" in event]


def test_it_is_told_who_sends_what_to_whom(longline, hook):
    hook.answer, alice = lambda _question: ALLOW, unique("alice")
    ack = longline.send(alice, "hello", to="bob", id="m1")
    expected = {"type": "message", "sender": alice, "to": "bob", "text": "hello", "client_msg_id": "m1"}
    assert (expected | {"id": ack["id"], "conversation": ack["conversation"]}).items() <= hook.deliveries[
        -1
    ].json.items()
    assert texts(longline, ack["conversation"]) == ["hello"]


def test_a_refusal_reaches_the_sender_and_stores_nothing(longline, hook):
    hook.answer = lambda _question: (200, {"action": "refuse", "reason": "no phone numbers"})
    group = longline.api.group("alice")
    result = longline.try_send("alice", "call 555-0100", conversation=group)
    assert result.returncode == 1 and "no phone numbers" in result.stderr
    assert texts(longline, group) == []


def test_a_rewrite_is_what_everyone_gets(longline, hook):
    hook.answer = lambda question: (200, {"action": "rewrite", "text": question.json["text"].replace("darn", "****")})
    bob = unique("bob")
    tail = longline.tail(bob)
    ack = longline.send("alice", "darn it", to=bob)
    assert tail.wait_for(id=ack["id"])["text"] == "**** it"
    assert texts(longline, ack["conversation"]) == ["**** it"]


def test_a_rewrite_is_held_to_the_size_limit(longline, hook):
    hook.answer = lambda _question: (200, {"action": "rewrite", "text": "x" * 40_000})
    group = longline.api.group("alice")
    assert longline.try_send("alice", "short", conversation=group).returncode == 1
    assert texts(longline, group) == []


def test_an_edit_is_asked_about_too(longline, hook):
    hook.answer = lambda question: (200, {"action": "rewrite", "text": question.json["text"].upper()})
    group = longline.api.group("alice")
    seq = longline.api.send("alice", "harmless", conversation=group)["seq"]
    with Socket(longline.gateways[0], longline.token("alice")) as socket:
        socket.edit(group, seq, "edited")
        until("the edit", lambda: len(texts(longline, group)) == 2)
    assert {"type": "edit", "target": seq, "text": "edited"}.items() <= hook.deliveries[-1].json.items()
    assert texts(longline, group) == ["", "EDITED"]


def test_an_answer_may_start_with_a_byte_order_mark(longline, hook):
    hook.answer = lambda _question: (200, '{"action": "allow"}\r\n'.encode("utf-8-sig"))
    before = longline.businesses[0].metric("failures_total", dependency="before_send")
    failed = lambda: longline.businesses[0].metric("failures_total", dependency="before_send") > before
    group = longline.api.group("alice")
    with Socket(longline.gateways[0], longline.token("alice")) as socket:
        socket.message(group, "hello")
        until("a verdict", lambda: failed() or texts(longline, group))
    assert texts(longline, group) == ["hello"]


def test_the_backends_own_messages_are_not_asked_about(longline, hook):
    asked = len(hook.deliveries)
    assert longline.api.send(unique("alice"), "by the API", to="bob")["seq"] == 1
    assert len(hook.deliveries) == asked


def test_a_retry_of_a_stored_message_gets_its_ack_whatever_the_hook_says(longline, hook):
    hook.answer, alice = lambda _question: ALLOW, unique("alice")
    ack = longline.send(alice, "hello", to="bob", id="once")
    hook.answer = lambda _question: (200, {"action": "refuse"})
    assert longline.send(alice, "hello", to="bob", id="once") == ack


def test_a_slow_answer_holds_back_its_senders_later_messages_and_nobody_elses(longline, hook):
    released, group = threading.Event(), longline.api.group("alice", "bob")
    hook.answer = lambda question: (question.json["text"] != "first" or released.wait(PATIENCE)) and ALLOW
    answered = lambda: {each.json["text"] for each in hook.deliveries if each.json["conversation"] == group}
    with Socket(longline.gateways[0], longline.token("alice")) as socket:
        for text in ("first", "second", "third"):
            socket.message(group, text)
        until("all three to be asked about", lambda: len(answered()) == 3)
        longline.send("bob", "meanwhile", conversation=group)
        released.set()
        until("all to be stored", lambda: len(texts(longline, group)) == 4)
    assert texts(longline, group) == ["meanwhile", "first", "second", "third"]


def fail(receiver, how):
    """Returns what ends a hang."""
    over = threading.Event()
    answers = {
        "error": lambda _: 500,
        "nonsense": lambda _: (200, b"ok"),
        "hang": lambda _: over.wait(PATIENCE) and 500,
    }
    if how != "down":
        receiver.answer = answers[how]
        receiver.start()
    return over


@pytest.mark.parametrize("how", ["down", "error", "nonsense", "hang"])
def test_while_the_backend_is_away_nothing_is_stored_and_the_client_tries_again(deploy, receivers, how):
    hook = receivers(start=False)
    over = fail(hook, how)
    longline = deploy(config={"before_send": hook.settings(timeout="500ms")})
    group = longline.api.group("alice")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(longline.send, "alice", "hello", conversation=group)
        until("the hook to fail", lambda: longline.businesses[0].metric("failures_total", dependency="before_send"))
        # This goes through the same queue, after whatever the failure has let through.
        longline.api.send(None, "marker", conversation=group)
        assert texts(longline, group) == ["marker"]
        hook.answer = lambda _question: ALLOW
        over.set()
        if how == "down":
            hook.start()
        assert sending.result()["seq"] == 3


def test_it_can_be_set_to_allow_while_the_backend_is_away(deploy, receivers):
    longline = deploy(config={"before_send": receivers(start=False).settings(allow_on_failure=True)})
    assert texts(longline, longline.send("alice", "hello", to="bob")["conversation"]) == ["hello"]
