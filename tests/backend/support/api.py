"""The HTTP API, as an app's backend calls it."""

import ssl
import uuid

import httpx

from .schema import check_answer
from .waiting import PATIENCE

# Nothing here speaks TLS, and loading the default certificates costs every client some 30 ms.
_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def http_client(**options):
    return httpx.Client(trust_env=False, verify=_NO_ROOTS, timeout=PATIENCE, **options)


http = http_client(limits=httpx.Limits(max_keepalive_connections=0))


def unique(name):
    """An id that no other test on a shared server has."""
    return f"{name}-{uuid.uuid4().hex[:8]}"


class Api:
    """`get`, `post`, `put` and `delete` expect 200 and the documented JSON, and return that. `raw` returns whatever comes."""

    def __init__(self, url, key):
        self.url = url
        self.raw = http_client(base_url=url, headers={"Authorization": f"Bearer {key}"})

    def call(self, method, path, body=None, params=None):
        answer = self.raw.request(method, path, json=body, params=params or None)
        assert answer.status_code == 200, f"{method} {path}: {answer.status_code} {answer.text}"
        found = answer.json()
        check_answer(method, path, found)
        return found

    def get(self, path, **params):
        return self.call("GET", path, params=params)

    def post(self, path, body=None, **params):
        return self.call("POST", path, body, params)

    def put(self, path, body):
        return self.call("PUT", path, body)

    def delete(self, path, **params):
        return self.call("DELETE", path, params=params)

    def send(self, sender, text, **fields):
        """Give `to` or `conversation`."""
        return self.post("/v1/messages", {"from": sender, "text": text, **fields})

    def append(self, sender, conversation, **content):
        return self.post("/v1/events", {"from": sender, "conversation": conversation, "content": content})

    def group(self, *members, **fields):
        return self.post("/v1/groups", {"name": "a group", "members": members, **fields})["conversation"]

    def events(self, conversation, user=None):
        """The whole log, or what `user` may see of it."""
        events, params = [], {"after": 0, "limit": 500} | ({"as": user} if user else {})
        while True:
            page = self.get(f"/v1/conversations/{conversation}/events", **params)
            events += page["events"]
            if not page["more"]:
                return events
            params["after"] = page["last_seq"]
