"""The Plan document, and its placements for CSV. Fields may be added, and never removed or renamed."""

from collections.abc import Iterator

from plimsoll.model.units import Resource
from plimsoll.plan.money import instance_type
from plimsoll.plan.repack.layout import Layout
from plimsoll.plan.repack.problem import NOWHERE
from plimsoll.plan.replay.incidents import Replay
from plimsoll.report.formats import Document, as_csv, head, in_base, rounded
from plimsoll.report.plan.outcome import Outcome

_COLUMNS = "namespace", "pod", "node", "from", "cpu", "memory"


def plan_document(outcome: Outcome) -> Document:
    plan = outcome.plan
    site, layout, costs = plan.site, plan.planned.layout, outcome.costs
    return {
        **head("Plan", outcome.warnings),
        "nodes": {
            "before": len(site.table),
            "after": plan.planned.count,
            "freed": outcome.freed,
            "afterRepackingAlone": plan.nodes_without_resizing,
            "lowerBound": plan.planned.least_nodes,
        },
        "headroom": {"canLoseANode": plan.can_lose_a_node, "share": plan.headroom.share},
        "monthlyCost": costs and {"before": round(costs[0], 2), "after": round(costs[1], 2)},
        "requested": {
            r: dict(zip(("before", "after"), pair, strict=True)) for r, pair in outcome.requested.items()
        },
        "moves": layout.moves,
        "resized": [
            ref._asdict() | {"changes": [*map(str, each.changes)]}
            for ref, each in sorted(plan.resized.items())
        ],
        "heldBack": [ref._asdict() | why._asdict() for ref, why in sorted(plan.held.items())],
        "quotas": [
            {"group": each.group, "resource": each.key}
            | {name: getattr(each, name) / 1000 for name in ("before", "after", "requested")}
            for each in plan.quotas
        ],
        "replay": plan.replays
        and plan.usage
        and {
            "policies": "default" if plan.guards.is_default else "cluster",
            "stepSeconds": plan.usage.steps,
            "today": _replay(plan.replays[0]),
            "planned": _replay(plan.replays[1]),
        },
        "notes": list(outcome.caveats()),
        "byNode": list(node_entries(outcome)),
        "unplaced": [
            {"namespace": site.pods[p].metadata.namespace, "pod": site.pods[p].metadata.name}
            for p in layout.homeless
        ],
        "placements": list(_placements(outcome)),
    }


def _replay(replay: Replay) -> Document:
    peaks = {r: rounded(replay.peak(r)) for r in Resource}
    return {"peak": peaks} | {name: replay.total(name) for name in ("spells", "throttles", "evictions")}


def node_entries(outcome: Outcome) -> Iterator[Document]:
    return (_node(outcome, node) for node in range(len(outcome.plan.site.table)))


def _node(outcome: Outcome, node: int) -> Document:
    plan, name = outcome.plan, outcome.plan.site.table.names[node]
    is_kept = bool(plan.planned.layout.is_open[node])

    def state(layout: Layout, replay: Replay | None) -> Document:
        used = (layout.problem.room[:2, node] - layout.free[:2, node]).tolist()
        own = replay.nodes[name] if replay else None
        return {
            "pods": len(layout.on[node]),
            "requested": {r: in_base(r, n) for r, n in zip(Resource, used, strict=True)},
        } | {
            "peak": own and {r: rounded(share) for r, share in own.peaks.items()},
            "hotSeconds": own and own.hot_seconds,
            "throttles": own and own.throttles,
            "evictions": own and own.evictions,
        }

    before, after = plan.replays or (None, None)
    return {
        "name": name,
        "instanceType": instance_type(plan.site.table.nodes[node]),
        "allocatable": {
            r: in_base(r, int(plan.today.problem.room[row, node])) for row, r in enumerate(Resource)
        },
        "freed": not is_kept,
        **(plan.why_kept(node)._asdict() if is_kept else {"reason": None, "message": None}),
        "today": state(plan.today, before),
        "planned": state(plan.planned.layout, after) if is_kept else None,
    }


def _placements(outcome: Outcome) -> Iterator[Document]:
    plan, names = outcome.plan, outcome.plan.site.table.names
    for pod, node, own in zip(plan.site.pods, plan.planned.layout.at.tolist(), plan.requests, strict=True):
        if node != NOWHERE:
            sizes = (in_base(each, dict(own).get(each, 0)) for each in Resource)
            where = pod.metadata.namespace, pod.metadata.name, names[node], pod.spec.node_name or None
            yield dict(zip(_COLUMNS, (*where, *sizes), strict=True))


def render_csv(outcome: Outcome, *, headers: bool) -> str:
    return as_csv(_COLUMNS, _placements(outcome), headers=headers)
