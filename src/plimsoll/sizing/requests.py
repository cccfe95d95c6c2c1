"""The request that usage calls for, before any safety rule."""

from plimsoll.model.units import Resource
from plimsoll.sizing.advice import Evidence, Figure, Rule

MARGIN = 0.15


def wanted_request(resource: Resource, evidence: Evidence) -> Figure:
    why = f"p95 of {resource.show(evidence.p95)} plus {MARGIN:.0%}"
    return Figure(resource.round_up(evidence.p95 * (1 + MARGIN)), Rule.PERCENTILE, why)
