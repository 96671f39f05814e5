"""The production values, twice over one Redis and NATS: through PgBouncer, and straight to PostgreSQL."""

import json
import secrets
import select
import socket
import ssl
import subprocess

import external
import ingress
from attachments import attach
from cluster import CHART, Release
from common import check, passed, until
from load import Load


def values(**own):
    """Leaves out what needs the Prometheus Operator or a large node."""

    def small():
        return {
            "resources": {"requests": {"cpu": "25m", "memory": "64Mi"}},
            "autoscaling": {"minReplicas": 2, "maxReplicas": 2},
        }

    return {
        "connect": small(),
        "business": small(),
        "attachments": {"s3": {"endpoint": "http://s3:9000"}},
        "monitoring": {"serviceMonitor": False, "alerts": False},
        "ingress": ingress.values(),
    } | own


def suite(namespace, scratch):
    pooled_url, direct_url = external.start(namespace, scratch)
    ingress.start(namespace)
    namespace.add_secret("chat-database", {"url": pooled_url})
    namespace.add_secret(
        "chat-keys", {key: secrets.token_hex(32) for key in ("auth-secret", "api-key", "cluster-secret")}
    )
    files = [f"{CHART}/values-production.yaml"]
    pooled = values(config={"database": {"prepared_statements": False}}, ingress=ingress.values(ingress.HOST))
    one = Release(namespace, "one", pooled, files, "chat-keys")
    two = Release(
        namespace, "two", values(existingSecret="", database={"existingSecret": "", "url": direct_url}), files
    )
    for release in (one, two):
        release.deploy()
        # A Deployment starts with one pod, and its autoscaler brings it up to the minimum.
        release.await_pods("connect", 2)
        release.await_pods("business", 2)
        release.settle()
        release.helm("test")
    passed("two releases run on TLS, passwords and a NATS credentials file, one behind PgBouncer")
    attach(one)
    check(not namespace.get("persistentvolumeclaims")["items"], "with S3 there is a volume")

    with Load(one), Load(two):
        stay_apart(one, two)
        namespace.kubectl("rollout", "restart", f"deployment/{one.name}-business")
        one.settle()
        passed("im-business restarts behind a busy PgBouncer")
    for release in (one, two):
        # Repair would hide a NATS or a Redis that does not work.
        pushes, repairs = release.total("connect_pushes_total"), release.total("connect_repairs_total")
        check(pushes > 1000 and repairs < pushes / 20, f"{pushes} pushes and {repairs} repairs")
        check(release.total("connect_directory_up") == 2, "a gateway does not reach Redis")
    passed("messages came by push, not by repair")
    end_tls_at_the_gateway(two, scratch)
    ingress.check_clients(one)
    ingress.check_routes(one, scratch)


def end_tls_at_the_gateway(release, scratch):
    release.deploy('connect.tlsSecret="chat-tls"')
    trust = ssl.create_default_context(cafile=scratch / "ca.crt")
    for service, port in (("ws", 8085), ("devices", 8086)):
        with (
            release.namespace.forward(f"service/{release.name}-{service}", port) as url,
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=10) as plain,
        ):
            trust.wrap_socket(plain, server_hostname="gateway").close()
    passed("with connect.tlsSecret, both client ports present that certificate")


def stay_apart(one, two):
    """The same user name in both: neither sees the other's presence or messages."""
    tail = ["longline", "tail", "--json", "--url", one.url, "--token", one.token("carol")]
    command = ["kubectl", "-n", one.namespace.name, "exec", min(one.pods("business")), "--", *tail]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as carol:
        try:
            until("carol to be online", lambda: one.api("/v1/users/carol/presence")["online"])
            check(not two.api("/v1/users/carol/presence")["online"], "carol is online in the other deployment")
            for release in (two, one):
                release.api(
                    "/v1/messages", {"from": "alice", "to": "carol", "client_msg_id": "1", "text": release.name}
                )
            check(select.select([carol.stdout], [], [], 30)[0], "carol got nothing")
            first = json.loads(carol.stdout.readline())
            check(first["text"] == one.name, f"carol got the other deployment's message: {first}")
        finally:
            carol.terminate()
    passed("presence and messages stay in their own deployment")
