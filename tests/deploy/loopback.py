"""The cluster that tests/observability has started."""

import json
import os

from common import call, check_bench, run

LONGLINE, GATEWAYS = os.environ["LONGLINE"], os.environ["GATEWAY_URLS"]


def api(path, body=None, **headers):
    return call(os.environ["API_URL"] + path, body, os.environ["LONGLINE__API_KEY"], **headers)


def token(user):
    return run(LONGLINE, "token", user).strip()


def as_user(user, gateway=0):
    return ["--url", GATEWAYS.split(",")[gateway], "--token", token(user)]


def bench(mode, connections, seconds, rate):
    """In `direct`, the two clients of each pair are on different gateways."""
    options = [f"--connections={connections}", f"--seconds={seconds}", f"--rate={rate}"]
    figures = json.loads(run(LONGLINE, "bench", mode, "--url", GATEWAYS, "--json", *options))
    check_bench(figures)
    return figures
