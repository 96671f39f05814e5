"""The two things that an app's backend adds for chat: a token endpoint and a webhook receiver.

docs/add-chat.md says how to run it.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from wsgiref.simple_server import make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import jwt
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

TOKEN_SECONDS = 15 * 60
MAX_BODY_BYTES = 2 * 1024 * 1024

Answer = tuple[HTTPStatus, dict[str, str]]


@dataclass
class App:
    token_key: jwt.Key
    webhook: Webhook
    # Stands for your own login system: the user of each session key.
    sessions: dict[str, str]
    database: sqlite3.Connection

    def __call__(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        routes = {("POST", "/chat/token"): self.issue_token, ("POST", "/chat/webhook"): self.receive}
        route = routes.get((request["REQUEST_METHOD"], request["PATH_INFO"]))
        status, body = route(request) if route else (HTTPStatus.NOT_FOUND, {"error": "no such path"})
        start_response(
            f"{status.value} {status.phrase}", [("Content-Type", "application/json"), ("Cache-Control", "no-store")]
        )
        return [json.dumps(body).encode()]

    def issue_token(self, request: WSGIEnvironment) -> Answer:
        # The user comes from the session, never from the request: Longline believes whatever the token says.
        user = self.sessions.get(request.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer "))
        if user is None:
            return HTTPStatus.UNAUTHORIZED, {"error": "log in first"}
        now = int(time.time())
        # Without `iat`, a user who has once been revoked could never log in again.
        claims = {"sub": user, "iat": now, "exp": now + TOKEN_SECONDS}
        return HTTPStatus.OK, {"token": jwt.encode(claims, self.token_key)}

    def receive(self, request: WSGIEnvironment) -> Answer:
        length = request.get("CONTENT_LENGTH", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return HTTPStatus.BAD_REQUEST, {"error": "the length is missing or too large"}
        names = ("id", "timestamp", "signature")
        headers = {f"webhook-{name}": request.get(f"HTTP_WEBHOOK_{name.upper()}", "") for name in names}
        try:
            # The signature covers the bytes as they came, so nothing may parse them first.
            batch = self.webhook.verify(request["wsgi.input"].read(int(length)), headers)
        except WebhookVerificationError, ValueError:
            return HTTPStatus.UNAUTHORIZED, {"error": "the signature does not hold"}
        # Committed before the answer: after a 2xx, Longline does not send these again.
        with self.database:
            for item in batch["events"]:
                self.handle(item)
        return HTTPStatus.OK, {}

    def handle(self, item: dict[str, Any]) -> None:
        if item["type"] == "message" and self.is_new(item["id"]):
            print(f"message from {item['sender']}: {item['text']!r}", flush=True)
        elif item["type"] == "push":
            message = item["message"]
            for recipient in item["recipients"]:
                wanted = recipient["mentioned"] or not recipient["muted"]
                if wanted and self.is_new(f"{message['id']} {recipient['user']}"):
                    # Call your push service here.
                    badge = recipient["unread_total"]
                    print(f"push to {recipient['user']}, badge {badge}: {message['text']!r}", flush=True)

    def is_new(self, key: str) -> bool:
        """Delivery is at least once, and a repeat may come in another batch."""
        return self.database.execute("INSERT OR IGNORE INTO handled VALUES (?)", [key]).rowcount == 1


def main() -> None:
    database = sqlite3.connect(os.environ.get("DATABASE", "example.db"))
    database.execute("CREATE TABLE IF NOT EXISTS handled (key TEXT PRIMARY KEY)")
    app = App(
        token_key=jwt.Key.load(os.environ["AUTH_SECRET"], "HS256"),
        webhook=Webhook(os.environ["WEBHOOK_SECRET"]),
        sessions=json.loads(os.environ["SESSIONS"]),
        database=database,
    )
    with make_server("127.0.0.1", int(os.environ.get("PORT", "3000")), app) as server:
        print(f"listening on port {server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
