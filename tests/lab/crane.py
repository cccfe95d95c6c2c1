"""The guard's policies as dicts."""

from tests.lab import manifests

_VERSION = "ensurance.crane.io/v1alpha1"


def rule(metric, value, action, *, name="rule", rounds=(2, 2), selector=None, **fields):
    metric_rule = {"name": metric, "value": value} | (
        {"selector": {"matchLabels": selector}} if selector else {}
    )
    thresholds = dict(zip(("avoidanceThreshold", "restoreThreshold"), rounds, strict=True))
    return {"name": name, "actionName": action, "metricRule": metric_rule, **thresholds, **fields}


def node_qos(*rules, name="node", **spec):
    return manifests.resource("NodeQOS", name, api_version=_VERSION, spec={"rules": list(rules), **spec})


def pod_qos(*actions, name="pods", **spec):
    """By default, for every pod."""
    spec = spec or {"labelSelector": {"matchLabels": {}}}
    return manifests.resource(
        "PodQOS", name, api_version=_VERSION, spec={"allowedActions": list(actions), **spec}
    )


def action(name, cooldown=300, **spec):
    return manifests.resource(
        "AvoidanceAction", name, api_version=_VERSION, spec={"coolDownSeconds": cooldown, **spec}
    )


def throttle(name="throttle", step=10, floor=10, **options):
    return action(name, throttle={"cpuThrottle": {"stepCPURatio": step, "minCPURatio": floor}}, **options)


def eviction(name="evict", grace=None, **options):
    return action(name, eviction={} if grace is None else {"terminationGracePeriodSeconds": grace}, **options)
