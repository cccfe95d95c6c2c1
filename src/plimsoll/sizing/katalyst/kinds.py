"""KatalystVerticalPodAutoscaler and VerticalPodAutoscalerRecommendation, with their schemas' defaults.

Names and choices are read leniently, so that one bad entry is reported and does not hide the object.
"""

from plimsoll.model.objects import Object, OwnerReference, Quantities
from plimsoll.model.slim import Slim


class ContainerPolicy(Slim, frozen=True):
    container_name: str = ""
    min_allowed: Quantities = {}
    max_allowed: Quantities = {}
    controlled_resources: tuple[str, ...] = ("cpu",)
    controlled_values: str = "RequestsAndLimits"


class ResourcePolicy(Slim, frozen=True):
    container_policies: tuple[ContainerPolicy, ...] = ()


class UpdatePolicy(Slim, frozen=True):
    pod_apply_strategy: str = "Group"


class AutoscalerSpec(Slim, frozen=True):
    target_ref: OwnerReference
    update_policy: UpdatePolicy = UpdatePolicy()
    resource_policy: ResourcePolicy = ResourcePolicy()


class Side(Slim, frozen=True):
    """Requests, or limits."""

    current: Quantities = {}
    target: Quantities = {}
    uncapped_target: Quantities = {}
    lower_bound: Quantities = {}
    upper_bound: Quantities = {}


class ContainerResources(Slim, frozen=True):
    container_name: str = ""
    requests: Side | None = None
    limits: Side | None = None


class PodResources(Slim, frozen=True):
    pod_name: str = ""
    container_recommendations: tuple[ContainerResources, ...] = ()


class AutoscalerStatus(Slim, frozen=True):
    container_resources: tuple[ContainerResources, ...] = ()
    pod_resources: tuple[PodResources, ...] = ()


class KatalystAutoscaler(Object, frozen=True):
    spec: AutoscalerSpec
    status: AutoscalerStatus = AutoscalerStatus()


class Recommended(Slim, frozen=True):
    resources: Quantities = {}


class ContainerRecommendation(Slim, frozen=True):
    container_name: str = ""
    requests: Recommended | None = None
    limits: Recommended | None = None


class PodRecommendation(Slim, frozen=True):
    pod_name: str = ""
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class Recommendations(Slim, frozen=True):
    """A recommendation's spec, and its status too."""

    container_recommendations: tuple[ContainerRecommendation, ...] = ()
    pod_recommendations: tuple[PodRecommendation, ...] = ()
