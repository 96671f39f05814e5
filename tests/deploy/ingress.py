"""The chart's Ingress objects, served by a Traefik that watches only the test's namespace."""

import http.client
import json
import os
import secrets
import socket
import ssl

from cluster import IMAGE, pod
from common import check, check_bench, passed

# Also the name of the controller's Service, and one of those in the certificate.
HOST = "ingress"
# No controller that the cluster has of its own takes this class.
CLASS = "longline-test"


def values(host=None):
    host = host or f"{secrets.token_hex(4)}.test"
    return {"className": "", "host": host, "annotations": {"kubernetes.io/ingress.class": CLASS}}


def start(namespace):
    check("TRAEFIK_IMAGE" in os.environ, "set TRAEFIK_IMAGE")
    namespace.kubectl("create", "serviceaccount", HOST)
    watched = "services,secrets,configmaps,endpointslices.discovery.k8s.io,ingresses.networking.k8s.io"
    namespace.kubectl("create", "role", HOST, "--verb=get,list,watch", f"--resource={watched}")
    namespace.kubectl("create", "rolebinding", HOST, f"--role={HOST}", f"--serviceaccount={namespace.name}:{HOST}")
    provider = [f"namespaces={namespace.name}", f"ingressClass={CLASS}", "disableClusterScopeResources=true"]
    command = ["traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"]
    command += ["--entryPoints.tls.address=:8443", "--entryPoints.tls.http.tls=true"]
    command += [f"--providers.kubernetesIngress.{option}" for option in provider]
    container = {"name": HOST, "image": os.environ["TRAEFIK_IMAGE"], "command": command}
    container["readinessProbe"] = {"tcpSocket": {"port": 8443}, "periodSeconds": 2}
    namespace.create(pod(HOST, [container], 999, serviceAccountName=HOST))
    namespace.kubectl("expose", "pod", HOST, "--port=8443")
    namespace.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod", HOST)


def check_routes(release, scratch):
    trust = ssl.create_default_context(cafile=scratch / "ca.crt")
    key = release.namespace.secret(release.keys)["api-key"]

    def status(path):
        with release.namespace.forward(HOST, 8443) as url:
            plain = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30)
            connection = http.client.HTTPConnection(HOST)
            with trust.wrap_socket(plain, server_hostname=HOST) as connection.sock:
                connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
                return connection.getresponse().status

    found = [status(path) for path in ("/", "/v1/users/alice/presence", "/console", "/metrics")]
    check(found == [200, 404, 404, 404], f"the page, the API, the console and the metrics answer {found}")
    passed("the Ingress serves the chat page on TLS, and not the API, the console or the metrics")


def check_clients(release):
    namespace, name = release.namespace, "through-ingress"
    secret = {"secretKeyRef": {"name": release.keys, "key": "auth-secret"}}
    options = [f"--url=wss://{HOST}:8443/ws", "--connections=10", "--seconds=3", "--rate=40", "--json"]
    container = {
        "name": name,
        "image": IMAGE,
        "command": ["longline", "bench", "direct", *options],
        "env": [
            {"name": "LONGLINE__AUTH__SECRET", "valueFrom": secret},
            {"name": "SSL_CERT_FILE", "value": "/ca/ca.crt"},
        ],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    volumes = [{"name": "ca", "secret": {"secretName": "chat-ca"}}]
    namespace.create(pod(name, [container], 10001, restartPolicy="Never", volumes=volumes))
    namespace.await_success(name)
    figures = json.loads(namespace.kubectl("logs", name).splitlines()[-1])
    check_bench(figures)
    passed(f"{figures['delivered']} messages pass the Ingress over wss")
