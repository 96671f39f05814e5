"""Longline as real processes: `longline serve` on SQLite, or a cluster on PostgreSQL, Redis and NATS."""

import json
import os
import secrets
import subprocess
import time
import tomllib
from urllib.parse import urlsplit

import httpx
import jwt
import psycopg
import tomli_w

from .api import Api, http
from .processes import BIN_DIR, Process, environment, free_port
from .waiting import PATIENCE, until

STORES = ["sqlite", "postgres"]


def server_url(name):
    url = os.environ.get(f"TEST_{name}_URL")
    assert url, f"TEST_{name}_URL is not set: set it, or use tests/backend/run"
    return url


def new_database():
    """Returns the URL of an empty PostgreSQL database."""
    url, name = server_url("POSTGRES"), f"test_{secrets.token_hex(8)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def merged(base, changes):
    """`changes` is TOML text, or the dict that it would parse to."""
    changes = tomllib.loads(changes) if isinstance(changes, str) else changes
    return base | {
        key: merged(base.get(key, {}), value) if isinstance(value, dict) else value for key, value in changes.items()
    }


class Node(Process):
    """One server process. Of its addresses, only those of its role are listened on."""

    def __init__(self, command, log, api_key, env=None):
        ws, tcp, public, api, grpc, ops = (free_port() for _ in range(6))
        ports = {"CONNECT__": ws, "CONNECT__TCP_": tcp, "CONNECT__OPS_": ops, "BUSINESS__OPS_": ops}
        ports |= {"BUSINESS__HTTP_": public, "BUSINESS__API_": api, "BUSINESS__GRPC_": grpc}
        listen = {f"LONGLINE__{name}LISTEN": f"127.0.0.1:{port}" for name, port in ports.items()}
        super().__init__(command, log, listen | (env or {}))
        self.ws_url, self.tcp_address = f"ws://127.0.0.1:{ws}/ws", ("127.0.0.1", tcp)
        self.public_url, self.grpc_url, self.ops_url = (f"http://127.0.0.1:{port}" for port in (public, grpc, ops))
        self.api = Api(f"http://127.0.0.1:{api}", api_key)

    def start(self):
        self.spawn().wait_ready()

    def wait_ready(self):
        def ready():
            assert self.running, f"{self.log.stem} has exited:\n{self.output()}"
            try:
                return http.get(f"{self.ops_url}/readyz").status_code == 200
            except httpx.TransportError:
                return False

        until(f"{self.log.stem} to be ready", ready)

    def metric(self, name, **labels):
        """The sum of the samples whose name ends like this and that have these labels."""
        total = 0
        for line in http.get(f"{self.ops_url}/metrics").text.splitlines():
            series, _, value = line.rpartition(" ")
            named = not line.startswith("#") and series.partition("{")[0].endswith(name)
            if named and all(f'{label}="{wanted}"' in series for label, wanted in labels.items()):
                total += float(value)
        return total


class Tail(Process):
    """`longline tail --json`. It acks what it gets, as a device in the foreground does."""

    def events(self):
        lines = self.output().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def wait_for(self, **fields):
        """Returns the first event with these fields."""
        return until(f"{fields}", lambda: [each for each in self.events() if fields.items() <= each.items()])[0]


class Deployment:
    """With "sqlite", one process is both `businesses[0]` and `gateways[0]`. All share one data folder."""

    def __init__(self, folder, store="sqlite", config="", businesses=1, gateways=1):
        self.folder, self.store, self.config_file, self.tails = folder, store, folder / "longline.toml", []
        self.config = {
            "data_dir": str(folder / "data"),
            "namespace": f"test-{secrets.token_hex(8)}",
            "api_key": secrets.token_hex(32),
            "cluster_secret": secrets.token_hex(32),
            "auth": {"secret": secrets.token_hex(32)},
        }
        if store == "postgres":
            urls = {"database": new_database(), "redis": server_url("REDIS"), "nats": server_url("NATS")}
            self.config |= {section: {"url": url} for section, url in urls.items()}
            self.config["database"]["connections"] = 8
        self.configure(config)

        def node(name, program, *arguments, env=None):
            command = [BIN_DIR / program, *arguments, "--config", self.config_file]
            return Node(command, folder / f"{name}.log", self.config["api_key"], env)

        if store == "sqlite":
            self.nodes = self.businesses = self.gateways = [node("longline", "longline", "serve")]
        else:
            self.businesses = [node(f"im-business-{index}", "im-business") for index in range(businesses)]
            env = {"LONGLINE__CONNECT__BUSINESS_URL": ",".join(each.grpc_url for each in self.businesses)}
            self.gateways = [node(f"im-connect-{index}", "im-connect", env=env) for index in range(gateways)]
            self.nodes = self.businesses + self.gateways
        self.api, self.public_url = self.businesses[0].api, self.businesses[0].public_url

    def configure(self, changes):
        """Rewrites the file. Running processes take up what can change at run time."""
        self.config = merged(self.config, changes)
        self.config_file.write_text(tomli_w.dumps(self.config))

    def start(self):
        """Starts each process that is not running, on the ports that it had."""
        for node in self.nodes:
            if not node.running:
                node.start()
        return self

    def kill(self):
        """kill -9 of every server process."""
        for node in self.nodes:
            node.kill()

    def restart(self):
        self.kill()
        self.start()

    def close(self):
        for process in self.tails + self.nodes:
            process.kill()
        for node in self.nodes:
            node.api.raw.close()

    def token(self, user, **claims):
        now, key = int(time.time()), jwt.Key.load(self.config["auth"]["secret"], "HS256")
        return jwt.encode({"sub": user, "iat": now, "exp": now + 3600, **claims}, key)

    def cli(self, *arguments):
        """Runs `longline` with this configuration, to its end."""
        command = [BIN_DIR / "longline", "--config", self.config_file, *arguments]
        options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE}
        return subprocess.run(command, env=environment(), cwd=self.folder, check=False, **options)

    def try_send(self, user, text, token=None, **options):
        """`longline send`, over a socket. Give `to` or `conversation`, and perhaps `id`."""
        flags = [f"--{name}={value}" for name, value in options.items()]
        return self.cli("send", "--url", self.gateways[0].ws_url, "--token", token or self.token(user), *flags, text)

    def send(self, user, text, **options):
        """Returns the ack."""
        result = self.try_send(user, text, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def tail(self, user, device="laptop", gateway=0):
        """Returns once it has logged in."""
        login = ["--url", self.gateways[gateway].ws_url, "--token", self.token(user), "--device", device]
        tail = Tail([BIN_DIR / "longline", "tail", "--json", *login], self.folder / f"tail-{len(self.tails)}.log")
        self.tails.append(tail.spawn())
        until(f"{user} to log in", lambda: not tail.running or "connected as" in tail.output())
        assert tail.running, tail.output()
        return tail
