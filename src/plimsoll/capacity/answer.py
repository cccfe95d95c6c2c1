"""What fits in one cluster."""

from dataclasses import dataclass
from typing import NamedTuple

from plimsoll.capacity.components import Component
from plimsoll.capacity.reasons import Method, Reason


class Limit(NamedTuple):
    reason: Reason
    detail: str  # the resource, taint, port or topology key; or admission's whole message
    nodes: int


class NodeFit(NamedTuple):
    name: str
    replicas: tuple[int, ...]  # of each component
    reason: Reason | None  # why it takes no more
    detail: str


class Leftover(NamedTuple):
    """Of one resource, in the scheduler's units."""

    free: int  # on nodes that the workload may use, before any replica
    stranded: int  # of that, what is left on nodes where some resource falls short of one more replica
    elsewhere: int  # free on the other nodes


class Rivals(NamedTuple):
    """Pending pods that could take room which is counted here."""

    names: list[str]
    units: dict[str, int]


@dataclass(frozen=True)
class Fit:
    method: Method
    components: list[Component]  # as admission would leave them
    count: int  # replicas of one component, or whole sets of several
    is_exact: bool
    limits: list[Limit]
    nodes: list[NodeFit]
    leftovers: dict[str, Leftover]
    rivals: Rivals | None
    warnings: list[str]
