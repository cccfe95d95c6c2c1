"""Seeded clusters whose pods obey their own rules, and that have a week of usage."""

import json
import random

from tests.lab import manifests
from tests.lab.scenes import GPU, HOST, ZONE
from tests.plan import judge

START, HOURS = 1_800_000_000, 8 * 24


def node(name, cpu=8, memory="32Gi", labels=None, **fields):
    return manifests.node(name, cpu, memory, labels={HOST: name} | (labels or {}), **fields)


def app(name, homes, cpu="1", memory="1Gi", kind="Deployment", namespace="shop", container=None, **fields):
    """A workload, and a pod on each of these nodes."""
    box = manifests.container("app", {"cpu": cpu, "memory": memory}) | (container or {})
    spec = manifests.pod_spec(box, **fields)
    owner = manifests.controller(kind, name, spec, namespace, replicas=len(homes))
    pods = (
        manifests.pod(f"{name}-{n}", spec | {"nodeName": home}, namespace, owner=owner, labels={"app": name})
        for n, home in enumerate(homes)
    )
    return [owner, *pods]


def source_flags(folder, objects, usage=None):
    """`usage` has cores and GiB for each workload, as numbers or as functions of the hour."""
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    if not usage:
        return "--from", folder / "cluster.json"
    rows = ["workload,timestamp,cpu,memory"]
    for name, amounts in usage.items():
        for step in range(2 * HOURS):
            cores, size = (each(step // 2) if callable(each) else each for each in amounts)
            rows.append(f"{name},{START + step * 1800},{cores},{round(size * 2**30)}")
    (folder / "usage.csv").write_text("\n".join(rows))
    return "--from", folder / "cluster.json", "--usage", folder / "usage.csv"


class Town:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self.nodes = [self._node(f"t{seed}-{n}") for n in range(self._random.randint(5, 12))]
        self.owners, self.pods, self.usage = [], [], {}
        everywhere = [judge.name_of(each) for each in self.nodes]
        agent, *self.pods = app("agent", everywhere, "100m", "128Mi", "DaemonSet", tolerations=[_GPUS])
        self.owners.append(agent)
        for index in range(self._random.randint(4, 12)):
            self._add(f"app{index}")

    @property
    def objects(self):
        return [*self.nodes, *self.owners, *self.pods]

    def _node(self, name):
        pick = self._random.choice
        labels = {ZONE: pick("abc"), "disk": pick(["ssd", "ssd", "hdd"])}
        taints = [{"key": "gpus", "effect": "NoSchedule"}]
        gpus = {"extra": {GPU: "2"}, "taints": taints} if self._random.random() < 0.2 else {}
        return node(name, pick([4, 8, 16]), pick(["16Gi", "32Gi"]), labels, pods=pick([8, 110]), **gpus)

    def _rules(self, name):
        pick, earlier = self._random.choice, judge.name_of(self._random.choice(self.owners))
        spread = manifests.spread(pick([ZONE, HOST]), pick([1, 2]), app=name) | {
            "nodeAffinityPolicy": "Ignore"
        }
        gpu = {"requests": {"cpu": "1", "memory": "1Gi", GPU: "1"}, "limits": {GPU: "1"}}
        apart = manifests.term(pick([HOST, ZONE]), app=pick([name, name, earlier]))
        return pick(
            [
                {},
                {},
                {"nodeSelector": {"disk": "ssd"}},
                {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}},
                {"container": {"resources": gpu}, "tolerations": [_GPUS]},
                {"affinity": manifests.pod_terms("podAntiAffinity", apart)},
                {
                    "affinity": manifests.pod_terms(
                        "podAffinity", manifests.term(pick([HOST, ZONE]), app=earlier)
                    )
                },
                {"topologySpreadConstraints": [spread]},
            ]
        )

    def _add(self, name):
        pick = self._random.choice
        millicores, mebibytes = pick([250, 500, 1000, 2500]), pick([256, 1024, 4096])
        homes = [""] * self._random.randint(1, 6)
        owner, *pods = app(name, homes, f"{millicores}m", f"{mebibytes}Mi", **self._rules(name))
        for pod in pods:
            for each in self._random.sample(self.nodes, len(self.nodes)):
                pod["spec"]["nodeName"] = judge.name_of(each)
                if not judge.faults([*self.pods, pod], self.nodes):
                    self.pods.append(pod)
                    break
        owner["spec"]["replicas"] = sum(pod in self.pods for pod in pods)
        self.owners.append(owner)
        if self._random.random() < 0.8:
            self.usage[name] = millicores / 1000 * pick([0.1, 0.4, 1.3]), mebibytes / 1024 * pick([0.2, 0.7])

    def as_planned(self, plan):
        """The nodes that stay, and the pods at their new places and sizes."""
        pods = {judge.name_of(each): json.loads(json.dumps(each)) for each in self.pods}
        for each in plan["placements"]:
            spec = pods[each["pod"]]["spec"]
            sizes = {"cpu": f"{round(each['cpu'] * 1000)}m", "memory": str(each["memory"])}
            spec["nodeName"] = each["node"]
            spec["containers"][0]["resources"]["requests"] |= sizes
        nodes = [each for each in self.nodes if judge.name_of(each) not in plan["nodes"]["freed"]]
        return nodes, [pods[each["pod"]] for each in plan["placements"]]


_GPUS = {"key": "gpus", "operator": "Exists"}
