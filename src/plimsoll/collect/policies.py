"""Where the API server keeps the policies of the guard."""

from plimsoll.collect.live import api_resource
from plimsoll.guard.kinds import AvoidanceAction, NodeQos, PodQos, PolicyObject
from plimsoll.kube.client import ApiResource

GUARD_KINDS: dict[type[PolicyObject], ApiResource] = {
    NodeQos: api_resource("NodeQOS"),
    PodQos: api_resource("PodQOS"),
    AvoidanceAction: api_resource("AvoidanceAction"),
}
