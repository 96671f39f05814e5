"""The SDK's clients, sending from inside the cluster for as long as a block of steps takes."""

import concurrent.futures
import json
import threading

from cluster import IMAGE, pod
from common import check_bench, elapsed, passed, until

# A round's length is fixed when it starts, so rounds overlap until the steps are done.
ROUND_SECONDS, START_EVERY = 45, 30
MODES = {"direct": ["--connections=40", "--rate=40"], "group": ["--connections=12", "--rate=4"]}


class Load:
    def __init__(self, release):
        self.release, self.namespace = release, release.namespace
        self.rounds, self.totals, self.done = {}, {}, threading.Event()

    def __enter__(self):
        self.start_round()
        until("the load", lambda: self.release.total("connect_pushes_total") > 100)
        self.going = concurrent.futures.ThreadPoolExecutor().submit(self.keep_going)
        return self

    def start_round(self):
        name = f"{self.release.release}-load-{len(self.rounds)}"
        secret = {"secretKeyRef": {"name": self.release.keys, "key": "auth-secret"}}
        shared = {"image": IMAGE, "env": [{"name": "LONGLINE__AUTH__SECRET", "valueFrom": secret}]}
        options = [f"--url={self.release.url}", f"--seconds={ROUND_SECONDS}", "--json"]
        benches = [
            shared | {"name": mode, "command": ["longline", "bench", mode, *options, *own]}
            for mode, own in MODES.items()
        ]
        self.namespace.create(pod(name, benches, 10001, restartPolicy="Never"))
        self.rounds[name] = elapsed()

    def keep_going(self):
        while not self.done.wait(START_EVERY):
            self.start_round()

    def __exit__(self, kind, *_):
        self.done.set()
        self.going.result()
        if kind:
            return
        for name, began in self.rounds.items():
            self.check_round(name, began)
        passed(f"{self.release.release}: nothing lost, doubled or reordered: {self.totals}")

    def check_round(self, name, began):
        self.namespace.await_success(name)
        for mode in MODES:
            figures = json.loads(self.namespace.kubectl("logs", name, "-c", mode).splitlines()[-1])
            check_bench(figures)
            for key in ("acked", "delivered", "disconnects"):
                self.totals[key] = self.totals.get(key, 0) + figures[key]
            print(f"   {began:4.0f} s  {mode}: {figures['disconnects']} disconnects, {figures['delivery_ms']} ms")
