"""The HTTP API: acting for users, errors, paging, keys, and what an operator does."""

import contextlib
import json
import secrets
import time
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import pytest

from support.api import http, unique
from support.waiting import PATIENCE, until
from support.websocket import Socket

NOWHERE = "0" * 32


def refusal(answer):
    """Checks the one shape of error, and returns the status and the code."""
    assert answer.headers["content-type"] == "application/json", answer.text
    error = answer.json()
    assert error.keys() == {"code", "message", "retry_after_ms"}
    assert error["message"]
    return answer.status_code, error["code"]


def pages(api, path, key, limit):
    found, cursor = [], ""
    while True:
        page = api.get(path, limit=limit, cursor=cursor)
        assert len(page[key]) <= limit
        found += page[key]
        if not (cursor := page["next"]):
            return found


def test_a_message_by_http_reaches_a_socket_as_the_same_json(longline):
    alice, bob = unique("alice"), unique("bob")
    tail = longline.tail(bob)
    ack = longline.api.send(alice, "grüß dich 👋", to=bob)
    event = tail.wait_for(id=ack["id"])
    assert (event["seq"], event["sender"], event["type"], event["text"]) == (1, alice, "message", "grüß dich 👋")
    assert longline.api.events(ack["conversation"]) == [event]


def test_a_retry_gets_the_first_ack_by_either_path(longline):
    alice, bob = unique("alice"), unique("bob")
    ack = longline.send(alice, "first", to=bob, id="once")
    assert longline.api.send(alice, "second", to=bob, client_msg_id="once") == ack
    assert [event["text"] for event in longline.api.events(ack["conversation"])] == ["first"]


def test_both_paths_refuse_for_the_same_reasons(longline):
    api, alice, bob, carol = longline.api, unique("alice"), unique("bob"), unique("carol")
    group = api.group(alice, bob)
    api.append(None, group, type="member_silenced", user=bob, silenced=True)
    api.post(f"/v1/users/{alice}/marks", {"to": carol, "blocked": True})
    cases = [
        (carol, {"conversation": group}, "not_a_member"),
        (bob, {"conversation": group}, "silenced"),
        (carol, {"to": alice}, "blocked"),
    ]
    for sender, target, code in cases:
        answer = api.raw.post("/v1/messages", json={"from": sender, "text": "hi", **target})
        assert refusal(answer) == (403, code)
        assert answer.json()["message"] in longline.try_send(sender, "hi", **target).stderr


def test_the_backend_does_for_a_user_what_a_client_can(longline):
    api, alice, bob = longline.api, unique("alice"), unique("bob")
    chat = api.send(alice, "helo", to=bob)["conversation"]
    api.append(alice, chat, type="edit", target=1, text="hello")
    api.append(bob, chat, type="reaction", target=1, emoji="👍")
    api.append(alice, chat, type="recall", target=api.send(alice, "oops", to=bob)["seq"])
    api.append(alice, chat, type="friendship", action="request")
    api.append(bob, chat, type="friendship", action="accept")
    api.put(f"/v1/users/{bob}/profile", {"name": "Bob"})
    assert api.post("/v1/signals", {"from": alice, "to": bob, "type": "typing"}) == {}

    page = api.get(f"/v1/conversations/{chat}/events", **{"as": bob})
    assert [event.get("text") for event in page["events"]] == ["", "hello", None, "", None, None, None]
    assert page["reactions"] == [{"target": 1, "emoji": "👍", "count": 1, "mine": True}]
    assert [(each["user"], each["relation"]) for each in api.get(f"/v1/users/{bob}/contacts")["contacts"]] == [
        (alice, "friend")
    ]
    assert api.get(f"/v1/users/{bob}/profile")["name"] == "Bob"
    assert api.get(f"/v1/conversations/{chat}", **{"as": bob})["unread"] == 1
    api.post(f"/v1/users/{bob}/marks", {"conversation": chat, "read": 7, "pinned": True})
    [pinned] = api.get(f"/v1/users/{bob}/conversations", pinned=True)["conversations"]
    assert (pinned["conversation"], pinned["unread"]) == (chat, 0)


def test_acting_as_a_user_takes_their_role_and_membership(longline):
    api, owner, member, late = longline.api, unique("owner"), unique("member"), unique("late")
    group = api.group(member, owner=owner)
    api.send(owner, "before", conversation=group)
    members = f"/v1/groups/{group}/members"
    assert refusal(api.raw.post(members, json={"users": [late]}, params={"as": member})) == (403, "forbidden")
    api.post(members, {"users": [late]}, **{"as": owner})
    api.send(owner, "during", conversation=group)
    api.delete(f"{members}/{late}", **{"as": owner})
    api.send(owner, "after", conversation=group)
    assert [event["text"] for event in api.events(group, late) if event["type"] == "message"] == ["during"]


def test_a_group_is_changed_joined_frozen_and_dissolved(longline):
    api, owner, guest = longline.api, unique("owner"), unique("guest")
    group = api.group(owner=owner)
    path, message = f"/v1/groups/{group}", {"from": owner, "conversation": group, "text": "hi"}
    api.call("PATCH", path, {"profile": {"name": "renamed"}, "joinable": True}, {"as": owner})
    assert api.get(f"/v1/conversations/{group}")["group"]["profile"]["name"] == "renamed"
    api.append(guest, group, type="join_requested", note="please")
    assert [each["user"] for each in api.get(f"{path}/members", join_requests=True)["members"]] == [guest]
    api.append(owner, group, type="join_declined", users=[guest])
    api.post(f"{path}/members", {"users": [guest]}, **{"as": owner})
    api.append(owner, group, type="role_changed", user=guest, role="admin")
    api.call("PATCH", path, {"frozen": True})
    assert refusal(api.raw.post("/v1/messages", json=message)) == (409, "read_only")
    api.call("PATCH", path, {"frozen": False})
    api.post("/v1/messages", message)
    assert refusal(api.raw.delete(path, params={"as": guest})) == (403, "forbidden")
    api.delete(path, **{"as": owner})
    assert refusal(api.raw.post("/v1/messages", json=message)) == (409, "read_only")
    assert [event["type"] for event in api.events(group)][-2:] == ["message", "group_dissolved"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"text": "hi"}),
        ("/v1/events", {"content": {"type": "group_dissolved"}}),
        ("/v1/signals", {"type": "typing"}),
    ],
)
def test_as_is_refused_where_from_names_the_user(longline, path, body):
    """Ignoring it would give a call that was meant to have a user's rights the backend's."""
    group = longline.api.group(unique("alice"))
    answer = longline.api.raw.post(path, params={"as": "outsider"}, json={"conversation": group, **body})
    assert answer.is_client_error
    assert len(longline.api.events(group)) == 1


def test_a_group_with_the_callers_id_is_made_once(longline):
    name, members = unique("order"), [unique("user") for _ in range(1_200)]
    group = longline.api.group(*members, id=name)
    assert longline.api.group(*members, id=name) == group
    assert [event["type"] for event in longline.api.events(group)] == ["group_created", "members_added"]
    listed = pages(longline.api, f"/v1/groups/{group}/members", "members", 500)
    assert [member["user"] for member in listed] == sorted(members)


def test_ids_are_opaque(longline):
    user = unique("a/b c?d#é%2F.*>")
    ack = longline.api.send("alice", "hi", to=user)
    [found] = longline.api.get(f"/v1/users/{quote(user, safe='')}/conversations")["conversations"]
    assert found["conversation"] == ack["conversation"]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/v1/nothing", None, (404, "not_found")),
        ("PUT", "/v1/messages", "{}", (405, "invalid")),
        ("POST", "/v1/messages", "{", (400, "invalid")),
        ("POST", "/v1/messages", '{"from": "a", "to": "b", "txet": "hi"}', (400, "invalid")),
        ("POST", "/v1/messages", '{"from": "a", "to": "b", "text": 1}', (400, "invalid")),
        ("POST", "/v1/messages", '{"from": "a", "text": "hi"}', (400, "invalid")),
        ("POST", "/v1/messages", json.dumps({"from": "a", "to": "b", "text": "x" * 32_769}), (413, "too_large")),
        ("POST", "/v1/messages", " " * (16 * 1024 * 1024 + 1), (413, "too_large")),
        ("GET", "/v1/conversations/xyz/events", None, (400, "invalid")),
        ("GET", f"/v1/conversations/{NOWHERE}/events", None, (404, "not_found")),
        ("GET", f"/v1/conversations/{NOWHERE}/events?after=-1", None, (400, "invalid")),
        ("GET", f"/v1/conversations/{NOWHERE}/events?as=", None, (400, "invalid")),
        ("GET", f"/v1/conversations/{NOWHERE}/events?as=a", None, (403, "not_a_member")),
        ("GET", "/v1/users/%FF/presence", None, (400, "invalid")),
        ("GET", "/v1/users/a/conversations?cursor=nonsense", None, (400, "invalid")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_mistake_has_one_shape(longline, method, path, body, expected):
    assert refusal(longline.api.raw.request(method, path, content=body)) == expected


def test_an_early_refusal_keeps_the_connection_or_says_that_it_closes(longline):
    """Otherwise a client's pool would send its next call into a closed connection."""
    headers = {"Authorization": f"Bearer {longline.config['api_key']}"}
    with contextlib.closing(HTTPConnection(urlsplit(longline.api.url).netloc, timeout=PATIENCE)) as connection:
        connection.request("POST", "/v1/messages?as=alice", headers=headers | {"Content-Length": "2"})
        # The body comes late: after the answer, unless the server waits for it.
        time.sleep(0.5)
        connection.send(b"{}")
        answer = connection.getresponse()
        assert (answer.status, json.load(answer)["code"]) == (400, "invalid")
        # This opens a new connection only if the answer said to.
        connection.request("GET", "/v1/bans", headers=headers)
        assert connection.getresponse().status == 200


def test_only_the_key_opens_the_api(longline):
    for token in ["wrong", longline.token("alice"), longline.config["api_key"][:-1]]:
        answer = http.get(f"{longline.api.url}/v1/cluster", headers={"Authorization": f"Bearer {token}"})
        assert refusal(answer) == (401, "unauthenticated")
    assert refusal(http.get(f"{longline.api.url}/v1/cluster")) == (401, "unauthenticated")
    assert longline.api.raw.get(f"{longline.public_url}/v1/cluster").status_code == 404


def test_the_key_rotates_without_a_restart(deploy):
    longline = deploy()
    old, new = longline.config["api_key"], secrets.token_hex(32)

    def works(key):
        return http.get(f"{longline.api.url}/v1/cluster", headers={"Authorization": f"Bearer {key}"}).is_success

    assert not works(new)
    longline.configure({"second_api_key": new})
    until("the second key to work", lambda: works(new))
    assert works(old)
    longline.configure({"api_key": new, "second_api_key": ""})
    until("the old key to stop working", lambda: not works(old))
    assert works(new)


def written_on_windows(text):
    body = {"from": unique("alice"), "to": "bob", "text": text}
    return json.dumps(body, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_crlf_and_a_byte_order_mark_change_nothing(longline, encoding):
    text = "zwölf\r\nlines"
    answer = longline.api.raw.post("/v1/messages", content=written_on_windows(text).encode(encoding))
    assert answer.status_code == 200, answer.text
    assert longline.api.events(answer.json()["conversation"])[0]["text"] == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name(longline, encoding):
    answer = longline.api.raw.post("/v1/messages", content=written_on_windows("plain").encode(encoding))
    assert refusal(answer) == (400, "invalid")
    assert "UTF-8" in answer.json()["message"]


def test_events_are_paged_both_ways_and_by_bytes(longline):
    api, alice = longline.api, unique("alice")
    for index in range(12):
        chat = api.send(alice, f"{index:02}" * 10_000, to="bob")["conversation"]

    def window(**params):
        page = api.get(f"/v1/conversations/{chat}/events", **params)
        return [event["seq"] for event in page["events"]], page["more_before"], page["more"]

    assert window(limit=2) == ([1, 2], False, True)
    assert window(after=10) == ([11, 12], True, False)
    assert window(before=5, limit=2) == ([3, 4], True, True)
    assert window(around=6, limit=3) == ([5, 6, 7], True, True)
    assert window(limit=500) == ([1, 2, 3, 4, 5], False, True)
    assert [event["text"][:2] for event in api.events(chat)] == [f"{index:02}" for index in range(12)]


def test_lists_are_paged(longline):
    api, alice = longline.api, unique("alice")
    peers = [unique("peer") for _ in range(7)]
    for peer in peers:
        api.post("/v1/events", {"from": peer, "to": alice, "content": {"type": "friendship", "action": "request"}})
    conversations = pages(api, f"/v1/users/{alice}/conversations", "conversations", 3)
    assert sorted(each["direct"]["peer"] for each in conversations) == sorted(peers)
    times = [each["active_at"] for each in conversations]
    assert times == sorted(times, reverse=True)
    assert sorted(each["user"] for each in pages(api, f"/v1/users/{alice}/contacts", "contacts", 3)) == sorted(peers)


def test_a_notice_reaches_many_users_once_and_a_bad_id_fails_alone(longline):
    users = [unique("user") for _ in range(300)]
    tail = longline.tail(users[0])
    notice = {"from": "system", "users": [*users, "bad\nid"], "text": "maintenance", "client_msg_id": "n1"}
    *results, bad = longline.api.post("/v1/notices", notice)["results"]
    assert [(result["user"], result["ack"]["seq"]) for result in results] == [(user, 1) for user in users]
    assert bad["error"]["code"] == "invalid"
    assert longline.api.post("/v1/notices", notice)["results"] == [*results, bad]
    assert tail.wait_for(text="maintenance")["sender"] == "system"
    assert longline.tail(users[-1]).wait_for(text="maintenance")["id"] == results[-1]["ack"]["id"]


def test_a_broadcast_reaches_everyone_online(deploy, store):
    longline = deploy(store, gateways=2)
    sockets = [Socket(gateway, longline.token(unique("user"))) for gateway in longline.gateways * 2]
    longline.api.post("/v1/broadcasts", {"text": "back in five minutes"})
    for socket in sockets:
        socket.read_until(b"back in five minutes")
        socket.close()


def test_kick_closes_one_device_or_all_and_they_may_come_back(longline):
    api, alice = longline.api, unique("alice")
    phone, laptop = longline.tail(alice, "phone"), longline.tail(alice, "laptop")
    devices = lambda: sorted(each["device"] for each in api.get(f"/v1/users/{alice}/connections")["connections"])
    until("both to be listed", lambda: devices() == ["laptop", "phone"])
    gateway = api.get(f"/v1/users/{alice}/connections")["connections"][0]["gateway"]
    until("the overview", lambda: [each for each in api.get("/v1/cluster")["gateways"] if each["id"] == gateway])

    api.post(f"/v1/users/{alice}/kick", {"device": "phone"})
    until("the phone to go", lambda: not phone.running and devices() == ["laptop"])
    assert laptop.wait_for(id=api.send("bob", "still there?", to=alice)["id"])
    api.post(f"/v1/users/{alice}/kick")
    until("the laptop to go", lambda: not laptop.running and not api.get(f"/v1/users/{alice}/presence")["online"])
    assert longline.send(alice, "back", to="bob")["seq"] == 2


def test_revoke_ends_old_tokens_and_not_new_ones(longline):
    alice = unique("alice")
    old, tail = longline.token(alice), longline.tail(alice)
    longline.api.post(f"/v1/users/{alice}/revoke")
    assert longline.send(alice, "with a new token", to="bob")["seq"] == 1
    until("the connection to close", lambda: not tail.running)
    assert "revoked" in longline.try_send(alice, "with the old one", token=old, to="bob").stderr


def test_a_ban_keeps_a_network_out_until_it_is_lifted(deploy, store):
    longline = deploy(store)
    api, networks = longline.api, ["127.0.0.0/8", "192.0.2.0/24", "2001:db8::/32"]
    tail = longline.tail("alice")
    for network in networks:
        api.post("/v1/bans", {"network": network, "reason": "a test"})
    assert [ban["network"] for ban in pages(api, "/v1/bans", "bans", 2)] == networks
    until("the connection to close", lambda: "banned" in tail.output())
    assert "banned" in longline.try_send("bob", "hi", to="alice").stderr
    api.delete("/v1/bans", network=networks[0])
    until("a login to work", lambda: longline.try_send("bob", "hi", to="alice").returncode == 0)
