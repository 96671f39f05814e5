"""The OpenAPI document: that it is committed, and that the server keeps to it."""

import json
import os
import re
import subprocess
import sys

import jsonschema_rs
import pytest
import tomli_w

from support.api import http
from support.schema import COMMITTED, check_answer
from support.uploads import share

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_committed_document_is_the_served_one(deploy):
    served = http.get(f"{deploy().api.url}/openapi.json").json()
    if os.environ.get("UPDATE_OPENAPI"):
        COMMITTED.write_text(json.dumps(served, indent=2, ensure_ascii=False) + "\n")
    assert json.loads(COMMITTED.read_text()) == served, "run `UPDATE_OPENAPI=1 tests/backend/run -k committed`"


def test_the_document_is_strict_enough_to_catch_a_wrong_answer(deploy):
    api = deploy().api
    path = f"/v1/conversations/{api.send('alice', 'hi', to='bob')['conversation']}/events"
    page = api.get(path)
    for mistake in [{"seq": "1"}, {"type": "unheard_of"}, {"text": 1}]:
        with pytest.raises(jsonschema_rs.ValidationError):
            check_answer("GET", path, page | {"events": [page["events"][0] | mistake]})


def test_the_page_needs_no_key_and_nothing_from_elsewhere(deploy):
    url = deploy().api.url
    page = http.get(f"{url}/docs", follow_redirects=True)
    scripts = re.findall(r'<script src="([^"]+)"', page.text)
    assert scripts and not any("//" in script for script in scripts)
    sources = [http.get(page.url.join(script)).raise_for_status().text for script in scripts]
    assert any("/openapi.json" in source for source in sources)


def real_ids(longline):
    """Schemathesis's settings for paths. With random ids alone, it would see little but refusals."""
    api = longline.api
    group = api.group("bob", "carol", owner="alice", joinable=True)
    file, seq = share(longline, "alice", group, b"a file", filename="a.txt")
    api.append("alice", group, type="edit", target=seq, text="edited")
    api.append("bob", group, type="reaction", target=seq, emoji="👍")
    api.append("bob", group, type="recall", target=api.send("bob", "oops", conversation=group)["seq"])
    api.append("alice", group, type="role_changed", user="bob", role="admin")
    api.append("alice", group, type="member_silenced", user="carol", silenced=True)
    api.append("dave", group, type="join_requested", note="please")
    api.append("alice", api.send("alice", "hi", to="bob")["conversation"], type="friendship", action="request")
    longline.tail("alice")
    paths = {
        "^/v1/conversations/": {"path.id": group},
        "^/v1/groups/.*/members": {"path.conversation": group},
        "^/v1/files/": {"path.id": file},
        "^/v1/users/.*/(conversations|changes|contacts|connections|export)": {"path.id": "alice"},
    }
    return [{"include-path-regex": path, "parameters": parameters} for path, parameters in paths.items()]


def test_schemathesis_finds_no_5xx_and_no_answer_outside_the_schema(deploy, store, tmp_path):
    longline = deploy(store)
    # These answer only when the next second has begun.
    slow = {"include-operation-id": ["revoke", "delete_user"], "generation": {"max-examples": 3}}
    settings = {"generation": {"max-examples": 20, "database": "none"}, "operations": [slow, *real_ids(longline)]}
    (tmp_path / "schemathesis.toml").write_text(tomli_w.dumps(settings))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{longline.api.url}/openapi.json", "--no-color"]
    command += ["--header", f"Authorization: Bearer {longline.config['api_key']}", "--checks", CHECKS]
    command += ["--phases", "examples,coverage,fuzzing", "--workers", "2", "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert longline.businesses[0].metric("api_requests_total", status="200") > 200
