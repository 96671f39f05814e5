"""Exporting a user's data, and deleting a user."""

import json
from concurrent.futures import ThreadPoolExecutor

from support.api import http, unique
from support.rows import stored_bytes
from support.uploads import download, link, on_disk, share, upload
from support.waiting import until


def export(longline, user):
    """Returns the lines by their one key."""
    answer = longline.api.raw.get(f"/v1/users/{user}/export")
    assert (answer.status_code, answer.headers["content-type"]) == (200, "application/x-ndjson")
    lines = [json.loads(line) for line in answer.iter_lines()]
    assert lines[-1] == {"complete": True}
    return {key: [line[key] for line in lines if key in line] for key in ("user", "conversation", "event")}


def test_export_has_what_the_user_may_see_and_nothing_else(longline):
    api, alice = longline.api, unique("alice")
    api.put(f"/v1/users/{alice}/profile", {"name": "Alice"})
    group = api.group("bob")
    api.send("bob", "before she came", conversation=group)
    api.post(f"/v1/groups/{group}/members", {"users": [alice]})
    file, _ = share(longline, alice, group, b"her file")
    api.delete(f"/v1/groups/{group}/members/{alice}")
    api.send("bob", "after she left", conversation=group)
    chat = api.send("bob", "for her", to=alice)["conversation"]

    found = export(longline, alice)
    assert [(user["id"], user["profile"]["name"]) for user in found["user"]] == [(alice, "Alice")]
    assert {each["conversation"] for each in found["conversation"]} == {group, chat}
    messages = {event["text"]: event for event in found["event"] if event["type"] == "message"}
    assert messages.keys() == {"a file", "for her"}
    assert messages["a file"]["attachments"][0]["id"] == file
    assert download(longline, alice, file) == b"her file"


def test_export_goes_on_past_one_page_of_conversations_or_events(longline):
    api, alice = longline.api, unique("alice")
    peers = [f"peer-{index}" for index in range(600)]
    acks = [each["ack"] for each in api.post("/v1/notices", {"from": alice, "users": peers, "text": "hi"})["results"]]
    acks += [api.send(alice, "x" * 30_000, to=peers[0]) for _ in range(10)]
    found = export(longline, alice)
    assert len(found["conversation"]) == 600
    assert sorted(event["id"] for event in found["event"]) == sorted(ack["id"] for ack in acks)


def test_export_has_own_messages_that_the_user_has_cleared(longline):
    alice = unique("alice")
    ack = longline.api.send(alice, "still stored", to="bob")
    longline.api.post(f"/v1/users/{alice}/marks", {"conversation": ack["conversation"], "cleared": ack["seq"]})
    assert [event["text"] for event in export(longline, alice)["event"]] == ["still stored"]


def test_deletion_removes_what_is_theirs_and_keeps_the_numbering(longline):
    api, alice, bob, secret = longline.api, unique("alice"), unique("bob"), unique("secret")
    api.put(f"/v1/users/{alice}/profile", {"name": secret})
    group, left = api.group(bob, owner=alice), api.group(alice, bob)
    chat = api.send(alice, secret, to=bob)["conversation"]
    api.append(alice, chat, type="friendship", action="request", note=secret)
    api.append(bob, chat, type="friendship", action="accept")
    api.append(alice, group, type="edit", target=api.send(alice, secret, conversation=group)["seq"], text=secret)
    bobs = api.send(bob, "bob's own", conversation=group)
    api.append(alice, group, type="reaction", target=bobs["seq"], emoji=secret)
    file, _ = share(longline, alice, group, b"her file", filename=secret)
    api.send(alice, secret, conversation=left)
    api.delete(f"/v1/groups/{left}/members/{alice}")
    api.append(alice, api.group(bob, joinable=True), type="join_requested", note=secret)
    before = {conversation: api.events(conversation, bob) for conversation in (chat, group, left)}
    url, token, hers, his = link(longline, bob, file), longline.token(alice), longline.tail(alice), longline.tail(bob)
    assert secret.encode() in stored_bytes(longline)

    api.delete(f"/v1/users/{alice}")

    for conversation, old in before.items():
        *kept, last = api.events(conversation, bob)
        assert [(event["seq"], event["id"]) for event in kept] == [(event["seq"], event["id"]) for event in old]
        assert (last["seq"], last["type"], last["user"]) == (len(old) + 1, "user_erased", alice)
        his.wait_for(id=last["id"])
    assert api.events(group)[bobs["seq"] - 1]["text"] == "bob's own"
    assert [member["user"] for member in api.get(f"/v1/groups/{group}/members")["members"]] == [bob]
    assert api.get(f"/v1/users/{bob}/contacts")["contacts"] == []
    assert [each["unread"] for each in api.get(f"/v1/users/{bob}/conversations")["conversations"]] == [0] * 4
    assert api.get(f"/v1/users/{alice}/profile")["name"] == ""
    assert export(longline, alice)["event"] == []
    assert http.get(url).status_code == 404
    until("her connection to close", lambda: not hers.running)
    assert "revoked" in longline.try_send(alice, "hi", token=token, to=bob).stderr
    until("her file to go", lambda: not on_disk(longline, file))
    until("her words to be in no row", lambda: secret.encode() not in stored_bytes(longline))


def test_deletion_removes_uploads_that_were_never_sent(longline):
    alice = unique("alice")
    file = upload(longline, alice, b"a draft", to="bob")
    assert on_disk(longline, file)
    longline.api.delete(f"/v1/users/{alice}")
    until("the upload to go", lambda: not on_disk(longline, file), 10)


def test_deletion_goes_on_past_one_step_and_can_be_repeated(longline):
    api, alice, secret = longline.api, unique("alice"), unique("secret")
    peers = [f"peer-{index}" for index in range(600)]
    chat = api.post("/v1/notices", {"from": alice, "users": peers, "text": secret})["results"][0]["ack"]["conversation"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: api.send(alice, secret, conversation=chat), range(600)))
    api.delete(f"/v1/users/{alice}")
    assert secret.encode() not in stored_bytes(longline)
    api.delete(f"/v1/users/{alice}")
    assert [event["seq"] for event in api.events(chat)] == list(range(1, 603))


def test_a_deleted_id_starts_afresh_with_a_new_token(longline):
    alice, bob = unique("alice"), unique("bob")
    chat = longline.api.send(bob, "for the old account", to=alice)["conversation"]
    longline.api.delete(f"/v1/users/{alice}")
    assert longline.api.get(f"/v1/users/{alice}/conversations")["conversations"] == []
    assert longline.send(alice, "new here", to=bob)["seq"] == 3
    assert [event["text"] for event in longline.api.events(chat, alice)] == ["new here"]


def test_a_deleted_users_words_leave_sqlites_files(deploy):
    longline, secret = deploy(), unique("secret")
    longline.api.send("alice", secret, to="bob")
    held = lambda: any(secret.encode() in file.read_bytes() for file in (longline.folder / "data").glob("*.db*"))
    assert held()
    longline.api.delete("/v1/users/alice")
    until("the words to be in no file", lambda: not held())
