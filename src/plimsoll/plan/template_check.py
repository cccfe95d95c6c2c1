"""The check of plan/check.py for a pod template, whose replicas all change and share their quotas."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from plimsoll.capacity.admission import as_admitted, quota_use
from plimsoll.capacity.components import Component
from plimsoll.capacity.ledger import Ledger
from plimsoll.guard.marks import TAINT
from plimsoll.model import limit_range, resource_quota
from plimsoll.model.objects import Cluster, Metadata, Pod, PodSpec, ResourceQuota
from plimsoll.model.owners import Ref
from plimsoll.model.pods import effective_requests
from plimsoll.model.resource_quota import Charge, charge_of
from plimsoll.model.sizes import Sizes, changes, sizes_of, with_sizes
from plimsoll.model.units import Resource, counted
from plimsoll.model.workloads import Workload, find_workloads
from plimsoll.plan.check import Ground, How, lack_of_room, own_faults, refused_by_namespace
from plimsoll.plan.reasons import Finding, Reason
from plimsoll.plan.templates import figures_for, holder_of, template_of, with_default_sizes, with_figures
from plimsoll.sizing.advice import WorkloadAdvice


class TemplateCheck:
    """Checks new sizes, and books their growth against the quotas.

    One workload's cut never pays for another's growth, because any subset of the patches may be merged.
    `peaks` has the most pods of each workload, so that the hour of the check does not matter.
    """

    def __init__(self, cluster: Cluster, peaks: Mapping[Ref, int]) -> None:
        self.ground = _ground_of(cluster)
        self._cluster, self._peaks = cluster, peaks
        # All are in thousandths, by namespace and name of quota.
        self._used: dict[tuple[str, str], Counter[str]] = {
            _key(each): quota_use(each, self.ground.ledger, status_may_lag=True) for each in cluster.quotas
        }
        # What workloads add at their peaks to the pods that they have now.
        self._at_peak: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._booked: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        # The largest run of an idle workload, or surge pod of a rolling update. They wait for each other.
        self._next_run: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        # The Deployments whose surge pod fits today.
        self._surging: set[tuple[Ref, str]] = set()
        workloads = find_workloads(cluster) if cluster.quotas else []
        for workload in workloads:
            self._count_replicas_without_pods(workload)
            self._count_pods_of_peak(workload)
        for workload in workloads:
            self._keep_room_for_next_run(workload)
            self._keep_room_to_surge(workload)

    def finding(self, advice: WorkloadAdvice, sizes: Sizes, booked: Sizes) -> Finding | None:
        """Return the first thing in the way of `sizes`. The workload's quota is booked up to `booked`."""
        workload = advice.workload
        peaks = {
            container.name: evidence.peak
            for container in advice.containers
            if (evidence := container.resources[Resource.MEMORY].evidence)
        }
        hot_nodes = self.ground.hot_nodes & {pod.spec.node_name for pod in workload.pods if pod.active}
        spec = replace(self._admitted(workload, {}), node_name=min(hot_nodes, default=""))
        pod = Pod(Metadata(namespace=workload.ref.namespace), spec)
        return (
            next(own_faults(pod, sizes, How.CREATED, hot_nodes, peaks), None)
            or self.refusal(workload, sizes, booked)
            or self._unlisted(workload, sizes)
            or lack_of_room(pod, with_sizes(spec, sizes), How.CREATED, self.ground.ledger)
        )

    def refusal(self, workload: Workload, sizes: Sizes, booked: Sizes) -> Finding | None:
        """Return why the LimitRanges and quotas that are known would refuse pods of these sizes."""
        namespace = workload.ref.namespace
        ranges, quotas = self.ground.ranges_in(namespace), self.ground.quotas_in(namespace)
        if not (ranges or quotas):
            return None
        return (
            self._against_defaults(workload, sizes)
            or refused_by_namespace(self._admitted(workload, sizes), ranges, quotas)
            or self._over_quota(workload, sizes, booked)
        )

    def book(self, workload: Workload, sizes: Sizes, booked: Sizes) -> None:
        """Take from each quota what the workload grows by between `booked` and `sizes`."""
        for quota in self.ground.quotas_in(workload.ref.namespace):
            growth = self._growth(quota, workload, sizes, booked)
            if self._running(workload):
                self._booked[_key(quota)] += growth
                self._next_run[_key(quota)] |= self._surge(quota, workload, sizes)
            else:
                self._next_run[_key(quota)] |= growth

    def has_room_to_surge(self, workload: Workload, sizes: Sizes) -> bool:
        """Return whether the quotas admit the extra pod of a rolling update, at its start and at its end."""
        quotas = self.ground.quotas_in(workload.ref.namespace)
        return all(self._can_surge(each, workload, sizes) for each in quotas)

    def _can_surge(self, quota: ResourceQuota, workload: Workload, sizes: Sizes) -> bool:
        old, new, pods = self._charge(workload, {}), self._charge(workload, sizes), self._running(workload)
        at_start = resource_quota.total(quota, [(new, 1)])
        at_end = resource_quota.total(quota, [(new, pods), (old, 1 - pods)])
        used = self._used[_key(quota)] + self._at_peak[_key(quota)]
        room = resource_quota.room(quota, used, at_start | at_end)
        return room is None or room.times > 0

    def _admitted(self, workload: Workload, sizes: Sizes) -> PodSpec:
        """Return a new pod's spec, with the defaults, priority and overhead that admission gives it."""
        ranges = tuple(self.ground.ranges_in(workload.ref.namespace))
        component = Component(workload.ref, {}, with_sizes(workload.spec, sizes))
        return as_admitted(component, replace(self._cluster, limit_ranges=ranges), Ledger()).spec

    def _charge(self, workload: Workload, sizes: Sizes) -> Charge:
        spec = self._admitted(workload, sizes)
        return charge_of(spec, effective_requests(spec))

    def _against_defaults(self, workload: Workload, sizes: Sizes) -> Finding | None:
        """Where LimitRanges give different defaults, the API server may take those of any."""
        template = template_of(workload) or workload.spec
        patched = with_figures(template, figures_for(workload, template, sizes))
        removed = [each for each in changes(sizes_of(workload.spec), sizes) if each.new is None]
        ranges = self.ground.ranges_in(workload.ref.namespace)
        for first in ranges:
            for change in removed:
                if default := limit_range.defaults_of(first).limits.get(change.resource):
                    return Finding(
                        Reason.LIMIT_RANGE,
                        f"LimitRange {first.metadata.name} would give {change.container} its default "
                        f"{change.resource.label} limit of {default} in place of none",
                    )
            spec = with_default_sizes(with_sizes(workload.spec, sizes), patched, [first, *ranges])
            if finding := refused_by_namespace(spec, ranges, ()):
                return finding
        return None

    def _over_quota(self, workload: Workload, sizes: Sizes, booked: Sizes) -> Finding | None:
        for quota in self.ground.quotas_in(workload.ref.namespace):
            growth = self._growth(quota, workload, sizes, booked)
            others = self._booked[_key(quota)].copy()
            if self._running(workload):
                others += self._next_run[_key(quota)] | self._surge(quota, workload, sizes)
            others += self._at_peak[_key(quota)]
            room = resource_quota.room(quota, self._used[_key(quota)] + others, growth)
            if room and not room.times:
                is_shared = any(others[key] for key in growth)
                after = " beside peaks, rolling updates, CronJobs' runs and other raises" * is_shared
                pods = counted(self._running(workload) or _pods_of_a_run(workload), "pod")
                return Finding(Reason.QUOTA, f"{room.left}{after}, and {pods} would add {room.wanted}")
        return None

    def _growth(self, quota: ResourceQuota, workload: Workload, sizes: Sizes, booked: Sizes) -> Counter[str]:
        """Return what the quota needs room for. An idle workload needs it for the whole of its next run."""
        running = self._running(workload)
        pods = running or _pods_of_a_run(workload)
        old, new = (resource_quota.total(quota, [(self._charge(workload, s), pods)]) for s in (booked, sizes))
        return new - old if running else Counter({key: new[key] for key in new - old})

    def _surge(self, quota: ResourceQuota, workload: Workload, sizes: Sizes) -> Counter[str]:
        """Return the extra pod of a rolling update, which a raise must leave room for if it has it today."""
        pods = int((workload.ref, quota.metadata.name) in self._surging)
        return resource_quota.total(quota, [(self._charge(workload, sizes), pods)])

    def _running(self, workload: Workload) -> int:
        """Return how many of its pods run at its peak."""
        return max(self._replicas(workload), self._peaks.get(workload.ref, 0))

    def _replicas(self, workload: Workload) -> int:
        """Return how many of its pods run now. A DaemonSet's manifest does not say, so each node counts."""
        if workload.ref.kind == "DaemonSet" and not (workload.replicas or workload.pods):
            return max(len(self._cluster.nodes), 1)
        return workload.replicas

    def _unlisted(self, workload: Workload, sizes: Sizes) -> Finding | None:
        namespace = workload.ref.namespace
        if self._cluster.is_unlisted("LimitRange", namespace):
            return Finding(
                Reason.LIMIT_RANGE,
                f"the LimitRanges of {namespace} were not read, and may refuse any new size",
            )
        if not self._cluster.is_unlisted("ResourceQuota", namespace):
            return None
        # Whatever the quotas are, they admit a pod that states the same keys and takes less.
        found = changes(sizes_of(workload.spec), sizes)
        if all(each.old is not None and each.new is not None and each.is_lower for each in found):
            return None
        return Finding(Reason.QUOTA, f"the quotas of {namespace} were not read, and may refuse all but a cut")

    def _count_replicas_without_pods(self, workload: Workload) -> None:
        """In manifests a quota has no status and a workload no pods, so its replicas stand for them."""
        for quota in () if workload.pods else self.ground.quotas_in(workload.ref.namespace):
            use = resource_quota.total(quota, [(self._charge(workload, {}), self._replicas(workload))])
            self._used[_key(quota)].update({k: n for k, n in use.items() if k not in quota.status.used})

    def _count_pods_of_peak(self, workload: Workload) -> None:
        now = sum(pod.active for pod in workload.pods) if workload.pods else self._replicas(workload)
        extra = self._peaks.get(workload.ref, 0) - now
        for quota in self.ground.quotas_in(workload.ref.namespace) if extra > 0 else ():
            self._at_peak[_key(quota)] += resource_quota.total(quota, [(self._charge(workload, {}), extra)])

    def _keep_room_for_next_run(self, workload: Workload) -> None:
        is_waiting = workload.ref.kind == "CronJob" and not workload.replicas
        for quota in self.ground.quotas_in(workload.ref.namespace) if is_waiting else ():
            run = resource_quota.total(quota, [(self._charge(workload, {}), _pods_of_a_run(workload))])
            room = resource_quota.room(quota, self._used[_key(quota)], run)
            # A run that does not fit today would hold back every raise, and still not fit.
            if room and room.times:
                self._next_run[_key(quota)] |= run

    def _keep_room_to_surge(self, workload: Workload) -> None:
        for quota in self.ground.quotas_in(workload.ref.namespace) if surges(workload) else ():
            if self._can_surge(quota, workload, {}):
                self._surging.add((workload.ref, quota.metadata.name))
                self._next_run[_key(quota)] |= self._surge(quota, workload, {})


def surges(workload: Workload) -> bool:
    """Return whether a change of its template starts a new pod before it ends an old one."""
    holder = holder_of(workload)
    return bool(holder and holder.kind == "Deployment" and workload.replicas)


def _pods_of_a_run(workload: Workload) -> int:
    holder = holder_of(workload)
    return max(Component.of(holder).replicas if holder else 0, 1)


def _key(quota: ResourceQuota) -> tuple[str, str]:
    return quota.metadata.namespace, quota.metadata.name


def _ground_of(cluster: Cluster) -> Ground:
    ground = Ground(
        hot_nodes={n.metadata.name for n in cluster.nodes if any(t.key == TAINT for t in n.spec.taints)}
    )
    for node in cluster.nodes:
        ground.ledger.set_node(node.metadata.name, node)
    for each in cluster.limit_ranges:
        ground.limit_ranges.setdefault(each.metadata.namespace, {})[each.metadata.name] = each
    for quota in cluster.quotas:
        ground.quotas.setdefault(quota.metadata.namespace, {})[quota.metadata.name] = quota
    # Only quotas need them: a new pod is checked against whole nodes.
    for pod in (pod for pod in cluster.pods if pod.metadata.namespace in ground.quotas):
        ground.ledger.set_pod((pod.metadata.namespace, pod.metadata.name), pod)
    return ground
