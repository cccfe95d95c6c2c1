"""A cluster with its history, whatever it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from plimsoll.collect.file_history import workloads_from_file_history
from plimsoll.model.objects import Cluster, Pod, ResourceQuota
from plimsoll.model.owners import Ref, ref_of
from plimsoll.model.pods import held_requests
from plimsoll.model.quantity import Quantity
from plimsoll.model.resource_quota import charge_of, total
from plimsoll.model.selectors import LabelSelector
from plimsoll.model.usage import History
from plimsoll.model.workloads import Workload, find_workloads


@dataclass(frozen=True)
class Observation:
    cluster: Cluster | None  # None for a usage file by itself
    history: History
    warnings: tuple[str, ...] = ()
    # Set by narrowing. Found again among fewer objects, a workload might get another name.
    chosen: list[Workload] | None = None

    @cached_property
    def workloads(self) -> list[Workload]:
        if self.chosen is not None:
            return self.chosen
        return (
            workloads_from_file_history(self.history)
            if self.cluster is None
            else find_workloads(self.cluster)
        )

    def narrowed(self, namespace: str | None, selector: LabelSelector) -> "Observation":
        """Only the matching workloads, with their objects, history and what admits their pods. Nodes stay."""
        chosen = [
            workload
            for workload in self.workloads
            if namespace in (None, workload.ref.namespace) and selector.matches(workload.labels)
        ]
        if len(chosen) == len(self.workloads):
            return self
        cluster = self.cluster and _cluster_of(chosen, self.cluster)
        history = self.history.only(workload.ref for workload in chosen)
        return replace(self, cluster=cluster, history=history, chosen=chosen)

    def standalone(self) -> "Observation":
        """Return it with history under the names that its own objects give, as a snapshot's reader needs."""
        if self.chosen is None or self.cluster is None:
            return self
        found = {member: each.ref for each in find_workloads(self.cluster) for member in _members(each)}
        renamed = {each.ref: found.get(_members(each)[0], each.ref) for each in self.chosen}
        containers = {
            key._replace(workload=renamed[key.workload]): usage
            for key, usage in self.history.containers.items()
        }
        return replace(self, history=replace(self.history, containers=containers), chosen=None)


def _members(workload: Workload) -> list[Ref]:
    return [*map(ref_of, workload.controllers), *map(ref_of, workload.pods)]


def _cluster_of(chosen: Sequence[Workload], whole: Cluster) -> Cluster:
    namespaces = {workload.ref.namespace for workload in chosen}
    return Cluster(
        nodes=whole.nodes,
        pods=tuple(pod for workload in chosen for pod in workload.pods),
        controllers=tuple(controller for workload in chosen for controller in workload.controllers),
        autoscalers=tuple(autoscaler for workload in chosen for autoscaler in workload.autoscalers),
        limit_ranges=tuple(each for each in whole.limit_ranges if each.metadata.namespace in namespaces),
        quotas=tuple(
            _with_use(each, whole.pods) for each in whole.quotas if each.metadata.namespace in namespaces
        ),
        priority_classes=whole.priority_classes,
        runtime_classes=whole.runtime_classes,
        unlisted=tuple((kind, place) for kind, place in whole.unlisted if not place or place in namespaces),
    )


def _with_use(quota: ResourceQuota, pods: Sequence[Pod]) -> ResourceQuota:
    """Write into the status what it lacks, while all of the namespace's pods are still there to count."""
    uncounted = quota.hard.keys() - quota.status.used.keys()
    if not uncounted:
        return quota
    charges = (
        (charge_of(pod.spec, held_requests(pod)), 1)
        for pod in pods
        if pod.metadata.namespace == quota.metadata.namespace and not pod.finished
    )
    counted = {
        name: Quantity.parse(f"{thousandths}m")
        for name, thousandths in total(quota, charges).items()
        if name in uncounted
    }
    return structs.replace(quota, status=structs.replace(quota.status, used=counted | quota.status.used))
