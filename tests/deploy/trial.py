"""The chart's defaults: scaling, upgrading and losing pods while clients send."""

import json

from attachments import attach
from cluster import Release, server_image
from common import attempt, check, passed, until
from load import Load


def suite(namespace, _scratch):
    variables = {"postgresql": "POSTGRES_IMAGE", "redis": "REDIS_IMAGE", "nats": "NATS_IMAGE"}
    release = Release(
        namespace, "trial", {"trial": {key: {"image": server_image(name, key)} for key, name in variables.items()}}
    )
    release.deploy()
    release.helm("test")
    passed("the defaults install in a restricted namespace, and helm test passes")

    def secrets():
        return [namespace.secret(f"{release.name}-{suffix}") for suffix in ("keys", *variables)]

    first_secrets, download = secrets(), attach(release)
    change_limit(release)
    with Load(release) as load:
        scale_gateways(release)
        scale_business(release)
        upgrade(release)
        delete_pods(release)
    check(load.totals["disconnects"] > 0, "no client was moved, so the steps tested nothing")

    check(secrets() == first_secrets, "an upgrade has changed a secret")
    download()
    passed("upgrades kept the secrets and the file")

    spend_budget(release)
    namespace.kubectl("scale", f"deployment/{release.name}-connect", "--replicas=0")
    release.await_pods("connect", 0)
    check(release.fails("test"), "helm test passes with no gateway")
    passed("helm test fails with no gateway")


def change_limit(release):
    before, token = release.servers(), release.token("alice")
    addresses = [release.namespace.get("pod", name)["status"]["podIP"] for name in release.pods("connect")]

    def send_to_each():
        message = ["--token", token, "--to=bob", "x" * 8000]
        return [release.longline("send", f"--url=ws://{address}:8085/ws", *message) for address in addresses]

    check(all(sent.returncode == 0 for sent in send_to_each()), "8,000 bytes are refused from the start")
    release.deploy("config.limits.max_request_bytes=4096", "config.chat.max_body_bytes=2048")
    # A stock kubelet takes up to 90 s to update a volume.
    until("the limit to arrive", lambda: all("large" in sent.stderr.lower() for sent in send_to_each()), 150)
    check(release.servers() == before, "a limit restarted pods")
    passed("a lower limit reaches the running pods")


def scale_gateways(release):
    before = release.pods("connect")
    release.deploy("connect.replicas=4")
    added = release.pods("connect") - before
    check(len(added) == 2, f"new gateways: {added}")
    until("clients on the new gateways", lambda: all(release.metric(name, "connect_pushes_total") for name in added))
    passed("gateways scale from 2 to 4, and the new ones deliver")
    release.deploy("connect.replicas=1")
    passed("gateways scale from 4 to 1")


def scale_business(release):
    before, (gateway,) = release.pods("business"), release.pods("connect")
    release.deploy("business.replicas=3")
    (added,) = release.pods("business") - before
    until("three streams", lambda: release.metric(gateway, "connect_business_streams") == 3)
    until("the new im-business to store", lambda: release.metric(added, "business_events_total") > 0)
    passed("im-business scales from 2 to 3, and the new one stores messages")
    release.deploy("business.replicas=2", "connect.replicas=2")
    until("two streams", lambda: release.metric(gateway, "connect_business_streams") == 2)
    passed("im-business scales from 3 to 2")


def upgrade(release):
    before = release.servers()
    release.deploy("config.business.max_batch=256")
    check(not release.servers() & before, "a setting that needs a restart left pods running")
    passed("an upgrade replaces every pod")


def delete_pods(release):
    kubectl = release.namespace.kubectl

    def busiest():
        return max(release.pods("connect"), key=lambda name: release.metric(name, "connect_connections"))

    kubectl("delete", "pod", busiest())
    release.settle()
    passed("a gateway is deleted")
    # That cuts the pause short, so clients and gateways are still being sent to them.
    kubectl("delete", "pod", "--grace-period=1", busiest(), min(release.pods("business")))
    release.settle()
    passed("a gateway and an im-business are deleted with a second's grace")
    for server in ("redis", "nats", "postgresql"):
        kubectl("delete", "pod", f"{release.name}-{server}-0")
        kubectl("rollout", "status", f"statefulset/{release.name}-{server}", "--timeout=3m")
        release.settle()
        passed(f"the trial's {server} is deleted")


def spend_budget(release):
    """Evicts gateways as the drain of a node does."""
    namespace = release.namespace

    def evict(name):
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        path = f"/api/v1/namespaces/{namespace.name}/pods/{name}/eviction"
        return attempt("kubectl", "create", "--raw", path, "-f", "-", stdin=eviction)

    first, second = release.pods("connect")
    # With no room for a replacement, the budget stays spent.
    namespace.kubectl("create", "quota", "full", "--hard=pods=0")
    until("the quota", lambda: namespace.get("quota", "full")["status"])
    until("an eviction to be allowed", lambda: evict(first).returncode == 0)
    check("disruption budget" in evict(second).stderr, "the last gateway can be evicted")
    namespace.kubectl("delete", "quota", "full")
    passed("the disruption budget lets one gateway be evicted, and not the other")
