"""Servers as production has them: outside the chart, on TLS but for S3, and each asking for credentials."""

import os
import secrets
import urllib.parse

from cluster import pod, server_image
from common import check
from credentials import certificates, nats_credentials

PORTS = {"postgres": 5432, "pgbouncer": 6432, "redis": 6379, "nats": 4222, "s3": 9000}

POSTGRES = """
initdb -D /tmp/pg -U longline --pwfile /in/password -A scram-sha-256 -E UTF8 --no-locale --no-sync
for name in one two; do echo "CREATE DATABASE $name" | postgres --single -D /tmp/pg postgres; done
echo 'hostssl all all all scram-sha-256' >/tmp/pg/pg_hba.conf
cp /in/tls.key /tmp/tls.key && chmod 600 /tmp/tls.key
exec postgres -D /tmp/pg -h '*' -k /tmp -c ssl=on -c ssl_cert_file=/in/tls.crt -c ssl_key_file=/tmp/tls.key
"""

# Fewer server connections than clients, so that sessions really are shared.
PGBOUNCER = """
[databases]
one = host=postgres
[pgbouncer]
listen_addr = *
unix_socket_dir =
pool_mode = transaction
default_pool_size = 6
auth_type = scram-sha-256
auth_file = /in/users
client_tls_sslmode = require
client_tls_cert_file = /in/tls.crt
client_tls_key_file = /in/tls.key
client_tls_ca_file = /in/ca.crt
server_tls_sslmode = verify-full
server_tls_ca_file = /in/ca.crt
"""

REDIS = """
port 0
tls-port 6379
tls-cert-file /in/tls.crt
tls-key-file /in/tls.key
tls-auth-clients no
save ""
dir /tmp
"""

MINIO = """
mkdir -p /tmp/s3/chat-files
export MINIO_ROOT_USER=longline MINIO_ROOT_PASSWORD={key} MINIO_BROWSER=off MINIO_UPDATE=off
exec minio server --certs-dir /tmp/certs --address :9000 /tmp/s3
"""


def start(namespace, scratch):
    """Starts them and makes the Secrets that releases share. Returns the URLs of two databases."""
    check({"PGBOUNCER_IMAGE", "MINIO_IMAGE"} <= set(os.environ), "set PGBOUNCER_IMAGE and MINIO_IMAGE")
    # With characters that a URL has to escape.
    password = f"{secrets.token_hex(12)}@/:%"
    tls, (nats_settings, nats_user) = certificates(scratch, [*PORTS, "gateway", "ingress"]), nats_credentials(scratch)
    files = {"password": password, "users": f'"longline" "{password}"\n', "pgbouncer.ini": PGBOUNCER}
    files["redis.conf"] = f'{REDIS}requirepass "{password}"\n'
    files["nats.conf"] = nats_settings + 'tls: {cert_file: "/in/tls.crt", key_file: "/in/tls.key"}\n'
    namespace.add_secret("servers", tls | files)
    s3_key = secrets.token_hex(16)

    servers = {
        "postgres": (server_image("POSTGRES_IMAGE", "postgresql"), ["sh", "-ec", POSTGRES]),
        "pgbouncer": (os.environ["PGBOUNCER_IMAGE"], ["pgbouncer", "/in/pgbouncer.ini"]),
        "redis": (server_image("REDIS_IMAGE", "redis"), ["redis-server", "/in/redis.conf"]),
        "nats": (server_image("NATS_IMAGE", "nats"), ["nats-server", "-c", "/in/nats.conf"]),
        "s3": (os.environ["MINIO_IMAGE"], ["sh", "-ec", MINIO.format(key=s3_key)]),
    }
    volumes = [{"name": "in", "secret": {"secretName": "servers"}}, {"name": "tmp", "emptyDir": {}}]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("in", "tmp")]
    for name, (image, command) in servers.items():
        probe = {"tcpSocket": {"port": PORTS[name]}, "periodSeconds": 2}
        container = {"name": name, "image": image, "command": command, "volumeMounts": mounts, "readinessProbe": probe}
        namespace.create(pod(name, [container], 999, volumes=volumes))
        namespace.kubectl("expose", "pod", name, f"--port={PORTS[name]}")
    namespace.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod", *servers)

    escaped = urllib.parse.quote(password, safe="")
    namespace.add_secret("chat-ca", {"ca.crt": tls["ca.crt"]})
    namespace.add_secret("chat-tls", {key: tls[key] for key in ("tls.crt", "tls.key")})
    namespace.add_secret("chat-redis", {"url": f"rediss://:{escaped}@redis:6379"})
    namespace.add_secret("chat-nats", {"url": "tls://nats:4222", "nats.creds": nats_user})
    namespace.add_secret("chat-s3", {"access-key-id": "longline", "secret-access-key": s3_key})
    verified = "sslmode=verify-full&sslrootcert=/etc/longline/database/ca.crt"
    return [f"postgres://longline:{escaped}@{place}?{verified}" for place in ("pgbouncer:6432/one", "postgres/two")]
