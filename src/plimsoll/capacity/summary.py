"""A cluster's totals and grades, as Karmada would record them in its `Cluster`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from plimsoll.capacity.karmada import (
    DEFAULT_MODELS,
    ClusterSpec,
    ClusterStatus,
    GradeCount,
    MemberCluster,
    ResourceModel,
    ResourceSummary,
)
from plimsoll.capacity.ledger import Ledger
from plimsoll.model.objects import Node, Quantities
from plimsoll.model.pods import units
from plimsoll.model.quantity import Quantity


def summarise(ledger: Ledger, models: Sequence[ResourceModel] = DEFAULT_MODELS) -> MemberCluster:
    """Every node counts, whether or not anything may be scheduled on it."""
    allocatable: Counter[str] = Counter()
    allocated: Counter[str] = Counter()
    grades: Counter[int | None] = Counter()
    for node in ledger.table.nodes:
        allocatable.update({name: units(name, amount) for name, amount in node.status.allocatable.items()})
        grades[_grade(node, ledger.used(node.metadata.name), models)] += 1
    for name in {tenant.node for tenant in ledger.tenants.values()} - {""}:
        allocated.update(ledger.used(name))
    summary = ResourceSummary(
        _quantities(allocatable),
        _quantities(+allocated),
        _quantities(+Counter(ledger.used(""))),
        tuple(GradeCount(model.grade, grades[model.grade]) for model in models),
    )
    return MemberCluster(ClusterSpec(tuple(models)), ClusterStatus(summary))


def _grade(node: Node, used: Mapping[str, int], models: Sequence[ResourceModel]) -> int | None:
    """The highest in which all that is free reaches the minimum. None for a node that is full or overfull."""
    free = Counter({name: units(name, amount) for name, amount in node.status.allocatable.items()})
    free.subtract(used)
    if free["pods"] <= 0:
        return None
    fitting = (
        m.grade for m in reversed(models) if all(free[n] >= units(n, least) for n, least in m.least.items())
    )
    return next(fitting, None)


def _quantities(amounts: Mapping[str, int]) -> Quantities:
    return {
        name: Quantity.parse(f"{amount}m" if name == "cpu" else str(amount))
        for name, amount in amounts.items()
    }
