"""A stand-in for the app's backend: it takes webhooks and before-send questions."""

import base64
import contextlib
import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from .processes import free_port
from .waiting import until


def new_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


@dataclass
class Delivery:
    headers: dict
    body: bytes
    # None until it has been answered.
    status: int | None = None
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`answer` takes a Delivery and returns a status, or a status and a body. It may block."""

    def __init__(self):
        self.port, self.secret = free_port(), new_secret()
        self.deliveries, self.forged = [], []
        self.answer = lambda _delivery: 200
        self._server = None

    def settings(self, **more):
        """For `[[webhooks]]` or `[before_send]`."""
        return {"url": f"http://127.0.0.1:{self.port}/hook", "secret": self.secret, **more}

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["Content-Length"])
                body = self.rfile.read(length)
                # A sender that was killed leaves half a request.
                if len(body) < length:
                    return
                status, answer = receiver._take(Delivery(dict(self.headers), body))
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(answer)))
                    self.end_headers()
                    self.wfile.write(answer)

            def log_message(self, *_arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def _take(self, delivery):
        try:
            Webhook(self.secret).verify(delivery.body, delivery.headers)
        except WebhookVerificationError:
            self.forged.append(delivery)
            return 401, b""
        self.deliveries.append(delivery)
        answer = self.answer(delivery)
        delivery.status, body = answer if isinstance(answer, tuple) else (answer, b"")
        return delivery.status, body if isinstance(body, bytes) else json.dumps(body).encode()

    def items(self, **fields):
        """What it has accepted that has these fields, in the order of arrival, repeats included."""
        assert not self.forged, "a request's signature did not verify"
        accepted = [item for each in self.deliveries if each.status == 200 for item in each.json["events"]]
        return [item for item in accepted if fields.items() <= item.items()]

    def wait_for(self, **fields):
        return until(f"a webhook with {fields}", lambda: self.items(**fields))[0]


def without_repeats(events):
    """As a backend must read a feed that is at least once: the first of each id."""
    firsts = {}
    for event in events:
        firsts.setdefault(event["id"], event)
    return list(firsts.values())
