"""Decides how many pods of each workload a plan keeps room for.

Each workload gets room for its own peak, even if no two have yet peaked together: a job can overrun or be
run by hand, and traffic can come at night.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from plimsoll.capacity.components import Component
from plimsoll.model.objects import Cluster, Pod
from plimsoll.model.owners import Ref
from plimsoll.model.units import DAY, HOUR
from plimsoll.model.usage import History
from plimsoll.model.workloads import Workload
from plimsoll.plan.peak.concurrency import PodSamples, most_at_once, samples_by_pod
from plimsoll.plan.peak.extra_pods import extra_pods, has_unknown_volumes, next_pod, pod_maker
from plimsoll.plan.repack.pins import Keep, Pin, is_daemon

# Pods that started this far apart were separate runs, so another run is likely.
_BETWEEN_RUNS = 12 * HOUR
# A `parallelism` can be any number, and each extra pod costs time.
_MOST_EXTRA_PODS = 10_000


class Basis(StrEnum):
    """Where a workload's peak number of pods comes from."""

    HISTORY = "History"
    PARALLELISM = "Parallelism"
    MAX_REPLICAS = "MaxReplicas"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Peak:
    """A workload that has had, or may have, more pods than it has now."""

    ref: Ref
    pods_now: int
    pods: int | None  # None if that is not known
    basis: Basis
    next_pod: Pod
    extra_pods: Sequence[Pod]
    # Why every node that `next_pod` could use has to stay, if placing `extra_pods` is not enough.
    pin: Pin | None


def find_peaks(cluster: Cluster, workloads: Sequence[Workload], history: History) -> Iterator[Peak]:
    """Yield each workload that needs more room than its pods take now."""
    for workload in workloads:
        samples = samples_by_pod(workload, history)
        if not _can_add_pods(workload, samples):
            continue
        ref, running = workload.ref, {pod.metadata.name for pod in workload.pods if pod.active}
        names = {name for pods in samples.values() for name in pods}
        why = _why_unknown(workload, names, history, has_pods=bool(running))
        allowed = _max_replicas(workload) if why else 0
        if why and not allowed:
            pin = Pin(Keep.PEAK, f"the most pods that {ref} runs at once is not known, as {why}")
            yield Peak(ref, len(running), None, Basis.UNKNOWN, next_pod(workload, cluster), (), pin)
            continue
        seen = most_at_once(workload, samples) if names - running else 0
        counts = {
            Basis.HISTORY: seen,
            Basis.PARALLELISM: _pods_of_a_run(workload),
            Basis.MAX_REPLICAS: allowed,
        }
        basis, most = max(counts.items(), key=lambda item: item[1])
        if most <= len(running):
            continue
        pod, count = next_pod(workload, cluster), min(most - len(running), _MOST_EXTRA_PODS)
        yield Peak(
            ref=ref,
            pods_now=len(running),
            pods=most,
            basis=basis,
            next_pod=pod,
            extra_pods=extra_pods(workload, pod, count, list(names - running - {""}), cluster),
            pin=_pin(workload, cluster, is_cut_short=len(running) + count < most),
        )


def _can_add_pods(workload: Workload, samples: PodSamples) -> bool:
    """Return False for a DaemonSet, whose pods come with nodes, and for what runs only once."""
    kind = workload.ref.kind
    if any(map(is_daemon, workload.pods)) or any(each.kind == "DaemonSet" for each in workload.controllers):
        return False
    if kind in ("Pod", "Job") and not workload.generate_name:
        return False
    if kind == "CronJob" or not workload.runs_to_completion:
        return True
    starts = [
        float(time)
        for pods in samples.values()
        for name, series in pods.items()
        # With no pod names, any sample may be the start of a run.
        for time in (series.times[0], series.times[0 if name else -1])
    ]
    # A run that left no sample may have left its Job.
    starts += [
        job.metadata.created for job in workload.controllers if job.kind == "Job" and job.metadata.created
    ]
    return max(starts, default=0) - min(starts, default=0) >= _BETWEEN_RUNS


def _why_unknown(workload: Workload, names: set[str], history: History, *, has_pods: bool) -> str | None:
    """Return why history cannot show the peak of a workload whose number of pods is known to vary."""
    if workload.runs_to_completion:
        return None
    is_autoscaled = bool(workload.autoscalers) or workload.may_have_unlisted_hpa
    if "" in names and (is_autoscaled or not has_pods):
        return "its history names no pod"
    if is_autoscaled and history.end - history.start < DAY:
        return "an HPA may scale it and history covers less than a day"
    if is_autoscaled and has_pods and not names:
        return "an HPA may scale it and it has no history"
    return None


def _max_replicas(workload: Workload) -> int:
    """Return the most pods that the workload's HPAs allow, or 0 if that is not known."""
    allowed = [each.spec.max_replicas or 0 for each in workload.autoscalers]
    return max(allowed, default=0) if all(allowed) and not workload.may_have_unlisted_hpa else 0


def _pods_of_a_run(workload: Workload) -> int:
    """Return how many pods one run starts together, which counts even if no run left a sample."""
    if not workload.runs_to_completion:
        return 0
    maker = pod_maker(workload)
    return Component.of(maker).replicas if maker and maker.template else 1


def _pin(workload: Workload, cluster: Cluster, *, is_cut_short: bool) -> Pin | None:
    if has_unknown_volumes(workload, cluster):
        return Pin(Keep.STORAGE, f"the pods that {workload.ref} adds have volumes whose nodes are not known")
    if is_cut_short:
        return Pin(Keep.PEAK, f"{workload.ref} adds more than {_MOST_EXTRA_PODS:,} pods, too many to place")
    return None
