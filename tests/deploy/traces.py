"""One message is one trace, read back from Jaeger. The cluster samples a quarter of the messages."""

import os
import secrets
import signal
import subprocess
import sys
import time

from common import call, check, passed, until
from loopback import LONGLINE, api, as_user, bench

JAEGER, JAEGER_PID = sys.argv[1], int(sys.argv[2])
ENTRIES = [("im-connect", "connect.request"), ("im-business", "business.api")]


def traces(service, operation):
    return call(f"{JAEGER}/api/traces?service={service}&operation={operation}&limit=10000")["data"] or []


def settle():
    """Waits until Jaeger has stopped getting spans."""
    count = lambda: sum(len(trace["spans"]) for entry in ENTRIES for trace in traces(*entry))

    def is_still():
        before = count()
        time.sleep(1.5)
        return before == count() > 0

    until("spans to reach Jaeger", is_still, 30)


def having(operation, found):
    return [trace for trace in found if any(span["operationName"] == operation for span in trace["spans"])]


def edges(trace, caller=None):
    """Each span as (service, name, parent's name). A parent that is missing shows as its id."""
    names = {span["spanID"]: span["operationName"] for span in trace["spans"]} | {caller: "caller"}
    parent = lambda span: next((names.get(link["spanID"], link["spanID"]) for link in span["references"]), None)
    service = lambda span: trace["processes"][span["processID"]]["serviceName"]
    return sorted((service(span), span["operationName"], parent(span)) for span in trace["spans"])


def check_shape(trace, entry, caller=None):
    """A direct message is pushed to the gateways of its receiver and of its sender, if they are online."""
    found, step = edges(trace, caller), entry[-1][1]
    pushes = sum(name == "connect.push" for _, name, _ in found)
    wanted = [*entry, ("im-business", "store.commit", step)]
    wanted += [("im-business", "nats.publish", step)] + [("im-connect", "connect.push", "nats.publish")] * pushes
    check(1 <= pushes <= 2 and found == sorted(wanted), f"trace {trace['traceID']} is {found}")


def between_gateways():
    sent = bench("direct", 40, 1, 2000)["acked"]
    settle()
    found = having("store.commit", traces("im-connect", "connect.request"))
    for trace in found:
        check_shape(trace, [("im-connect", "connect.request", None), ("im-business", "business.request", "connect.request")])
    check(0.15 < len(found) / sent < 0.35, f"{len(found)} traces for {sent} messages")
    sizes = [tag["value"] for trace in found for span in trace["spans"] for tag in span["tags"] if tag["key"] == "batch.size"]
    check(max(sizes) > 1, "no traced message shared a batch")
    passed(f"{len(found)} of {sent} messages were sampled, each as one whole trace, in batches of up to {max(sizes)}")


def from_a_caller():
    span, sampled, unsampled = secrets.token_hex(8), *([secrets.token_hex(16) for _ in range(20)] for _ in range(2))
    with subprocess.Popen([LONGLINE, "tail", *as_user("bob", 1)], stdout=subprocess.DEVNULL) as bob:
        try:
            until("bob to be online", lambda: api("/v1/users/bob/presence")["online"])
            for flags, ids in (("00", unsampled), ("01", sampled)):
                for trace in ids:
                    message = {"from": "alice", "to": "bob", "client_msg_id": trace, "text": "traced"}
                    api("/v1/messages", message, traceparent=f"00-{trace}-{span}-{flags}")
            settle()
        finally:
            bob.terminate()
    found = {trace["traceID"].zfill(32): trace for trace in traces("im-business", "business.api")}
    check(set(sampled) <= set(found) and not set(unsampled) & set(found), "a caller's decision was not followed")
    for trace in sampled:
        check_shape(found[trace], [("im-business", "business.api", "caller")], span)
    passed("a caller's traceparent is continued, and its decision is followed both ways")


def without_a_collector():
    def measure(state):
        figures = bench("direct", 40, 5, 200)
        # An export that was waited for would hold messages for its 10 s.
        check(figures["delivery_ms"]["p50"] < 2000, f"with the collector {state}: {figures}")
        passed(f"with the collector {state}, delivery takes {figures['delivery_ms']} ms")

    measure("up")
    os.kill(JAEGER_PID, signal.SIGSTOP)
    try:
        measure("frozen")
    finally:
        os.kill(JAEGER_PID, signal.SIGCONT)
    os.kill(JAEGER_PID, signal.SIGTERM)
    measure("gone")


between_gateways()
from_a_caller()
without_a_collector()
