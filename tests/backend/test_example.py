"""The example backend of docs/add-chat.md, against a real server."""

import json
import sys
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from support.api import http
from support.processes import ROOT, Process, free_port
from support.receiver import new_secret
from support.waiting import until


@pytest.fixture
def example(deploy, tmp_path):
    """Gives the deployment, the example's process, and its URL."""
    port, secret = free_port(), new_secret()
    url = f"http://127.0.0.1:{port}/chat"
    longline = deploy(config={"webhooks": [{"url": f"{url}/webhook", "secret": secret, "types": ["message", "push"]}]})
    settings = {"AUTH_SECRET": longline.config["auth"]["secret"], "WEBHOOK_SECRET": secret, "PORT": str(port)}
    settings["SESSIONS"] = json.dumps({"alices-session": "alice"})
    app = Process([sys.executable, ROOT / "examples/backend/app.py"], tmp_path / "app.log", settings).spawn()
    try:
        until("the example to start", lambda: "listening" in app.output() or not app.running)
        assert app.running, app.output()
        yield longline, app, url
    finally:
        app.kill()


def test_a_user_logs_in_and_the_backend_hears_of_their_message(example):
    longline, app, url = example
    assert http.post(f"{url}/token", headers={"Authorization": "Bearer guessed"}).status_code == 401
    token = http.post(f"{url}/token", headers={"Authorization": "Bearer alices-session"}).json()["token"]
    longline.send("whom the token names", "hello", token=token, to="bob")
    until("the message", lambda: "message from alice: 'hello'" in app.output())
    until("the push", lambda: "push to bob, badge 1: 'hello'" in app.output())


def test_it_refuses_a_wrong_signature_and_handles_a_repeat_once(example):
    longline, app, url = example
    body = json.dumps({"events": [{"type": "message", "id": "1", "sender": "alice", "text": "once"}]})

    def deliver(secret, batch):
        now = datetime.now(UTC)
        headers = {"webhook-id": batch, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = Webhook(secret).sign(batch, now, body)
        return http.post(f"{url}/webhook", content=body, headers=headers).status_code

    assert deliver(new_secret(), "first") == 401
    assert http.post(f"{url}/webhook", content=body).status_code == 401
    assert "once" not in app.output()
    secret = longline.config["webhooks"][0]["secret"]
    assert [deliver(secret, "first"), deliver(secret, "second")] == [200, 200]
    assert app.output().count("'once'") == 1
