"""`operator --apply` on a real kubelet, under the chart's account."""

import time

import pytest

from tests.lab import chart, manifests
from tests.lab.node import shell, soon
from tests.lab.process import eventually
from tests.lab.tenant import MIB, OPT_IN, Tenant, conditions

# It needs 60 MB for a moment every few seconds, and so is small enough between for its limit to be lowered.
SPIKY = "while true; do dd if=/dev/zero of=/dev/null bs=60M count=1 2>/dev/null; sleep 6; done"
VALUES = {"controllers": {"katalyst": True}, "apply": {"enabled": True}}


def sized(cpu, mebibytes):
    sides = {"requests": {"cpu": "20m", "memory": "16Mi"}, "limits": {"cpu": cpu, "memory": f"{mebibytes}Mi"}}
    return {"containerName": "app"} | {side: {"resources": amounts} for side, amounts in sides.items()}


@pytest.fixture
def shop(node, tmp_path, started):
    tenant = Tenant(node.api, "shop", tmp_path, started)
    account = chart.account(node.api, "operator", operator=VALUES)
    flags = "--apply", "--soak=15s", "--state-namespace=plimsoll", "--controllers=katalyst"
    tenant.start = lambda: tenant.operator(*flags, kubeconfig=account)
    yield tenant
    print(*(each.log.read_text() for each in tenant.operators))
    node.api.call("DELETE", "/apis/apps/v1/namespaces/shop/deployments")


def test_a_good_size_reaches_every_pod_and_a_fatal_one_only_the_canary(node, shop):
    box = shell(SPIKY, {"cpu": "10m", "memory": "16Mi"}, {"cpu": "500m", "memory": "160Mi"})
    web = manifests.controller(
        "Deployment", "web", manifests.pod_spec(box, terminationGracePeriodSeconds=1), replicas=3
    )
    web["metadata"]["annotations"] = OPT_IN
    shop.create(web)

    def pods():
        return shop.listed("v1", "Pod")

    def restarts():
        return [each["status"]["containerStatuses"][0]["restartCount"] for each in pods()]

    def cgroup(pod):
        return node.run(pod, "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max").split()

    def applied():
        return conditions(shop.api.get(kvpa)).get("Applied", {})

    soon(lambda: [conditions(each).get("Ready", {}).get("status") for each in pods()] == ["True"] * 3)
    operator = shop.start()
    policy = {"containerName": "app", "controlledResources": ["cpu", "memory"]}
    kvpa = shop.kvpa(web, policy, podUpdatingStrategy="Inplace")
    recommendation, good = shop.vparec(kvpa, sized("600m", 128)), ["60000", "100000", str(128 * MIB)]
    soon(lambda: applied().get("reason") == "AtTarget")
    assert ([cgroup(each) for each in pods()], restarts()) == ([good] * 3, [0, 0, 0])

    before = {each["metadata"]["name"]: each["metadata"]["generation"] for each in pods()}
    shop.api.patch(recommendation, {"spec": {"containerRecommendations": [sized("600m", 40)]}})
    # The operator is away until the canary is in a crash loop.
    eventually(
        lambda: any(each["metadata"]["generation"] != before[each["metadata"]["name"]] for each in pods())
    )
    operator.terminate()
    soon(lambda: max(restarts()) >= 2)
    shop.start()
    soon(lambda: applied()["reason"] == "RolledBack")
    assert "OOM-killed at a limit of 40Mi" in applied()["message"]
    (canary,) = (
        each for each in pods() if each["metadata"]["generation"] != before[each["metadata"]["name"]]
    )
    soon(lambda: cgroup(canary) == good)
    # Its spikes fit again, in the pod's own cgroup too.
    settled = restarts()
    time.sleep(15)
    assert (restarts(), sorted(settled)[:2], cgroup(canary)) == (settled, [0, 0], good)
    assert sum(each["metadata"]["generation"] != before[each["metadata"]["name"]] for each in pods()) == 1
