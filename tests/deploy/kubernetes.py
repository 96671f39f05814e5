"""Runs the suites of tests/kubernetes, each in a namespace of its own."""

import pathlib
import signal
import sys

import production
import trial
from cluster import Namespace
from common import check

SUITES = {"trial": trial.suite, "production": production.suite}

# So that the namespace is deleted.
signal.signal(signal.SIGTERM, signal.default_int_handler)
scratch, *names = sys.argv[1:]
check(set(names) <= set(SUITES), f"the suites are {', '.join(SUITES)}")
for name in names or SUITES:
    with Namespace() as namespace:
        SUITES[name](namespace, pathlib.Path(scratch))
