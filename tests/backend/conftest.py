"""Fixtures that start Longline. `tests/backend/run` starts the servers that they need."""

import pytest

pytest.register_assert_rewrite("support")

from support.deployment import STORES, Deployment  # noqa: E402
from support.receiver import Receiver  # noqa: E402

# Those that are running, for a failing test's report.
deployments = []


def deployer(tmp_path_factory):
    mine = []

    def deploy(store="sqlite", config="", *, businesses=1, gateways=1, start=True):
        """`config` is TOML text or a dict. "postgres" gives a cluster, with a database and namespace of its own."""
        deployment = Deployment(tmp_path_factory.mktemp(store), store, config, businesses, gateways)
        mine.append(deployment)
        deployments.append(deployment)
        return deployment.start() if start else deployment

    yield deploy
    for deployment in mine:
        deployment.close()
        deployments.remove(deployment)
    for deployment in mine:
        for node in deployment.nodes:
            assert "panicked" not in node.output(), node.output()


@pytest.fixture
def deploy(tmp_path_factory):
    """Starts deployments that end with the test."""
    yield from deployer(tmp_path_factory)


@pytest.fixture(scope="module")
def deploy_for_module(tmp_path_factory):
    yield from deployer(tmp_path_factory)


@pytest.fixture(scope="module", params=STORES)
def store(request):
    """Runs a test once for each store."""
    return request.param


@pytest.fixture(scope="module")
def longline(deploy_for_module, store):
    """With the default settings, on each store. A module's tests share it, so they use ids of their own."""
    return deploy_for_module(store)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for deployment in deployments:
            for process in deployment.nodes + deployment.tails:
                report.sections.append((str(process.log), process.output()[-2_000:]))
    return report


@pytest.fixture
def receivers():
    """Makes stand-ins for the app's backend. One that is not started refuses connections."""
    made = []

    def make(start=True):
        made.append(Receiver())
        return made[-1].start() if start else made[-1]

    yield make
    for receiver in made:
        receiver.stop()


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left with one at the end."""
    longest = {"test_attachments", "test_openapi", "test_user_data", "test_webhooks"}
    items.sort(key=lambda item: item.path.stem not in longest)
