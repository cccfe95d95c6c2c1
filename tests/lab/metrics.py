"""Series as the kubelet and kube-state-metrics expose them."""

import numpy as np


def cadvisor(namespace, pod, container, times, cores, memory, *, restart_at=None, **labels):
    """`cores` is the rate since the sample before. At `restart_at`, an index, the counter starts again."""
    labels = {"job": "kubelet", "namespace": namespace, "pod": pod, "container": container} | labels
    seconds = np.cumsum(np.broadcast_to(cores, len(times)) * np.diff(times, prepend=times[0]))
    if restart_at:
        seconds[restart_at:] -= seconds[restart_at - 1]
    return [
        (labels | {"__name__": "container_cpu_usage_seconds_total"}, times, seconds),
        (labels | {"__name__": "container_memory_working_set_bytes"}, times, memory),
    ]


def state(metric, namespace, times, value=1, **labels):
    return {"__name__": metric, "job": "kube-state-metrics", "namespace": namespace} | labels, times, value


def owned(kind, name, owner_kind, owner_name, namespace, times, **labels):
    label = {"Pod": "pod", "ReplicaSet": "replicaset", "Job": "job_name"}[kind]
    owner = {"owner_kind": owner_kind, "owner_name": owner_name, "owner_is_controller": "true"}
    return state(f"kube_{kind.lower()}_owner", namespace, times, **{label: name}, **owner, **labels)


def oom_killed(namespace, pod, container, times, limit, *, init=False, **labels):
    prefix = "kube_pod_init_container" if init else "kube_pod_container"
    labels |= {"pod": pod, "container": container}
    return [
        state(f"{prefix}_status_last_terminated_reason", namespace, times, reason="OOMKilled", **labels),
        state(f"{prefix}_resource_limits", namespace, times, limit, resource="memory", **labels),
    ]
