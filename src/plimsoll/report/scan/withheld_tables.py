"""The tables of changes that get no patch, for Markdown and HTML."""

from collections.abc import Sequence

from plimsoll.model.workloads import Workload
from plimsoll.report.plan.outcome import Table
from plimsoll.report.scan.withheld import by_hand, described, held_back
from plimsoll.sizing.advice import WorkloadAdvice


def by_hand_table(workloads: Sequence[WorkloadAdvice]) -> Table:
    rows: list[tuple[str, ...]] = [
        (title_of(each.workload), each.edit_in, described(each.changes, each.targets), each.worth)
        for each in by_hand(workloads)
    ]
    return Table(("BY HAND, NOT COUNTED", "CHANGE IN", "CHANGES", "WORTH"), rows, "<<<<")


def held_back_table(workloads: Sequence[WorkloadAdvice]) -> Table:
    rows: list[tuple[str, ...]] = [
        (title_of(each.workload), described(each.changes), each.why.reason, each.why.message)
        for each in held_back(workloads)
    ]
    return Table(("HELD BACK, NOT COUNTED", "CHANGES", "REASON", "WHY"), rows, "<<<<")


def unpatched_dangers_table(workloads: Sequence[WorkloadAdvice]) -> Table:
    rows: list[tuple[str, ...]] = [
        (title_of(advice.workload), container.name, part.reason, part.finding)
        for advice in workloads
        for container in advice.containers
        for part in container.resources.values()
        if part.reason.is_danger and part.outcome == part.current
    ]
    return Table(("IN DANGER, WITH NO PATCH", "CONTAINER", "REASON", "WHY"), rows, "<<<<")


def title_of(workload: Workload) -> str:
    return f"{workload.ref.kind} {workload.ref}".strip()
