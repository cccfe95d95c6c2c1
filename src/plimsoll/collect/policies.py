"""Where the API server keeps the policies of the guard."""

from plimsoll.guard.kinds import AvoidanceAction, NodeQos, PodQos, PolicyObject
from plimsoll.kube.client import ApiResource

_VERSION = "ensurance.crane.io/v1alpha1"

GUARD_KINDS: dict[type[PolicyObject], ApiResource] = {
    NodeQos: ApiResource(_VERSION, "nodeqoss", "NodeQOS", namespaced=False),
    PodQos: ApiResource(_VERSION, "podqoss", "PodQOS", namespaced=False),
    AvoidanceAction: ApiResource(_VERSION, "avoidanceactions", "AvoidanceAction", namespaced=False),
}
