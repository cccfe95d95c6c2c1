"""A cluster with its history, whatever it was read from."""

from dataclasses import dataclass, replace
from functools import cached_property

from plimsoll.collect.attribution import workloads_from_file_history
from plimsoll.model.objects import Cluster
from plimsoll.model.selectors import LabelSelector
from plimsoll.model.usage import History
from plimsoll.model.workloads import Workload, find_workloads


@dataclass(frozen=True)
class Observation:
    cluster: Cluster | None  # None for a usage file by itself
    history: History
    warnings: tuple[str, ...] = ()

    @cached_property
    def workloads(self) -> list[Workload]:
        return (
            workloads_from_file_history(self.history)
            if self.cluster is None
            else find_workloads(self.cluster)
        )

    def narrowed(self, namespace: str | None, selector: LabelSelector) -> "Observation":
        """Only the matching workloads, with their objects and history. Nodes stay."""
        chosen = [
            workload
            for workload in self.workloads
            if namespace in (None, workload.ref.namespace) and selector.matches(workload.labels)
        ]
        if len(chosen) == len(self.workloads):
            return self
        cluster = self.cluster and Cluster(
            nodes=self.cluster.nodes,
            pods=tuple(pod for workload in chosen for pod in workload.pods),
            controllers=tuple(controller for workload in chosen for controller in workload.controllers),
            autoscalers=tuple(autoscaler for workload in chosen for autoscaler in workload.autoscalers),
        )
        return replace(self, cluster=cluster, history=self.history.only(workload.ref for workload in chosen))
