"""Giving each piece of history to the workload that it belongs to."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from plimsoll.history.recording import PodContainer, Recording
from plimsoll.model.objects import Cluster, Container, Pod, PodSpec, Requirements
from plimsoll.model.owners import Ownership, Ref
from plimsoll.model.units import HOUR, Resource, abridged
from plimsoll.model.usage import LATEST_TIME, ContainerHistory, ContainerId, History, OomKill, Series
from plimsoll.model.workloads import Workload


def attribute_recording(
    recording: Recording, cluster: Cluster, workloads: list[Workload], source: str
) -> History:
    """History of workloads and containers that no longer exist is left out."""
    ownership = Ownership(cluster, recording.owners)
    refs = {workload.ref for workload in workloads}
    containers = {key: ContainerHistory() for workload in workloads for key in _container_ids(workload)}

    @cache
    def workload_of(namespace: str, pod: str) -> Ref | None:
        return next((ref for ref in ownership.chain(Ref(namespace, "Pod", pod)) if ref in refs), None)

    def history_of(key: PodContainer) -> ContainerHistory:
        ref = workload_of(key.namespace, key.pod)
        return (ref and containers.get(ContainerId(ref, key.container))) or ContainerHistory()

    for resource, table in (Resource.CPU, recording.cpu), (Resource.MEMORY, recording.memory):
        for key in sorted(table):
            history_of(key).usage[resource][key.pod] = table[key]
    for key in sorted(recording.oom_limits):
        history_of(key).kills += marked_kills(key.pod, recording.oom_limits[key])
    return History(recording.start, recording.end, containers, source, recording.complete)


def _container_ids(workload: Workload) -> list[ContainerId]:
    return [ContainerId(workload.ref, container.name) for container in workload.spec.long_running]


def marked_kills(pod: str, limits: Series) -> list[OomKill]:
    """The mark of a kill stays up for the pod's life. A break in it, or a new limit, means another kill."""
    is_new = np.concatenate([[True], (np.diff(limits.times) > HOUR) | (np.diff(limits.values) != 0)])
    starts = zip(limits.times[is_new].tolist(), limits.values[is_new].tolist(), strict=True)
    return [OomKill(time, pod, int(limit) or None) for time, limit in starts]


def add_kills_from_status(history: History, workloads: list[Workload]) -> History:
    """A pod's status shows its last kill even if no metric does, and knows the time and limit better."""
    containers = dict(history.containers)
    for workload in workloads:
        for name, kill in (found for pod in workload.pods for found in status_kills(pod, history.end)):
            key = ContainerId(workload.ref, name)
            known = containers.get(key, ContainerHistory())
            others = [
                old for old in known.kills if old.pod != kill.pod or old.limit not in (None, kill.limit)
            ]
            containers[key] = replace(
                known, kills=sorted([*others, kill], key=lambda each: (each.time, each.pod))
            )
    return replace(history, containers=containers)


def status_kills(pod: Pod, now: int) -> list[tuple[str, OomKill]]:
    limits = {container.name: container.resources.limits.get("memory") for container in pod.spec.long_running}
    kills = []
    for status in pod.status.container_statuses + pod.status.init_container_statuses:
        for ended in status.last_state.terminated, status.state.terminated:
            if ended and ended.reason == "OOMKilled" and status.name in limits:
                stated = int(ended.finished_at.timestamp()) if ended.finished_at else -1
                time = stated if 0 <= stated < LATEST_TIME else now  # Go's unset time is in the year 1.
                limit = limits[status.name]
                kills.append((status.name, OomKill(time, pod.metadata.name, limit.value if limit else 0)))
    return kills


def match_file_history(history: History, workloads: list[Workload]) -> tuple[History, list[str]]:
    """A file's rows go to the one container that agrees with every name that they give."""
    by_name: dict[str, list[ContainerId]] = defaultdict(list)
    for workload in workloads:
        by_name[workload.ref.name] += _container_ids(workload)
    containers: dict[ContainerId, ContainerHistory] = {}
    left_out = defaultdict(list)
    for key, usage in history.containers.items():
        matches = [
            candidate
            for candidate in by_name[key.workload.name.lower()]
            if key.workload.namespace.lower() in ("", candidate.workload.namespace)
            and key.container.lower() in ("", candidate.container)
        ]
        if len(matches) == 1 and matches[0] not in containers:
            containers[matches[0]] = usage
        else:
            cause = (
                "more than one container (give every row a namespace and container)"
                if matches
                else "no container"
            )
            left_out[cause].append(f"{key.workload}/{key.container}".rstrip("/"))
    warnings = [
        f"left out rows of {history.source} that match {why}: {abridged(names)}"
        for why, names in left_out.items()
    ]
    return replace(history, containers=containers), warnings


def workloads_from_file_history(history: History) -> list[Workload]:
    """With no cluster, a file's own names and requests are all that is known."""
    grouped: dict[Ref, dict[str, ContainerHistory]] = defaultdict(dict)
    for key in sorted(history.containers):
        grouped[key.workload][key.container] = history.containers[key]
    workloads = []
    for ref, containers in grouped.items():
        spec = tuple(
            Container(
                name, Requirements({str(r): r.quantity(amount) for r, amount in usage.requests.items()})
            )
            for name, usage in containers.items()
        )
        workloads.append(Workload(ref, max(map(_latest_pod_count, containers.values())), PodSpec(spec)))
    return workloads


def _latest_pod_count(history: ContainerHistory) -> int:
    """The pods that were still reporting within five minutes of the container's last sample."""
    ends = {pod: int(series.times[-1]) for pods in history.usage.values() for pod, series in pods.items()}
    last = max(ends.values(), default=0)
    return max(1, sum(end > last - 300 for end in ends.values()))
