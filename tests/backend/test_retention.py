"""Retention by age."""

from concurrent.futures import ThreadPoolExecutor

from support.rows import stored_bytes
from support.uploads import on_disk, share
from support.waiting import until

OFTEN = {"interval": "500ms"}


def restart_with(longline, retention):
    longline.configure({"retention": OFTEN | retention})
    longline.restart()


def test_each_kind_of_conversation_has_its_own_age(deploy, store):
    ages = {"groups": "1s", "kinds": {"archive": "0s", "slow": "1h"}}
    longline = deploy(store, {"retention": OFTEN | ages})
    api = longline.api
    kept = [api.send("alice", "direct", to="bob")["conversation"], *(api.group(kind=kind) for kind in ages["kinds"])]
    # The second is made after the first has gone, so a whole sweep has passed over the others.
    for _ in range(2):
        group = api.group("alice")
        until("a group's events to expire", lambda: not api.events(group))
    assert [len(api.events(conversation)) for conversation in kept] == [1, 1, 1]


def test_a_client_behind_what_is_kept_learns_so_and_goes_on(deploy, store):
    longline = deploy(store)
    api = longline.api
    chat = api.send("alice", "old words", to="bob", client_msg_id="first")["conversation"]
    file, _ = share(longline, "alice", chat, b"an old file")
    api.append("bob", chat, type="reaction", target=1, emoji="old reaction")
    restart_with(longline, {"direct": "1ms"})
    until("the events to expire", lambda: not api.events(chat))
    until("the file to go", lambda: not on_disk(longline, file))
    restart_with(longline, {"direct": "0s"})

    assert api.get(f"/v1/conversations/{chat}", **{"as": "bob"})["unread"] == 0
    # The de-duplication key has gone with its event.
    assert api.send("alice", "new words", to="bob", client_msg_id="first")["seq"] == 4
    page = api.get(f"/v1/conversations/{chat}/events", after=1, **{"as": "bob"})
    assert page["skipped"] == [{"first_seq": 2, "last_seq": 3, "reason": "expired"}]
    assert api.get(f"/v1/conversations/{chat}", **{"as": "bob"})["unread"] == 1
    tail = longline.tail("bob")
    tail.wait_for(id=api.send("alice", "live", to="bob")["id"])
    assert [(event["seq"], event["text"]) for event in tail.events()] == [(4, "new words"), (5, "live")]
    stored = stored_bytes(longline)
    assert b"new words" in stored and b"old words" not in stored and b"old reaction" not in stored


def test_a_long_log_expires_beside_live_traffic(deploy, store):
    longline = deploy(store)
    api = longline.api
    group = api.group("alice", "bob")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: api.send("alice", "old", conversation=group), range(700)))
    restart_with(longline, {"groups": "1s"})
    seqs = []

    def send_and_look():
        seqs.append(api.send("alice", "live", conversation=group)["seq"])
        page = api.get(f"/v1/conversations/{group}/events", limit=1)
        return page["skipped"] and page["skipped"][0]["last_seq"] >= 710

    until("the old events to expire, and some new ones", send_and_look)
    assert seqs == list(range(702, 702 + len(seqs)))


def test_a_group_is_not_made_again_once_its_first_event_has_expired(deploy):
    longline = deploy(config={"retention": OFTEN | {"groups": "1s"}})
    api = longline.api
    group = api.group("alice", "bob", id="order-1")
    api.delete(f"/v1/groups/{group}/members/bob")
    until("its events to expire", lambda: not api.events(group))
    repeat = api.raw.post("/v1/groups", json={"name": "a group", "members": ["alice", "bob"], "id": "order-1"})
    assert (repeat.status_code, repeat.json()["code"]) == (409, "conflict")
    assert [member["user"] for member in api.get(f"/v1/groups/{group}/members")["members"]] == ["alice"]
    assert api.send("alice", "still in order", conversation=group)["seq"] == 3
