"""A namespace on the cluster, and Helm releases in it."""

import base64
import contextlib
import json
import os
import re
import secrets
import subprocess

from common import attempt, call, check, request, run, until

CHART = "helm/longline"
IMAGE = os.environ["LONGLINE_IMAGE"]
PORTS = {"connect": 9090, "business": 9091}


def server_image(variable, key):
    default = re.search(rf"  {key}:\n    image: (\S+)", run("helm", "show", "values", CHART))[1]
    return os.environ.get(variable, default)


def pod(name, containers, user, **spec):
    """A pod that a "restricted" namespace admits."""
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    identity = {"runAsNonRoot": True, "runAsUser": user, "fsGroup": user, "seccompProfile": {"type": "RuntimeDefault"}}
    spec |= {"securityContext": identity, "enableServiceLinks": False, "terminationGracePeriodSeconds": 1}
    # With no request, a busy node would give it almost no CPU.
    common = {"securityContext": locked, "resources": {"requests": {"cpu": "50m"}}}
    spec["containers"] = [container | common for container in containers]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"pod": name}}, "spec": spec}


class Namespace:
    def __init__(self):
        self.name = f"longline-test-{secrets.token_hex(3)}"

    def __enter__(self):
        run("kubectl", "create", "namespace", self.name)
        run("kubectl", "label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")
        until("the namespace's account", lambda: self.get("serviceaccounts")["items"])
        return self

    def __exit__(self, kind, *_):
        if kind:
            print(self.kubectl("get", "pods"))
            for name in self.kubectl("get", "pods", "-o", "name").split():
                logs = attempt("kubectl", "-n", self.name, "logs", "--all-containers", "--tail=15", name)
                print(f"--- {name}\n{logs.stdout}{logs.stderr}")
        attempt("kubectl", "-n", self.name, "delete", "deployments,statefulsets", "--all")
        run("kubectl", "delete", "namespace", self.name)

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", "-n", self.name, *arguments, stdin=stdin)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def create(self, manifest):
        self.kubectl("create", "-f", "-", stdin=json.dumps(manifest))

    def add_secret(self, name, data):
        self.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})

    def secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self.get("secret", name)["data"].items()}

    def await_success(self, name):
        def phase():
            return self.get("pod", name)["status"]["phase"]

        until(f"{name} to end", lambda: phase() in ("Succeeded", "Failed"), 180)
        check(phase() == "Succeeded", f"{name}: {self.kubectl('logs', '--all-containers', name)}")

    @contextlib.contextmanager
    def forward(self, name, port):
        """Yields an HTTP URL on loopback for a pod's port."""
        command = ["kubectl", "-n", self.name, "port-forward", "--address=127.0.0.1", name, f":{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())
                check(address, f"cannot forward to {name}")
                yield f"http://{address[0]}"
            finally:
                process.terminate()


class Release:
    def __init__(self, namespace, name, values, files=(), keys=None):
        self.namespace, self.release, self.name = namespace, name, f"{name}-longline"
        self.keys = keys or f"{self.name}-keys"
        self.url = f"ws://{self.name}-ws:8085/ws"
        repository, _, tag = IMAGE.rpartition(":")
        self.values = values | {"image": {"repository": repository, "tag": tag}}
        self.options = [f"--values={file}" for file in files]

    def helm(self, command, *arguments, stdin=None):
        return run("helm", "-n", self.namespace.name, command, self.release, *arguments, stdin=stdin)

    def fails(self, command):
        return attempt("helm", "-n", self.namespace.name, command, self.release).returncode != 0

    def deploy(self, *settings):
        """Installs or upgrades. Each KEY=JSON stays set from then on."""
        self.options += [f"--set-json={setting}" for setting in settings]
        self.helm("upgrade", CHART, "--install", "--wait", *self.options, "--values=-", stdin=json.dumps(self.values))
        self.settle()

    def settle(self):
        for component in PORTS:
            name = f"deployment/{self.name}-{component}"
            self.namespace.kubectl("rollout", "status", name, "--timeout=5m")
            self.await_pods(component, self.namespace.get(name)["spec"]["replicas"])

    def await_pods(self, component, count):
        until(f"{count} {component} pods", lambda: len(self.pods(component)) == count)

    def pods(self, component):
        """Those that are stopping too."""
        labels = f"app.kubernetes.io/instance={self.release},app.kubernetes.io/component={component}"
        items = self.namespace.get("pods", "-l", labels)["items"]
        for item in items:
            restarts = sum(status["restartCount"] for status in item["status"].get("containerStatuses", []))
            check(restarts == 0, f"{item['metadata']['name']} has crashed")
        return {item["metadata"]["name"] for item in items}

    def servers(self):
        return self.pods("connect") | self.pods("business")

    def metric(self, name, metric):
        """The sum over a pod's series. The metric starts with its component."""
        with self.namespace.forward(name, PORTS[metric.partition("_")[0]]) as url:
            text = request(f"{url}/metrics")[1].decode()
        values = re.findall(rf"^longline_{metric}(?:{{.*}})? (\S+)$", text, re.MULTILINE)
        check(values, f"{name} has no {metric}")
        return sum(map(float, values))

    def total(self, metric):
        return sum(self.metric(name, metric) for name in self.pods(metric.partition("_")[0]))

    def longline(self, *arguments):
        """Runs the command line in one of the release's pods."""
        return attempt(
            "kubectl", "-n", self.namespace.name, "exec", min(self.pods("business")), "--", "longline", *arguments
        )

    def token(self, user):
        result = self.longline("token", user)
        check(result.returncode == 0, result.stderr)
        return result.stdout.strip()

    def api(self, path, body=None, through=None):
        with self.namespace.forward(through or min(self.pods("business")), 8081) as url:
            return call(url + path, body, self.namespace.secret(self.keys)["api-key"])
