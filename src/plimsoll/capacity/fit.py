"""How many more of a workload, or of a set of them, fit in one cluster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plimsoll.capacity import general
from plimsoll.capacity.admission import Refusal, as_admitted, quota_room, refusal_of
from plimsoll.capacity.answer import Fit, Leftover, Limit, NodeFit, Rivals
from plimsoll.capacity.blind_spots import blind_spots, depends_on_order_of_ranges
from plimsoll.capacity.board import Board, Stop, eligible_nodes
from plimsoll.capacity.components import Component
from plimsoll.capacity.first_fit import Need
from plimsoll.capacity.karmada import MOST_REPLICAS, MemberCluster, NamedCluster
from plimsoll.capacity.ledger import MOST_UNITS, Ledger
from plimsoll.capacity.neighbours import Neighbourhood
from plimsoll.capacity.nodes import Counts
from plimsoll.capacity.packing import Packing, pack_replicas, pack_sets
from plimsoll.capacity.reasons import Method, Reason
from plimsoll.model.objects import Cluster
from plimsoll.model.pods import effective_requests
from plimsoll.model.units import counted


def fit_on_nodes(stated: Sequence[Component], cluster: Cluster, ledger: Ledger) -> Fit:
    """As admission and kube-scheduler would. `cluster` gives the policies, and `ledger` nodes and pods."""
    is_set = len(stated) > 1
    components = [as_admitted(each, cluster, ledger) for each in stated]
    components = [_as_member(each, ledger) if is_set else replace(each, replicas=1) for each in components]
    most, refusal = _admitted_count(components, cluster, ledger)
    board, packing = _pack(components, cluster, ledger, most)
    if packing.fitted < most:
        refusal = None
    stops = [stop or (refusal and Stop(*refusal)) for stop in board.stops(packing.stuck)]
    tally = Counter(filter(None, stops))
    limits = [Limit(*refusal, tally.pop(Stop(*refusal), 0))] if refusal else []
    limits += [Limit(*stop, nodes) for stop, nodes in tally.most_common()]
    nodes = [
        NodeFit(name, tuple(replicas), *(stop or (None, "")))
        for name, replicas, stop in zip(
            board.table.names, np.transpose(packing.placed).tolist(), stops, strict=True
        )
    ]

    warnings = [
        f"{own}: {spot}"
        for own, admitted in zip(stated, components, strict=True)
        for spot in blind_spots(own, admitted, cluster, ledger)
    ]
    if not is_set and components[0].is_daemon and (short := int(board.eligible[0].sum()) - packing.fitted):
        warnings.append(f"{components[0]}: {counted(short, 'node')} that should run it would not")
    is_exact = packing.is_exact and not any(depends_on_order_of_ranges(each, cluster) for each in stated)
    leftovers, rivals = _leftovers(board, packing, ledger), _rivals(packing.placed, ledger)
    return Fit(Method.NODES, components, packing.fitted, is_exact, limits, nodes, leftovers, rivals, warnings)


def fit_in_general(
    components: Sequence[Component], cluster: MemberCluster | NamedCluster, *, cap_by_summary: bool
) -> Fit:
    """As Karmada's general estimator would."""
    if len(components) > 1:
        answer = general.estimate_sets(cluster, [Need(each.units, each.replicas) for each in components])
    else:
        requests = effective_requests(components[0].spec)
        answer = general.estimate_replicas(cluster, requests, cap_by_summary=cap_by_summary)
    limits = [Limit(answer.reason, answer.resource or "", 0)]
    return Fit(Method.GENERAL, list(components), answer.fitted, False, limits, [], {}, None, [])


def _pack(components: list[Component], cluster: Cluster, ledger: Ledger, most: int) -> tuple[Board, Packing]:
    neighbourhood, indexes = Neighbourhood(ledger, cluster.namespaces, components), range(len(components))

    def attempt(order: Sequence[int]) -> tuple[Board, Packing]:
        board = Board(ledger, components, {index: neighbourhood.rules_for(index) for index in indexes})
        return board, pack_sets(board, most, order) if len(order) > 1 else pack_replicas(board, most)

    # In the order given, a workload that could run anywhere may fill the only nodes that another can use.
    choosiest_first = sorted(
        indexes,
        key=lambda n: (not components[n].is_daemon, eligible_nodes(ledger.table, components[n].spec).sum()),
    )
    orders = dict.fromkeys([tuple(indexes), tuple(choosiest_first)])
    return max(map(attempt, orders), key=lambda each: each[1].fitted)


def _as_member(component: Component, ledger: Ledger) -> Component:
    """In a set, a DaemonSet has a replica for each node that it selects."""
    if not component.is_daemon:
        return component
    return replace(component, replicas=max(int(eligible_nodes(ledger.table, component.spec).sum()), 1))


def _admitted_count(
    components: Sequence[Component], cluster: Cluster, ledger: Ledger
) -> tuple[int, Refusal | None]:
    """How many admission lets in, and why no more."""
    for component in components:
        if component.replicas and (refusal := refusal_of(component, cluster)):
            return 0, refusal
    room = quota_room(cluster.quotas, ledger, components)
    if room is None or room.times >= MOST_REPLICAS:
        return MOST_REPLICAS, None
    return room.times, Refusal(Reason.QUOTA, room.message)


def _leftovers(board: Board, packing: Packing, ledger: Ledger) -> dict[str, Leftover]:
    names = sorted(board.free.keys() - {"pods"})
    after = {name: ledger.free(name).copy() for name in board.free}
    for component, placed in zip(board.components, packing.placed, strict=True):
        for name, amount in component.units.items():
            after[name] -= placed * min(amount, MOST_UNITS)
    usable = np.any(board.eligible, axis=0)
    takes_another = [
        np.all(
            [eligible, *(after[name] >= min(amount, MOST_UNITS) for name, amount in each.units.items())],
            axis=0,
        )
        for each, eligible in zip(board.components, board.eligible, strict=True)
    ]
    fragments = usable & ~np.any(takes_another, axis=0)

    def total(amounts: Counts) -> int:
        return sum(np.maximum(amounts, 0).tolist())

    return {
        name: Leftover(
            total(ledger.free(name)[usable]), total(after[name][fragments]), total(ledger.free(name)[~usable])
        )
        for name in names
    }


def _rivals(placed: Sequence[Counts], ledger: Ledger) -> Rivals:
    counted_on, rivals = np.any(placed, axis=0), Rivals([], Counter())
    for key, pod in sorted(ledger.pending.items(), key=lambda item: item[0]):
        units = ledger.tenants[key].units
        has_room = [ledger.free(name) >= min(amount, MOST_UNITS) for name, amount in units]
        if (
            pod.active
            and np.all([counted_on, eligible_nodes(ledger.table, pod.spec), *has_room], axis=0).any()
        ):
            rivals.names.append("/".join(key))
            for name, amount in units:
                rivals.units[name] += amount
    return rivals
