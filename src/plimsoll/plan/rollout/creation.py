"""The size that a pod gets when it is created."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from plimsoll.model.live_pod import LivePod
from plimsoll.model.objects import decode_quantity
from plimsoll.model.pods import qos_class
from plimsoll.model.sizes import Sizes, sizes_of, with_sizes
from plimsoll.plan.check import Ground, How, check
from plimsoll.plan.rollout.brief import Brief, Method
from plimsoll.plan.rollout.record import VERSION, Birthmark, Record
from plimsoll.plan.rollout.target import Target, resized


class Newborn(NamedTuple):
    size: Sizes
    mark: Birthmark | None  # if that is the candidate


def birthmark_of(pod: LivePod) -> Birthmark | None:
    if text := pod.metadata.annotations.candidate:
        with suppress(msgspec.DecodeError, RecursionError):
            mark = msgspec.json.decode(text, type=Birthmark, dec_hook=decode_quantity)
            return mark if mark.version == VERSION else None
    return None


def wants_canary(record: Record, brief: Brief, *, is_waiting: bool) -> bool:
    """A replacement gets the candidate even in a pause, or the eviction would have been for nothing."""
    if record.candidate is None or record.is_proved:
        return False
    has_one = any(
        t.goals == record.candidate.goals(t.pod)
        for uid, t in record.trials.items()
        if uid not in record.departures
    )
    return bool(record.departures) or (brief.method is Method.INITIAL and not has_one and not is_waiting)


def size_at_creation(
    pod: LivePod, record: Record, brief: Brief, ground: Ground, *, is_canary: bool
) -> Newborn:
    """A size that admission would refuse, or that no node could hold, is not given."""
    slots, name, stated = brief.target.slots, pod.metadata.name, sizes_of(pod.spec)

    def is_allowed(size: Sizes) -> bool:
        is_reclassed = not brief.may_change_class and qos_class(with_sizes(pod.spec, size)) is not qos_class(
            pod.spec
        )
        return not (is_reclassed or check(pod, size, How.CREATED, ground, {}))

    def still_asked(target: Target) -> Target:
        return target.only(lambda *slot: slot in slots)

    # The webhook is called again after another has added a sidecar.
    earlier = mark if (mark := birthmark_of(pod)) and mark.rollout == record.rollout else None
    good = resized(stated, still_asked(record.good).goals(name))
    good = (good if good == stated or is_allowed(good) else stated) | (earlier.good if earlier else {})
    if record.candidate and (record.is_proved or is_canary or earlier):
        goals = record.candidate.goals(name)
        if (size := resized(good, goals)) == resized(
            good, still_asked(record.candidate).goals(name)
        ) and is_allowed(size):
            return Newborn(size, Birthmark(VERSION, record.rollout, goals, good))
    return Newborn(good, None)
