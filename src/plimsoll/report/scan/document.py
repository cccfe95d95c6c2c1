"""The Scan document, for JSON and YAML. Fields may be added, and never removed or renamed."""

from plimsoll.model.units import HOUR, Resource
from plimsoll.report.formats import Document, head, rfc3339, risk_settings
from plimsoll.report.scan.result import Scan
from plimsoll.sizing.advice import ContainerAdvice, Evidence, ResourceAdvice, WorkloadAdvice


def scan_document(scan: Scan) -> Document:
    history = scan.history
    return {
        **head("Scan", scan.warnings),
        "settings": {
            "strategy": scan.sizing.strategy,
            "every": scan.sizing.horizon,
            **{
                r: {"limit": policy.limit, "headroom": policy.headroom}
                | risk_settings(scan.sizing, r, scan.calibrations.get(r))
                for r, policy in scan.policies.items()
            },
        },
        "history": history.source
        and {
            "source": history.source,
            "start": rfc3339(history.start),
            "end": rfc3339(history.end),
            "complete": history.complete,
        },
        "totals": {resource: _total(scan, resource) for resource in Resource},
        "containers": [_container(workload, container) for workload, container in scan.containers()],
    }


def _total(scan: Scan, resource: Resource) -> Document:
    now, advised = scan.totals.get(resource, (None, None))
    return {"requested": _amount(resource, now), "advised": _amount(resource, advised)}


def _container(advice: WorkloadAdvice, container: ContainerAdvice) -> Document:
    namespace, kind, name = advice.workload.ref
    return {
        "namespace": namespace or None,
        "kind": kind or None,
        "workload": name,
        "container": container.name or None,
        "sidecar": container.is_sidecar,
        "replicas": advice.workload.replicas,
        "danger": container.gravest.is_danger,
        **{resource: _resource(each) for resource, each in container.resources.items()},
        "oomKills": [
            {"time": rfc3339(kill.time), "pod": kill.pod, "limit": kill.limit or None}
            for kill in container.kills
        ],
        "qos": advice.qos and {"current": advice.qos[0], "advised": advice.qos[1]},
        "hpa": [
            {
                "name": target.autoscaler,
                "resource": target.resource,
                "container": target.container,
                "target": target.current,
                "advisedTarget": target.advised,
            }
            for target in advice.targets
            if target.container in (None, container.name)
        ],
        "notes": [{"reason": note.code, "message": note.message} for note in advice.notes],
    }


def _resource(advice: ResourceAdvice) -> Document:
    resource, evidence, proposal = advice.resource, advice.evidence, advice.proposal
    return {
        "request": _amount(resource, advice.current.request),
        "limit": _amount(resource, advice.current.limit),
        "p95": evidence and evidence.p95,
        "peak": evidence and evidence.peak,
        "advice": proposal
        and {
            "request": _amount(resource, proposal.request.value),
            "limit": _amount(resource, proposal.limit.value),
        },
        "reason": advice.reason,
        "message": advice.message,
        "rules": proposal and {"request": proposal.request.rule, "limit": proposal.limit.rule},
        "coverage": evidence and _coverage(evidence) | {"enough": advice.doubt is None},
    }


def _coverage(evidence: Evidence) -> Document:
    return {
        "samples": evidence.samples,
        "pods": evidence.pods,
        "runs": evidence.runs,
        "hours": round(evidence.covered_seconds / HOUR, 1),
        "first": rfc3339(evidence.first),
        "last": rfc3339(evidence.last),
    }


def _amount(resource: Resource, amount: float | None) -> float | None:
    if amount is None:
        return None
    return round(amount, 3) if resource is Resource.CPU else round(amount)
