"""The example backend, and the examples in the manuals, against a real server."""

import json
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from support.api import http
from support.processes import BIN_DIR, ROOT, Process, free_port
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


def test_the_guides_commands_work_as_written(tmp_path):
    """But for its ports, and for installing what is installed here already."""
    guide = (ROOT / "docs/add-chat.md").read_text()
    server, _install, backend, send, act = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    [printed] = re.findall(r"```text\n(.*?)```", guide, re.DOTALL)
    ports = {usual: free_port() for usual in ("3000", "8080", "8081", "8085", "8086", "9090")}
    names = ["BUSINESS__HTTP_", "BUSINESS__API_", "CONNECT__", "CONNECT__TCP_", "CONNECT__OPS_"]
    env = {
        f"LONGLINE__{name}LISTEN": f"127.0.0.1:{port}" for name, port in zip(names, [*ports.values()][1:], strict=True)
    }
    env |= {"PATH": f"{BIN_DIR}:{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    # A reader sees each step's output before they go on.
    sees = lambda text: f"until grep -q '{text}' log; do sleep 0.1; done\n"
    steps = [server, sees("Longline is running"), backend, sees("listening on port"), send, sees("push to"), act]
    script = "".join(["trap 'kill $(jobs -p)' EXIT\n", *steps, "wait\n"])
    script = re.sub(rf"\b({'|'.join(ports)})\b", lambda usual: str(ports[usual[0]]), script)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shell = Process(["bash", "-eo", "pipefail", "-c", script], tmp_path / "log", env).spawn()
    try:
        expected = [*printed.splitlines(), "push to alice, badge 1: 'It has shipped'"]
        until("the example's output", lambda: not shell.running or all(line in shell.output() for line in expected))
        assert shell.running, shell.output()
    finally:
        shell.stop()


@pytest.mark.parametrize("page", ["backend.md", "data.md"])
def test_a_manuals_settings_are_ones_that_longline_takes(deploy, page):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    # `token` reads the whole configuration, and connects to nothing.
    result = deploy(config="".join(blocks), start=False).cli("token", "alice")
    assert result.returncode == 0, result.stderr
