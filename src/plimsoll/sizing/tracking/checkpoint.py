"""A record as bytes, and two records of one workload as one."""

from array import array
from dataclasses import replace

import msgspec
import numpy as np

from plimsoll.model.units import Resource
from plimsoll.sizing.recommender import checkpoint
from plimsoll.sizing.recommender.state import Hours
from plimsoll.sizing.samples import Samples
from plimsoll.sizing.tracking.batches import close_hours
from plimsoll.sizing.tracking.record import Blanks, Kill, Record, Track

VERSION = 1
# An hour of a large DaemonSet's samples would not fit in an API object.
_LONGEST_TAIL = 1000


class _Track(msgspec.Struct):
    container: str
    state: bytes
    wanted: float
    decided_for: int


class _Record(checkpoint.Versioned):
    end: int
    tracks: list[_Track]
    kills: dict[str, list[Kill]]


def save(record: Record) -> bytes:
    tracks = [
        _Track(name, checkpoint.save(replace(t.state, waiting=_tail(t))), t.wanted, t.decided_for)
        for (name, _), t in sorted(record.tracks.items(), key=lambda item: item[0])
    ]
    return msgspec.msgpack.encode(_Record(VERSION, record.end, tracks, record.kills), order="sorted")


def _tail(track: Track) -> Samples:
    """If it is too long, evenly spaced quantiles of it, the highest sample among them."""
    tail = Samples(np.zeros(len(track.times), np.int32), np.array(track.times), np.array(track.values))
    if len(tail) <= _LONGEST_TAIL:
        return tail
    return tail[tail.values.argsort()[np.linspace(0, len(tail) - 1, _LONGEST_TAIL).round().astype(int)]]


def restore(data: bytes, blanks: Blanks) -> Record:
    """Under today's risk, whatever it was saved under."""
    with checkpoint.naming_damage():
        saved = checkpoint.unpack(data, _Record, VERSION)
    record = Record(saved.end, kills=saved.kills)
    for each in saved.tracks:
        state = checkpoint.restore(each.state)
        blank = blanks[state.resource]
        record.tracks[each.container, state.resource] = Track(
            replace(state, risk=blank.risk, waiting=blank.waiting),
            array("I", state.waiting.times.tolist()),
            array("d", state.waiting.values.tolist()),
            each.wanted,
            each.decided_for if state.risk == blank.risk else 0,
            is_restored=True,
        )
    return record


def absorb(record: Record, other: Record) -> None:
    """Give `record` whatever `other` knows better. They may overlap, so nothing is added up."""
    close_hours([record, other], max(record.end, other.end))
    for key, theirs in other.tracks.items():
        ours = record.tracks.setdefault(key, theirs)
        if ours is not theirs:
            _absorb_track(ours, theirs)
    for container, kills in other.kills.items():
        for kill in kills:
            record.add_kill(container, kill)


def _absorb_track(ours: Track, theirs: Track) -> None:
    one, other = ours.state.hours, theirs.state.hours
    if ours.state.resource is Resource.MEMORY:
        is_better = other.levels[:, :, 0] > one.levels[:, :, 0]
    else:
        is_better = other.counts > one.counts
    hours = Hours(
        np.where(is_better[:, :, None], other.levels, one.levels),
        np.where(is_better, other.counts, one.counts),
        np.where(is_better, other.means, one.means),
    )
    ours.state = replace(max(ours.state, theirs.state, key=lambda state: state.days[0]), hours=hours)
    known = set(zip(ours.times, ours.values, strict=True))
    for time, value in zip(theirs.times, theirs.values, strict=True):
        if (time, value) not in known:
            ours.add(time, value)
    ours.wanted, ours.estimate, ours.is_restored = float(np.fmax(ours.wanted, theirs.wanted)), None, True
