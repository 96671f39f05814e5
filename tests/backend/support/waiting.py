"""Waiting on conditions. The limit only ends a test that would otherwise hang."""

import time

PATIENCE = 30


def until(what, probe, seconds=PATIENCE):
    """Returns the probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.03)
    return result
