"""The request that usage calls for, before any safety rule."""

from plimsoll.model.units import Resource
from plimsoll.sizing.advice import Evidence, Figure, Rule

MARGIN = 0.15


def wanted_request(resource: Resource, evidence: Evidence) -> Figure:
    why = f"{evidence.demand_name} of {resource.show(evidence.demand)} plus {MARGIN:.0%}"
    return Figure(resource.round_up(evidence.demand * (1 + MARGIN)), Rule.PERCENTILE, why)
