"""The chart's DaemonSet on a real kubelet, against real cgroups."""

import sys
from pathlib import Path

import pytest

from plimsoll.guard.marks import CONDITION, TAINT
from tests.lab import chart, manifests
from tests.lab.apiserver import path_of
from tests.lab.crane import eviction, node_qos, pod_qos, rule, throttle
from tests.lab.node import shell, soon, with_host_python
from tests.lab.tenant import conditions

BATCH = {"tier": "batch"}
BUSY = "while true; do :; done"
# dd fills its buffer once, and then waits for a reader that never reads.
HOLD = "dd if=/dev/zero bs={}M count=1 | sleep inf"


class Guard:
    def __init__(self, node):
        self.node, self.api = node, node.api
        values = {"enabled": True, "collectInterval": "3s"}
        kubeconfig = chart.account(self.api, "agent", agent=values)
        (self.daemon_set,) = (each for each in chart.render(agent=values) if each["kind"] == "DaemonSet")
        with_host_python(self.daemon_set["spec"]["template"]["spec"], kubeconfig)
        self.api.create(self.daemon_set, manifests.resource("Namespace", "jobs"))

    @property
    def agent(self):
        return soon(lambda: self.api.call("GET", "/api/v1/namespaces/plimsoll/pods")["items"])[0]

    def start(self, **pods):
        """Each as its container and its labels."""
        items = [
            manifests.resource(
                "Pod",
                name,
                "jobs",
                labels=labels,
                spec=manifests.pod_spec(box, terminationGracePeriodSeconds=1),
            )
            for name, (box, labels) in pods.items()
        ]
        self.api.create(*items)
        soon(lambda: all(is_ready(self.api.get(each)) for each in items))
        return items

    def quota(self, pod):
        return self.node.run(pod, "cat /sys/fs/cgroup/cpu.max").split()[0]

    def marks(self):
        node = self.api.get(self.node.item)
        return [each["key"] for each in node["spec"].get("taints", ())], conditions(node).get(
            CONDITION, {}
        ).get("status")


def is_ready(pod):
    return conditions(pod).get("Ready", {}).get("status") == "True"


@pytest.fixture(scope="module")
def guard(node):
    guard = Guard(node)
    try:
        soon(lambda: is_ready(guard.agent))
        yield guard
    finally:
        print(node.logs(guard.agent, "agent"))
        node.api.delete(guard.daemon_set)
        for namespace in "plimsoll", "jobs":
            node.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods")


def test_a_busy_batch_pod_is_throttled_and_a_new_agent_restores_it(guard):
    api, sizes = guard.api, ({"cpu": "10m"}, {"cpu": "400m"})
    batch, protected = guard.start(batch=(shell(BUSY, *sizes), BATCH), protected=(shell(BUSY, *sizes), None))
    # On the protected pod's own use, since an emulated node is busy whatever runs on it.
    hot = rule("container_cpu_total_usage", "0.05", "throttle", selector={"PodName": "protected"})
    policies = (
        throttle(step=50, floor=25, cooldown=5),
        pod_qos("throttle", labelSelector={"matchLabels": BATCH}),
        node_qos(hot),
    )
    api.create(*policies)
    soon(lambda: guard.quota(batch) == "10000")
    assert (guard.quota(protected), guard.marks()) == ("40000", ([TAINT], "True"))
    assert "Throttled" in api.events(batch)

    # The only Python in the emulated machine.
    process = guard.node.run(guard.agent, f"pidof {Path(sys.executable).name}", "agent")
    guard.node.run(guard.agent, f"kill -KILL {int(process)}", "agent")
    soon(lambda: guard.agent["status"]["containerStatuses"][0]["restartCount"])
    assert (guard.quota(batch), guard.marks()) == ("10000", ([TAINT], "True"))
    api.patch(policies[2], {"spec": {"rules": [hot | {"metricRule": hot["metricRule"] | {"value": 1}}]}})
    soon(lambda: guard.quota(batch) == "40000" and guard.marks() == ([], "False"))
    assert guard.quota(protected) == "40000"
    assert [
        api.get(each)["status"]["containerStatuses"][0]["restartCount"] for each in (batch, protected)
    ] == [0, 0]
    api.delete(batch, protected, *policies)


def test_a_memory_hog_is_evicted_and_one_under_a_budget_is_not(guard):
    api = guard.api
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    api.create(manifests.resource("PodDisruptionBudget", "all", "jobs", api_version="policy/v1", spec=spec))
    guarded, hog, bystander = guard.start(
        guarded=(shell(HOLD.format(500)), BATCH | {"app": "guarded"}),
        hog=(shell(HOLD.format(400)), BATCH),
        bystander=(shell(HOLD.format(100)), None),
    )
    soon(lambda: int(guard.node.run(guarded, "cat /sys/fs/cgroup/memory.current")) > 500 * 2**20)
    policies = (
        eviction(grace=1),
        pod_qos("evict", labelSelector={"matchLabels": BATCH}),
        node_qos(rule("memory_total_usage", "900Mi", "evict")),
    )
    api.create(*policies)
    soon(lambda: api.request("GET", path_of(hog))[0] == 404)
    assert "disruption budget" in soon(lambda: api.events(guarded).get("EvictionRefused"))[0]
    assert soon(lambda: api.events(hog).get("Evicted"))
    assert [is_ready(api.get(each)) for each in (guarded, bystander)] == [True, True]
    api.delete(*policies)
    soon(lambda: guard.marks() == ([], "False"))
