"""Every query of the dashboard and the alerts, against a Prometheus that scrapes a cluster under load."""

import concurrent.futures
import json
import math
import os
import pathlib
import re
import signal
import sys
import time
import urllib.parse

from common import attempt, call, check, passed
from loopback import GATEWAYS, LONGLINE, api, as_user, bench

PROMETHEUS, NATS_PID = sys.argv[1], int(sys.argv[2])
# The load does not move these, so their queries only have to find their series.
MAY_BE_ZERO = {
    "Back-pressure",
    "Queues",
    "Slow readers",
    "Held back from slow readers",
    "Waiting to be written",
    "Expired device commands",
}


def ask(path, **parameters):
    return call(f"{PROMETHEUS}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")["data"]


def cause_trouble():
    """A series with a label appears at its first count, and a rate needs a second one."""
    for _ in range(3):
        api("/v1/users/alice/presence")
        refused = attempt(LONGLINE, "send", "--url", GATEWAYS.split(",")[0], "--token=not-a-token", "--to=bob", "hello")
        denied = attempt(LONGLINE, "send", *as_user("alice"), "--conversation=no-such-one", "hello")
        check(refused.returncode and denied.returncode, "a bad send was taken")
        time.sleep(2)


def put_load():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for job in [
            pool.submit(bench, "direct", 100, 10, 200),
            pool.submit(bench, "group", 30, 10, 10),
            pool.submit(cause_trouble),
        ]:
            job.result()
    # Without NATS, pushes fail and the journal repairs them.
    os.kill(NATS_PID, signal.SIGTERM)
    bench("direct", 10, 5, 20)


def check_dashboard(start):
    panels = json.loads(pathlib.Path("deploy/grafana/dashboard.json").read_text())["panels"]
    queries = [(panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", [])]
    check(queries, "the dashboard has no query")
    for title, text in queries:
        text = text.replace("$job", "longline").replace("$__rate_interval", "5s")
        series = ask("query_range", query=text, start=start, end=time.time(), step=1)["result"]
        values = [float(value) for one in series for _, value in one["values"] if math.isfinite(float(value))]
        check(values, f"{title} has no data: {text}")
        check(max(values) > 0 or title in MAY_BE_ZERO, f"{title} stayed at 0: {text}")
    peak = float(
        ask("query", query="max_over_time(sum(longline_connect_connections)[30s:1s])")["result"][0]["value"][1]
    )
    check(130 <= peak <= 135, f"130 clients were connected, and Prometheus saw {peak}")
    passed(f"all {len(queries)} queries of the dashboard have data")


def check_alerts_and_manual():
    served = {name for name in ask("label/__name__/values") if name.startswith("longline_")}
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    for rule in rules:
        check(rule["health"] == "ok", f"{rule['name']}: {rule.get('lastError')}")
        unknown = set(re.findall(r"longline_\w+", rule["query"])) - served
        check(not unknown, f"{rule['name']} reads {unknown}, which no server has")
    active = {rule["name"] for rule in rules if rule["state"] != "inactive"}
    check(
        "LonglineDependencyFailing" in active and "LonglineNoGateway" not in active, f"without NATS, active: {active}"
    )
    passed(f"all {len(rules)} alerts read real metrics, and losing NATS starts one")

    manual = pathlib.Path("docs/operations.md").read_text()
    names = {re.sub(r"^longline_|_(bucket|sum|count)$", "", name) for name in served}
    missing = {name for name in names if f"| `{name}`" not in manual}
    check(not missing, f"docs/operations.md does not list {missing}")
    passed(f"the manual lists all {len(names)} metrics")


began = time.time()
put_load()
check_dashboard(began)
check_alerts_and_manual()
