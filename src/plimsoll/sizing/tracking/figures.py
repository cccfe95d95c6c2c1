"""From a record to figures that are safe to publish, even to a tool that applies them unchecked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from plimsoll.model.objects import Pod, PodSpec, Requirements
from plimsoll.model.pods import resources_in_force
from plimsoll.model.units import MIB, Resource
from plimsoll.sizing.advice import Doubt, Reason
from plimsoll.sizing.policy import DEFAULT_MEMORY
from plimsoll.sizing.rules import (
    CPU_SAMPLES_TO_GROW,
    LEAST_RAISE_AFTER_OOM,
    MARGIN,
    NEAR_LIMIT,
    NOT_WORTH_CHANGING,
)
from plimsoll.sizing.tracking.record import Estimate, Kill, Record

# VPA's updater restarts a pod whose request is outside the bounds. Growing is the more urgent.
_LOWER_BOUND, _UPPER_BOUND = 0.85, 1.5
# For a container that was killed with no request, no limit and no sample. It is VPA's least for a pod.
_AFTER_A_BLIND_KILL = 250 * MIB

Slot = tuple[str, Resource]
Amounts = Mapping[Slot, float]


class Today(NamedTuple):
    """One resource of one container, over its pods. 0 stands for unset."""

    request: float = 0  # the largest
    limit: float = 0  # the largest
    ratio: float = 0  # of limit to request: the smallest


class Control(NamedTuple):
    """What a container's policy leaves to us."""

    resources: Collection[str]
    scales_limits: bool


class Figures(NamedTuple):
    target: float
    lower: float
    upper: float
    today: Today
    doubt: Doubt | None
    # What it will not go below for as long as history is in doubt.
    anchor: float


Advice = dict[Slot, Figures]


def sizes_today(template: PodSpec | None, pods: Sequence[Pod]) -> dict[Slot, Today]:
    """For the containers and native sidecars that still exist. Pods show what admission added or changed."""
    stated = {each.name: each.resources for each in template.long_running} if template else {}
    running = [resources_in_force(pod) for pod in pods if pod.active]
    # Between a job's runs, only finished pods show the containers that are injected.
    running = running or [sizes for sizes in map(resources_in_force, pods) if stated.keys() <= sizes.keys()]
    seen: dict[str, list[Requirements]] = defaultdict(list)
    for sizes in running:
        for name, size in sizes.items():
            if size not in seen[name][-1:]:
                seen[name].append(size)
    return {
        (name, resource): _today(resource, seen[name] or [stated[name]], stated.get(name, Requirements()))
        for name in sorted({*stated, *seen})
        for resource in Resource
    }


def _today(resource: Resource, in_force: Sequence[Requirements], stated: Requirements) -> Today:
    def amounts(size: Requirements) -> tuple[float, float]:
        request, limit = size.defaulted_requests.get(resource), size.limits.get(resource)
        return resource.amount(request) if request else 0, resource.amount(limit) if limit else 0

    pairs = list(map(amounts, in_force))
    ratios = [limit / request for request, limit in (*pairs, amounts(stated)) if request and limit]
    return Today(max(pair[0] for pair in pairs), max(pair[1] for pair in pairs), min(ratios, default=0))


def advise(
    record: Record,
    sizes: Mapping[Slot, Today],
    control: Callable[[str], Control],
    published: Amounts,
    before: Advice,
    fallback: Amounts | None = None,
) -> Advice:
    """`before` is this function's last answer. In doubt, `fallback` stands in for today's requests."""
    advice = {}
    for slot, today in sizes.items():
        name, resource = slot
        resources, scales_limits = control(name)
        if resource not in resources:
            continue
        track, standing = record.tracks.get(slot), published.get(slot, 0)
        estimate = track.estimate if track else None
        kills = record.kills.get(name, []) if resource is Resource.MEMORY else []
        if estimate or kills or standing:
            anchor = before[slot].anchor if slot in before else standing
            needed = _needed(resource, estimate, kills, today, scales_limits=scales_limits)
            in_doubt = (fallback or {}).get(slot, today.request)
            advice[slot] = _figures(resource, estimate, needed, today, standing, anchor, in_doubt)
    return advice


def _needed(
    resource: Resource, estimate: Estimate | None, kills: Sequence[Kill], today: Today, *, scales_limits: bool
) -> float:
    floors = [0.0]
    if estimate and not (estimate.doubt and estimate.doubt.reason is Reason.IMPLAUSIBLE_HISTORY):
        floors.append(estimate.wanted)
        # A limit that demand presses against may be hiding more of it.
        if today.limit and estimate.demand >= NEAR_LIMIT * today.limit:
            floors.append(estimate.demand * (1 + MARGIN))
        # The limit will follow the request, and has to stay above the peak.
        if resource is Resource.MEMORY and scales_limits and today.ratio:
            floors.append(estimate.peak * (1 + DEFAULT_MEMORY.headroom) / today.ratio)
    if kills:
        reached = max(*(kill.reached for kill in kills), estimate.peak if estimate else 0)
        floors.append(reached * (1 + LEAST_RAISE_AFTER_OOM) or _AFTER_A_BLIND_KILL)
    return resource.round_up(max(floors))


def _figures(
    resource: Resource,
    estimate: Estimate | None,
    needed: float,
    today: Today,
    standing: float,
    anchor: float,
    in_doubt: float,
) -> Figures:
    doubt = estimate.doubt if estimate else Doubt(Reason.NO_HISTORY, f"no {resource.label} samples")
    holds = bool(doubt or (estimate and estimate.holds))
    target = max(needed, anchor if holds else 0, in_doubt if doubt else 0)
    near = standing or today.request
    if (1 - NOT_WORTH_CHANGING) * near <= target <= near:
        target = near
    lower = min(resource.round_up(needed * _LOWER_BOUND), target)
    if resource is Resource.CPU and estimate and estimate.samples < CPU_SAMPLES_TO_GROW:
        lower = min(lower, today.request or lower)  # This may be nothing but start-up.
    upper = resource.round_up(target * _UPPER_BOUND)
    return Figures(target, lower, upper, today, doubt, anchor if holds else target)
