"""Checks, commands and HTTP for the deployment tests."""

import json
import subprocess
import time
import urllib.request

STARTED = time.monotonic()
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Failed(Exception):
    pass


def check(condition, message):
    if not condition:
        raise Failed(message)


def elapsed():
    return time.monotonic() - STARTED


def passed(what):
    print(f"ok {elapsed():4.0f} s  {what}", flush=True)


def attempt(*command, stdin=None):
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=420, check=False)


def run(*command, stdin=None):
    result = attempt(*command, stdin=stdin)
    check(result.returncode == 0, f"{' '.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout


def until(what, probe, seconds=120):
    """Returns the probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        check(time.monotonic() < deadline, f"waited {seconds} s for {what}")
        time.sleep(0.5)
    return result


def request(url, method="GET", body=None, headers=None):
    """Returns the answer's headers and body."""
    with OPENER.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=30) as answer:
        return answer.headers, answer.read()


def call(url, body=None, key=None, **headers):
    """JSON in and out."""
    if key:
        headers["Authorization"] = f"Bearer {key}"
    if body is None:
        return json.loads(request(url, headers=headers)[1])
    headers["Content-Type"] = "application/json"
    return json.loads(request(url, "POST", json.dumps(body).encode(), headers)[1])


def check_bench(figures):
    faults = [figures[name] for name in ("lost", "doubled", "out_of_order", "failed")]
    check(not any(faults) and figures["delivered"] >= figures["acked"] > 0, f"the load saw faults: {figures}")
