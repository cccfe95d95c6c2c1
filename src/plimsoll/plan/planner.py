"""A plan from end to end: resize, repack, replay."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plimsoll.capacity.tenants import Units, units_of
from plimsoll.model.objects import Cluster, PodSpec
from plimsoll.model.owners import Ref, ref_of
from plimsoll.model.pods import effective_requests, held_requests
from plimsoll.model.sizes import with_sizes
from plimsoll.model.units import abridged, counted
from plimsoll.model.usage import History
from plimsoll.model.workloads import Workload
from plimsoll.plan.quota_effect import QuotaEffect, quota_effects
from plimsoll.plan.reasons import Finding, Reason
from plimsoll.plan.repack.headroom import add_headroom, exposed
from plimsoll.plan.repack.layout import Layout
from plimsoll.plan.repack.packing import bring_home, repack, spread_again
from plimsoll.plan.repack.pins import Keep, Pin
from plimsoll.plan.repack.problem import NOWHERE, Problem, Site
from plimsoll.plan.repack.worth import Worth
from plimsoll.plan.replay.heat import Heat
from plimsoll.plan.replay.incidents import Replay, replay
from plimsoll.plan.replay.policies import Guards
from plimsoll.plan.replay.usage import Usage, usage_of
from plimsoll.plan.resizing import Resizing, checked
from plimsoll.sizing.advice import WorkloadAdvice

# Of cooling nodes, adding headroom and spreading pods, each of which can upset the others.
_MOST_ROUNDS = 4
_ZONE = "topology.kubernetes.io/zone"


class Headroom(NamedTuple):
    can_lose_a_node: bool = True
    share: float = 0  # of each node's CPU and memory, kept free


@dataclass(frozen=True)
class Arrangement:
    layout: Layout
    least_nodes: int
    kept_for: Mapping[int, Keep]
    uncovered: Sequence[int]  # nodes whose loss would strand a pod
    heat: Heat | None

    @property
    def count(self) -> int:
        return int(self.layout.is_open.sum())


@dataclass(frozen=True)
class Plan:
    site: Site
    headroom: Headroom
    resized: Mapping[Ref, Resizing]
    held: Mapping[Ref, Finding]
    tight: Sequence[Ref]  # whose quota has no room for a rolling update
    today: Layout
    planned: Arrangement
    requests: Sequence[Units]  # of each of the site's pods, as planned
    nodes_without_resizing: int
    usage: Usage | None
    guards: Guards
    replays: tuple[Replay, Replay] | None  # today's and the plan's
    quotas: Sequence[QuotaEffect]

    @property
    def freed(self) -> list[int]:
        return list(np.flatnonzero(~self.planned.layout.is_open).tolist())

    def why_kept(self, node: int) -> Pin:
        if pin := self.site.pinned.get(node):
            return pin
        reason = self.planned.kept_for.get(node, Keep.NEEDED)
        if reason is Keep.NEEDED and self.headroom.can_lose_a_node and node not in self.planned.uncovered:
            return Pin(reason, "its pods fit elsewhere only in the headroom")
        within = f" with {self.headroom.share:.0%} kept free" if self.headroom.share else ""
        return Pin(reason, _WHY_KEPT[reason] + within * (reason is Keep.NEEDED))

    @property
    def can_lose_a_node(self) -> bool:
        return self.headroom.can_lose_a_node and not self.planned.uncovered

    @property
    def lost_zones(self) -> list[str]:
        zones = [node.metadata.labels.get(_ZONE) for node in self.site.table.nodes]
        left = {zone for zone, is_open in zip(zones, self.planned.layout.is_open, strict=True) if is_open}
        return sorted({zone for zone in zones if zone} - left)

    @property
    def warnings(self) -> Iterator[str]:
        site, layout = self.site, self.planned.layout
        if homeless := [str(ref_of(site.pods[pod])) for pod in layout.homeless]:
            yield f"no node has a place for {counted(len(homeless), 'pod')}: {abridged(homeless)}"
        if overfull := [site.table.names[node] for node in layout.overfull]:
            yield f"pods that cannot move leave less than the headroom, or overfill: {abridged(overfull)}"
        if uncovered := [site.table.names[node] for node in self.planned.uncovered]:
            yield f"no node that could be kept covers the loss of {abridged(uncovered)}"
        if not layout.is_sound():
            yield "some pods would be less evenly spread than their topologySpreadConstraints ask"
        elif layout.needs_closed_nodes_gone:
            yield "delete each drained node: while it is empty, topologySpreadConstraints keep pods Pending"
        if self.lost_zones:
            yield f"no node would be left in the zone {abridged(self.lost_zones)}"
        if self.tight:
            yield (
                f"the quota has no room for an extra pod of {abridged([*map(str, self.tight)])}, "
                "so a rolling update stalls unless maxUnavailable is 1 or more"
            )
        if any(pod.spec.resource_claims for pod in site.pods):
            yield "dynamic resource claims are not judged, so their pods may not be able to move as planned"
        if self.usage is None:
            yield "there is no history, so nothing is resized or replayed"
        elif self.usage.assumed:
            yield f"the replay takes requests for the usage of {counted(self.usage.assumed, 'pod')}"
        if self.usage and self.usage.absent:
            yield f"no room is kept for {counted(self.usage.absent, 'workload')} with history and no pod now"
        if self.guards.unreplayed:
            yield f"history lacks the metrics of these rules: {abridged(sorted(self.guards.unreplayed))}"
        if skipped := sum(each.skipped_spells for each in self.replays or ()):
            yield f"throttles and evictions are not counted for the {skipped:,} mildest hot spells"
        for each in self.quotas:
            if each.after < each.requested and each.after < each.before:
                yield f"the {each.key} quota of {each.group} would fall below what its namespace requests"


_WHY_KEPT = {
    Keep.NEEDED: "its pods fit nowhere else",
    Keep.HEADROOM: "it takes the pods of any node that is lost",
    Keep.REPLAY: "without it, history would have made another node hot",
}


def make_plan(
    cluster: Cluster,
    workloads: Sequence[Workload],
    advice: Sequence[WorkloadAdvice],
    history: History,
    headroom: Headroom,
) -> Plan:
    """`advice` is for those of the `workloads` that may be resized."""
    site = Site(cluster)
    usage, guards = usage_of(site.pods, workloads, history), Guards(cluster.extensions, site.table.nodes)
    owners = {ref_of(pod): workload.ref for workload in workloads for pod in workload.pods}
    refs = [owners.get(ref_of(pod)) for pod in site.pods]
    old_specs, old = [pod.spec for pod in site.pods], [units_of(held_requests(pod)) for pod in site.pods]
    alone = _arranged(*repack(Problem.of(site, old, headroom.share)), usage, guards, headroom)

    resized, held, _, tight = checked(advice, cluster)
    while True:
        specs, new = _at_new_sizes(old_specs, old, [resized.get(ref) if ref else None for ref in refs])
        packed = repack(Problem.of(site, new, headroom.share)) if new != old else None
        cramped = (
            {refs[pod] for pod in _cramped(packed[0], alone.layout)} & resized.keys() if packed else set()
        )
        if not cramped:
            break
        for ref in filter(None, cramped):
            held[ref] = Finding(Reason.NO_ROOM, "at its new size, not all of its pods find a node")
            del resized[ref]
    planned = _arranged(*packed, usage, guards, headroom) if packed else alone

    today, replays = Layout(Problem.of(site, old)), None
    if usage and planned.heat:
        replays = replay(Heat(today, usage, guards), old_specs), replay(planned.heat, specs)
    freed = {
        name for name, is_open in zip(site.table.names, planned.layout.is_open, strict=True) if not is_open
    }
    quotas = list(quota_effects(cluster, freed, _by_namespace(planned.layout, new)))
    return Plan(
        site,
        headroom,
        resized,
        held,
        sorted(tight & resized.keys()),
        today,
        planned,
        new,
        alone.count,
        usage,
        guards,
        replays,
        quotas,
    )


def _at_new_sizes(
    specs: Sequence[PodSpec], old: Sequence[Units], resizings: Sequence[Resizing | None]
) -> tuple[list[PodSpec], list[Units]]:
    """Return each pod's spec and requests once it is resized."""
    new_specs = [
        with_sizes(spec, each.sizes) if each else spec for spec, each in zip(specs, resizings, strict=True)
    ]
    new = [
        units_of(effective_requests(s)) if each else was
        for s, was, each in zip(new_specs, old, resizings, strict=True)
    ]
    return new_specs, new


def _cramped(layout: Layout, before: Layout) -> list[int]:
    """Pods whose growth is to blame for a node that is overfull."""
    has_grown = np.asarray((layout.problem.needs[:2] > before.problem.needs[:2]).any(axis=0))
    return list(np.flatnonzero(has_grown & np.isin(layout.at, layout.overfull)).tolist())


def _arranged(
    layout: Layout, worth: Worth, usage: Usage | None, guards: Guards, headroom: Headroom
) -> Arrangement:
    kept_for: dict[int, Keep] = {}
    heat = Heat(layout, usage, guards) if usage else None

    def hot() -> set[int]:
        if heat is None:
            return set()
        heat.refresh()
        return set(heat.hot)

    for _ in range(_MOST_ROUNDS):
        kept_for |= dict.fromkeys(heat.relieve(worth) if heat else (), Keep.REPLAY)
        spares, uncovered = add_headroom(layout, worth) if headroom.can_lose_a_node else ([], [])
        kept_for |= dict.fromkeys(spares, Keep.HEADROOM)
        if not spread_again(layout, worth):
            break
    if kept_for:
        # Emptying a node that stays is pointless, unless the headroom or the replay needs it so.
        with layout.trying() as trial:
            were_hot = hot()
            bring_home(layout)
            trial.is_kept = hot() <= were_hot and (
                not headroom.can_lose_a_node or set(exposed(layout, worth)) <= set(uncovered)
            )
    if heat:
        heat.refresh()
    return Arrangement(layout, worth.least_nodes, kept_for, uncovered, heat)


def _by_namespace(layout: Layout, requests: Sequence[Units]) -> Counter[tuple[str, str]]:
    sums: Counter[tuple[str, str]] = Counter()
    for pod, node, own in zip(layout.site.pods, layout.at.tolist(), requests, strict=True):
        for name, amount in own if node != NOWHERE else ():
            sums[pod.metadata.namespace, name] += amount if name == "cpu" else 1000 * amount
    return sums
