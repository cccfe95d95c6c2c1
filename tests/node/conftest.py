import pytest

from tests.lab import chart
from tests.lab.apiserver import ApiServer
from tests.lab.node import Node


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    api = ApiServer(tmp_path_factory.mktemp("cluster"))
    try:
        api.install(*chart.definitions())
        api.start_scheduler()
        api.start_controllers("deployment", "replicaset", "daemonset", "disruption", "resourcequota")
        yield (node := Node(api, tmp_path_factory.mktemp("node")))
        node.stop()
    finally:
        api.stop()
