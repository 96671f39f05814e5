"""One message is one trace, read back from Jaeger. The cluster samples a quarter of the messages."""

import os
import secrets
import signal
import subprocess
import sys
import time

from common import call, check, passed, until
from frames import send_frame, websocket
from loopback import GATEWAYS, LONGLINE, api, as_user, bench, token

JAEGER, JAEGER_PID = sys.argv[1], int(sys.argv[2])
ENTRIES = [("im-connect", "connect.request"), ("im-business", "business.api")]
OVER_GRPC = ("im-business", "business.request", "connect.request")


def traces(service, operation):
    return call(f"{JAEGER}/api/traces?service={service}&operation={operation}&limit=10000")["data"] or []


def settle():
    """Waits until Jaeger has stopped getting spans."""

    def count():
        return sum(len(trace["spans"]) for entry in ENTRIES for trace in traces(*entry))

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

    def parent(span):
        return next((names.get(link["spanID"], link["spanID"]) for link in span["references"]), None)

    def service(span):
        return trace["processes"][span["processID"]]["serviceName"]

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
        check_shape(trace, [("im-connect", "connect.request", None), OVER_GRPC])
    check(0.15 < len(found) / sent < 0.35, f"{len(found)} traces for {sent} messages")
    sizes = [
        tag["value"] for trace in found for span in trace["spans"] for tag in span["tags"] if tag["key"] == "batch.size"
    ]
    check(max(sizes) > 1, "no traced message shared a batch")
    passed(f"{len(found)} of {sent} messages were sampled, each as one whole trace, in batches of up to {max(sizes)}")


def from_a_caller(who, send, service, operation, *further):
    """`send` takes a client_msg_id and a traceparent, and writes to bob, who is on the second gateway."""
    span = secrets.token_hex(8)
    sampled, unsampled = ([secrets.token_hex(16) for _ in range(20)] for _ in range(2))
    for flags, ids in (("00", unsampled), ("01", sampled)):
        for trace in ids:
            send(trace, f"00-{trace}-{span}-{flags}")
    settle()
    found = {trace["traceID"].zfill(32): trace for trace in traces(service, operation)}
    check(set(sampled) <= set(found) and not set(unsampled) & set(found), f"the decision of {who} was not followed")
    for trace in sampled:
        check_shape(found[trace], [(service, operation, "caller"), *further], span)
    passed(f"the traceparent of {who} is continued, and its decision is followed both ways")


def from_callers():
    def by_api(key, traceparent):
        api("/v1/messages", {"from": "alice", "to": "bob", "client_msg_id": key, "text": "hi"}, traceparent=traceparent)

    with subprocess.Popen([LONGLINE, "tail", *as_user("bob", 1)], stdout=subprocess.DEVNULL) as bob:
        try:
            until("bob to be online", lambda: api("/v1/users/bob/presence")["online"])
            from_a_caller("an API call", by_api, "im-business", "business.api")
            with websocket(GATEWAYS.split(",")[0], token("alice")) as send:

                def by_frame(key, traceparent):
                    send(send_frame("bob", key, "hi", traceparent))

                from_a_caller("a client's frame", by_frame, "im-connect", "connect.request", OVER_GRPC)
        finally:
            bob.terminate()


def without_a_collector():
    """An export never times out here, so a message that waited for one would count as lost."""

    def measure(state):
        figures = bench("direct", 40, 5, 200)
        passed(f"with the collector {state}, {figures['delivered']} messages arrive, in {figures['delivery_ms']} ms")

    measure("up")
    os.kill(JAEGER_PID, signal.SIGSTOP)
    try:
        measure("frozen")
    finally:
        os.kill(JAEGER_PID, signal.SIGCONT)
    os.kill(JAEGER_PID, signal.SIGTERM)
    measure("gone")


between_gateways()
from_callers()
without_a_collector()
