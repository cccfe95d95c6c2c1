"""Kubernetes objects as dicts, short to write in a test."""

API_VERSIONS = {"Pod": "v1", "Job": "batch/v1", "CronJob": "batch/v1", "Node": "v1", "Namespace": "v1"}


def container(name="app", requests=None, limits=None, **fields):
    resources = {side: amounts for side, amounts in [("requests", requests), ("limits", limits)] if amounts}
    return {"name": name, "image": "registry.test/app:1", "resources": resources, **fields}


def sidecar(name="proxy", requests=None, limits=None):
    return container(name, requests, limits, restartPolicy="Always")


def pod_spec(*containers, **fields):
    return {"containers": list(containers or [container()]), **fields}


def resource(kind, name, namespace=None, *, owner=None, labels=None, api_version=None, **body):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    if owner:
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
        }
        metadata["ownerReferences"] = [reference | {"uid": f"uid-{reference['name']}", "controller": True}]
    return {
        "apiVersion": api_version or API_VERSIONS.get(kind, "apps/v1"),
        "kind": kind,
        "metadata": {key: value for key, value in metadata.items() if value},
        **body,
    }


def controller(kind, name, spec=None, namespace="shop", *, replicas=1, **metadata):
    labels = {"app": name[:63]}
    is_batch = kind in ("Job", "CronJob")
    template = {
        "metadata": {"labels": labels},
        "spec": (spec or pod_spec()) | ({"restartPolicy": "Never"} if is_batch else {}),
    }
    body = {"template": template}
    if kind == "CronJob":
        body = {"schedule": "0 */6 * * *", "jobTemplate": {"spec": body}}
    elif not is_batch:
        body |= {"selector": {"matchLabels": labels}} | (
            {} if kind == "DaemonSet" else {"replicas": replicas}
        )
    return resource(kind, name, namespace, spec=body, **metadata)


def pod(name, spec=None, namespace="shop", *, phase="Running", oom_killed=None, **metadata):
    status = {"phase": phase}
    if oom_killed:
        ended = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-01-01T00:00:00Z"}}
        status["containerStatuses"] = [{"name": oom_killed, "lastState": ended, "restartCount": 1}]
    return resource("Pod", name, namespace, spec=spec or pod_spec(), status=status, **metadata)


def autoscaler(target, *metrics):
    metadata = target["metadata"]
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": metadata["name"]}
    spec = {"scaleTargetRef": reference, "maxReplicas": 20, "metrics": list(metrics)}
    return resource(
        "HorizontalPodAutoscaler",
        metadata["name"],
        metadata["namespace"],
        api_version="autoscaling/v2",
        spec=spec,
    )


def utilisation(name, percent, of_container=None):
    metric = {"name": name, "target": {"type": "Utilization", "averageUtilization": percent}}
    if of_container:
        return {"type": "ContainerResource", "containerResource": metric | {"container": of_container}}
    return {"type": "Resource", "resource": metric}


def node(name, cpu="16", memory="64Gi", *, pods=110, extra=None, labels=None, **spec):
    size = {"cpu": str(cpu), "memory": memory, "pods": str(pods)} | (extra or {})
    return resource("Node", name, labels=labels, spec=spec, status={"capacity": size, "allocatable": size})


def limit_range(*limits, name="sizes", namespace="shop"):
    return resource("LimitRange", name, namespace, api_version="v1", spec={"limits": list(limits)})


def quota(hard, used=None, name="team", namespace="shop", **spec):
    status = {"status": {"hard": hard, "used": used}} if used is not None else {}
    return resource("ResourceQuota", name, namespace, api_version="v1", spec={"hard": hard, **spec}, **status)


def pod_terms(side, *terms):
    """`side` is podAffinity or podAntiAffinity."""
    return {side: {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def term(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def spread(key, max_skew=1, **labels):
    return term(key, **labels) | {"maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"}


def member_cluster(allocatable, counts=None, name="member", **summary):
    """Karmada's record of a cluster. `counts` are of nodes with at least 0, 2 and 8 cores free."""
    models = [
        {"grade": grade, "ranges": [{"name": "cpu", "min": cpu}, {"name": "memory", "min": memory}]}
        for grade, (cpu, memory) in enumerate([("0", "0"), ("2", "8Gi"), ("8", "32Gi")])
    ]
    graded = [{"grade": grade, "count": count} for grade, count in enumerate(counts or ())]
    status = {"resourceSummary": {"allocatable": allocatable, "allocatableModelings": graded, **summary}}
    version = "cluster.karmada.io/v1alpha1"
    return resource("Cluster", name, api_version=version, spec={"resourceModels": models}, status=status)
