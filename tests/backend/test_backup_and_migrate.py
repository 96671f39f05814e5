"""`longline backup` and `longline migrate`. Each copy is served, and read back in full over the API."""

import contextlib
import os
import pty
import random
import re
import subprocess
import termios
import threading
from concurrent.futures import ThreadPoolExecutor

from support.deployment import server_url
from support.processes import BIN_DIR, environment
from support.receiver import without_repeats
from support.uploads import MIB, download, file_id, share, uploader
from support.waiting import until

USERS = ["alice", "bob", "zoë"]
CONTENT = random.Random(7).randbytes(2 * MIB + 7)


def fill(longline):
    """Something of every sort, and more events than one page of a copy. Returns a token that it has revoked."""
    api = longline.api
    group = api.group("bob", "zoë", owner="alice", kind="team")
    api.post("/v1/notices", {"from": "alice", "users": [f"peer-{index}" for index in range(30)], "text": "hi"})
    chat = api.send("alice", "héllo \0 there", to="bob", client_msg_id="first")["conversation"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: api.send("bob", f"{index}", conversation=group, mentions=["zoë"]), range(520)))
    api.append("bob", group, type="edit", target=2, text="edited")
    api.append("bob", group, type="recall", target=3)
    api.append("zoë", group, type="reaction", target=4, emoji="👍")
    share(longline, "alice", group, CONTENT)
    api.delete(f"/v1/groups/{group}/members/bob")
    api.append("alice", chat, type="friendship", action="request")
    api.post("/v1/users/zoë/marks", {"conversation": group, "read": 100, "pinned": True, "muted": True})
    api.put("/v1/users/alice/profile", {"name": "Alice"})
    api.post("/v1/bans", {"network": "192.0.2.0/24"})
    token = longline.token("revoked")
    api.post("/v1/users/revoked/revoke")
    return token


def everything(longline):
    """All that the API shows of what `fill` made."""
    api, found = longline.api, {"bans": longline.api.get("/v1/bans")}
    for user in USERS:
        conversations = api.get(f"/v1/users/{user}/conversations", limit=200)["conversations"]
        found[user] = conversations, api.get(f"/v1/users/{user}/profile"), api.get(f"/v1/users/{user}/contacts")
        for summary in conversations:
            conversation = summary["conversation"]
            events = found[user, conversation] = api.events(conversation, user)
            for attachment in (each for event in events for each in event.get("attachments", [])):
                found[user, attachment["id"]] = download(longline, user, attachment["id"]) == CONTENT
            if "group" in summary:
                members = api.get(f"/v1/groups/{conversation}/members")
                found[conversation] = members, api.get(f"/v1/conversations/{conversation}/events")["reactions"]
    return found


def assert_goes_on(longline, revoked):
    assert longline.send("alice", "a retry", to="bob", id="first")["seq"] == 1
    assert longline.send("alice", "something new", to="bob")["seq"] == 3
    assert "revoked" in longline.try_send("revoked", "hi", token=revoked, to="bob").stderr


def test_a_backup_of_a_busy_server_restores_everything(deploy, tmp_path):
    source = deploy()
    revoked, busy, stop = fill(source), source.api.group("writer"), threading.Event()
    expected, sync_token = everything(source), source.api.get("/v1/users/bob/changes")["token"]
    acks = []

    def write():
        while not stop.is_set():
            acks.append(source.api.send("writer", "during the backup", conversation=busy))

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            acked_before = until("a first ack", lambda: len(acks))
            result = source.cli("backup", tmp_path / "backup")
        finally:
            stop.set()
        writing.result()
    assert result.returncode == 0, result.stderr
    assert "1 files" in result.stdout

    restored = deploy(config={"data_dir": str(tmp_path / "backup"), "auth": source.config["auth"]})
    assert everything(restored) == expected
    log = restored.api.events(busy)
    assert len(log) > acked_before and log == source.api.events(busy)[: len(log)]
    assert restored.api.get("/v1/users/bob/changes", token=sync_token)["reset"]
    assert_goes_on(restored, revoked)


def test_backup_refuses_what_it_cannot_do_whole(deploy, tmp_path):
    longline = deploy(start=False)

    def refusal(folder):
        result = longline.cli("backup", folder)
        assert result.returncode == 1
        return result.stderr

    assert "data" in refusal(tmp_path / "of-nothing")
    file, _ = share(longline.start(), "alice", longline.api.group("alice"), b"a file")
    (tmp_path / "precious").write_text("mine")
    assert "not empty" in refusal(tmp_path)
    assert (tmp_path / "precious").read_text() == "mine"
    next((longline.folder / "data/files").glob(f"{file}-*/*")).write_bytes(b"cut")
    assert file in refusal(tmp_path / "damaged")
    assert not list((tmp_path / "damaged").glob("*.db"))
    longline.configure({"database": {"url": server_url("POSTGRES")}})
    assert "PostgreSQL" in refusal(tmp_path / "of-postgres")


def on_a_terminal(longline, *arguments):
    """Returns the exit code, and what it showed."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    command, shown = [BIN_DIR / "longline", "--config", longline.config_file, *arguments], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment(TERM="xterm")) as child:
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return child.returncode, shown.decode()


def test_a_migrated_server_has_everything_and_goes_on_as_a_cluster(deploy, receivers):
    receiver = receivers(start=False)
    source = deploy(config={"webhooks": [receiver.settings()]})
    revoked = fill(source)
    expected, sync_token = everything(source), source.api.get("/v1/users/bob/changes")["token"]
    unfinished = uploader(source, "alice", CONTENT, to="carol")
    unfinished.upload(stop_at=MIB)
    last = source.api.send("carol", "just before the kill", to="dave")
    source.kill()

    target = deploy("postgres", {key: source.config[key] for key in ("data_dir", "auth", "webhooks")}, start=False)
    code, shown = on_a_terminal(source, "migrate", "--to", target.config["database"]["url"])
    assert code == 0, shown
    assert re.search(r"rows .* \d+/\d+", shown), "it showed no progress"
    receiver.start()
    target.start()

    assert everything(target) == expected
    assert_goes_on(target, revoked)
    changes = target.api.get("/v1/users/bob/changes", token=sync_token)
    assert not changes["reset"] and 3 in [each["last_seq"] for each in changes["conversations"]]
    resumed = uploader(target, "alice", CONTENT, url=unfinished.url.replace(source.public_url, target.public_url))
    assert resumed.offset == MIB
    resumed.upload()
    target.api.send("alice", "", to="carol", attachments=[{"id": file_id(resumed.url)}])
    assert download(target, "carol", file_id(resumed.url)) == CONTENT
    # The endpoint was away all along: its backlog has moved too.
    receiver.wait_for(id=last["id"])
    for summary in target.api.get("/v1/users/alice/conversations", limit=200)["conversations"]:
        conversation, last_seq = summary["conversation"], summary["last_seq"]
        receiver.wait_for(conversation=conversation, seq=last_seq)
        heard = without_repeats(receiver.items(conversation=conversation))
        assert [event["seq"] for event in heard] == list(range(1, last_seq + 1))


def test_migrate_refuses_a_running_source_and_a_target_in_use(deploy):
    source, target = deploy(), deploy("postgres")
    source.api.send("alice", "in SQLite", to="bob")

    def refusal():
        result = source.cli("migrate", "--to", target.config["database"]["url"])
        assert result.returncode == 1
        return result.stderr

    assert "stop the server" in refusal()
    source.kill()
    chat = target.api.send("alice", "in PostgreSQL", to="bob")["conversation"]
    target.kill()
    assert "not empty" in refusal()
    assert [event["text"] for event in target.start().api.events(chat)] == ["in PostgreSQL"]


def test_an_endpoint_misses_nothing_of_a_long_journal_that_it_had_not_read_before_the_move(deploy, receivers):
    receiver = receivers()
    endpoints = [receiver.settings(types=["message"])]
    source = deploy(config={"webhooks": endpoints})
    # While it is out of the configuration, its place in the journal is kept.
    source.configure({"webhooks": []})
    source.restart()
    # The journal names who joins, so these fill more than a page of it.
    for _ in range(5):
        source.api.group(*(f"{index:0128}" for index in range(1_000)))
    users = [f"user-{index}" for index in range(12)]
    source.api.post("/v1/notices", {"from": "alice", "users": users, "text": "before"})
    source.kill()

    target = deploy("postgres", start=False)
    result = source.cli("migrate", "--to", target.config["database"]["url"])
    assert result.returncode == 0, result.stderr
    # These go to other partitions than the one that holds the old journal.
    results = target.start().api.post("/v1/notices", {"from": "alice", "users": users, "text": "after"})["results"]
    target.configure({"webhooks": endpoints})
    target.restart()
    for ack in (each["ack"] for each in results):
        receiver.wait_for(id=ack["id"])
        heard = without_repeats(receiver.items(conversation=ack["conversation"]))
        assert [event["text"] for event in heard] == ["before", "after"]
