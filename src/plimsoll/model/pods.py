"""What a pod reserves, and its quality-of-service class."""

from enum import StrEnum

from plimsoll.model.objects import PodSpec, Quantities, Requirements
from plimsoll.model.units import Resource


class QoS(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def effective_requests(spec: PodSpec) -> Quantities:
    """What the scheduler reserves for a pod."""
    return _add(container_requests(spec) | pod_level_requests(spec), spec.overhead)


def container_requests(spec: PodSpec) -> Quantities:
    """The most that a pod's containers ask for at any one stage of its life."""
    sidecars: Quantities = {}
    stages = []
    for container in spec.init_containers:
        stages.append(_add(sidecars, container.resources.defaulted_requests))
        if container.restart_policy == "Always":
            sidecars = stages[-1]
    most = sidecars
    for container in spec.containers:
        most = _add(most, container.resources.defaulted_requests)
    for stage in stages:
        most = most | {name: max(amount, most.get(name, amount)) for name, amount in stage.items()}
    return most


def pod_level_requests(spec: PodSpec) -> Quantities:
    """`spec.resources.requests` as the API server defaults it once any pod-level limit is set."""
    if not spec.resources.limits:
        return spec.resources.requests
    from_containers = {
        name: amount for name, amount in container_requests(spec).items() if name in tuple(Resource)
    }
    return spec.resources.limits | from_containers | spec.resources.requests


def qos_class(spec: PodSpec) -> QoS:
    if spec.resources.defaulted_requests:
        parts = [Requirements(pod_level_requests(spec), spec.resources.limits)]
    else:
        parts = [container.resources for container in spec.containers + spec.init_containers]
    pairs = [
        (part.defaulted_requests.get(name), part.limits.get(name)) for part in parts for name in Resource
    ]
    if not any(request or limit for request, limit in pairs):
        return QoS.BEST_EFFORT
    return QoS.GUARANTEED if all(limit and request == limit for request, limit in pairs) else QoS.BURSTABLE


def _add(left: Quantities, right: Quantities) -> Quantities:
    return left | {name: left[name] + amount if name in left else amount for name, amount in right.items()}
