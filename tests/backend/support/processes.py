"""Child processes, and loopback ports for them."""

import itertools
import os
import random
import socket
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BIN_DIR = Path(os.environ.get("LONGLINE_BIN_DIR", ROOT / "target/debug")).resolve()

# Each pytest worker has a range of its own, below the ports of outgoing connections.
_FIRST_PORT = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 8 * 1_500
_ports = itertools.count(random.randrange(1_500))


def free_port():
    while True:
        port = _FIRST_PORT + next(_ports) % 1_500
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def environment(**extra):
    """This process's, without settings that would override a test's."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LONGLINE__")} | extra


class Process:
    """Its output goes to `log`, across restarts."""

    def __init__(self, command, log, env=None):
        self.command, self.log, self.env = [str(word) for word in command], log, environment(**(env or {}))
        self.child = None

    def spawn(self):
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                self.command, env=self.env, cwd=self.log.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def output(self):
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def kill(self):
        """kill -9."""
        if self.child:
            self.child.kill()
            self.child.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.child.terminate()
        return self.child.wait(30)

    def peak_memory(self):
        """The most bytes that it has had resident. Linux only."""
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
