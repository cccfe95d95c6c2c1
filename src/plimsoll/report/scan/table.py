"""The default report: every danger, the largest savings, then totals. It fits 80 columns."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.text import Text

from plimsoll.model.units import GIB, Resource, counted, show_duration, show_time
from plimsoll.report.scan.result import Scan
from plimsoll.report.terminal import wrapped
from plimsoll.report.text import printable
from plimsoll.sizing.advice import ContainerAdvice, Reason, ResourceAdvice, WorkloadAdvice
from plimsoll.sizing.risk import Sizing, Strategy, show_share

_TITLES = ("PODS", "CPU REQUEST", "MEMORY REQUEST", "MEMORY LIMIT")
_GAP = "  "


def render_table(scan: Scan, *, top: int, headers: bool, width: int) -> Iterator[Text]:
    """`top` caps each section but the dangers, in workloads; 0 shows all."""
    sections: dict[str, list[WorkloadAdvice]] = {
        title: [] for title in ("Dangers", "Savings", "Other changes", "Unchanged")
    }
    for advice in scan.workloads:
        sections[_section(scan, advice)].append(advice)
    shown = {
        title: found if title == "Dangers" or not top else found[:top] for title, found in sections.items()
    }
    layout = _Layout([advice for found in shown.values() for advice in found], width)

    for title, workloads in sections.items():
        if not workloads:
            continue
        if headers:
            yield layout.line(title.upper(), _TITLES, "bold red" if title == "Dangers" else "bold")
        for advice in shown[title]:
            yield from _workload_lines(advice, layout)
        if headers:
            if hidden := len(workloads) - len(shown[title]):
                yield Text(f"… and {counted(hidden, 'more workload')}: --top 0 shows all", "dim")
            yield Text()
    if headers and scan.workloads:
        yield from _totals(scan, layout.width)


def _section(scan: Scan, advice: WorkloadAdvice) -> str:
    if advice.gravest.is_danger:
        return "Dangers"
    if scan.saving(advice) > 0:
        return "Savings"
    resources = [each for container in advice.containers for each in container.resources.values()]
    return "Other changes" if any(each.outcome != each.current for each in resources) else "Unchanged"


class _Layout:
    def __init__(self, workloads: list[WorkloadAdvice], width: int) -> None:
        cells = [_cells(advice, container) for advice in workloads for container in advice.containers]
        self.width = width
        self._widths = [max(map(len, column)) for column in zip(_TITLES, *cells, strict=True)]
        names = [_full_name(advice, container) for advice in workloads for container in advice.containers]
        room = width - sum(len(_GAP) + each for each in self._widths)
        self._name_width = max(min(max(map(cell_len, ["OTHER CHANGES", *names])), room), 0)

    def fits(self, name: str) -> bool:
        return cell_len(name) <= self._name_width

    def line(self, name: str, cells: tuple[str, ...], style: str = "") -> Text:
        """A long name gets a line to itself, because a shortened one cannot be searched for."""
        if self.fits(name):
            start = name + " " * (self._name_width - cell_len(name))
        else:
            start = "\n".join([*chop_cells(name, self.width), " " * self._name_width])
        figures = (_GAP + cell.rjust(width) for cell, width in zip(cells, self._widths, strict=True))
        return Text(start + "".join(figures), style)


def _full_name(advice: WorkloadAdvice, container: ContainerAdvice) -> str:
    return printable(f"{advice.workload.ref}/{container.name}".removesuffix("/"))


def _cells(advice: WorkloadAdvice, container: ContainerAdvice) -> tuple[str, ...]:
    cpu, memory = container.resources[Resource.CPU], container.resources[Resource.MEMORY]
    absent = "none" if advice.workload.has_manifest else "?"
    changes = (
        change(cpu, "request", absent),
        change(memory, "request", absent),
        change(memory, "limit", absent),
    )
    return str(advice.workload.replicas), *changes


def change(advice: ResourceAdvice, side: str, absent: str) -> str:
    """`500m → 140m`, or one figure if it stays."""
    before, after = getattr(advice.current, side), getattr(advice.outcome, side)
    old, new = (absent if amount is None else advice.resource.show(amount) for amount in (before, after))
    return old if before == after else f"{old} → {new}"


def _workload_lines(advice: WorkloadAdvice, layout: _Layout) -> Iterator[Text]:
    first = advice.containers[0]
    on_one_line = len(advice.containers) == 1 and (not first.name or layout.fits(_full_name(advice, first)))
    if not on_one_line:
        yield Text("\n".join(chop_cells(printable(str(advice.workload.ref)), layout.width)))
    for container in advice.containers:
        name = _full_name(advice, container) if on_one_line else printable(f"  {container.name}")
        yield layout.line(name, _cells(advice, container))
        yield from (wrapped(remark, layout.width, style) for remark, style in _remarks(container).items())
    yield from (wrapped(note.message, layout.width, "yellow") for note in advice.notes)


def _remarks(container: ContainerAdvice) -> dict[str, str]:
    """Each with its style. One that holds for both resources is made once."""
    remarks = {}
    has_samples = any(each.evidence for each in container.resources.values())
    for each in container.resources.values():
        if each.reason.is_danger:
            remarks[f"{each.reason}: {each.finding}"] = "red"
        if each.doubt:
            remarks[f"{each.doubt.reason}: {each.doubt.message if has_samples else 'no samples'}"] = "dim"
    cpu = container.resources[Resource.CPU]
    if cpu.outcome.limit != cpu.current.limit:
        remarks[f"CPU limit {change(cpu, 'limit', 'none')}"] = "yellow"
    return remarks


def _totals(scan: Scan, width: int) -> Iterator[Text]:
    for resource, (now, advised) in scan.totals.items():
        scale, unit = (1, "cores") if resource is Resource.CPU else (GIB, "GiB")
        digits = 1 if max(now, advised) / scale >= 10 else 2
        line = f"{now / scale:,.{digits}f} → {advised / scale:,.{digits}f} {unit}"
        if now and now != advised:
            line += f", {abs(advised - now) / now:.0%} {'less' if advised < now else 'more'}"
        yield Text(f"Total {resource.label + ' requests:':<17}{line}", "bold")

    containers = [container for _, container in scan.containers()]
    counts = Counter(
        "in danger" if container.gravest.is_danger else "short of history"
        for container in containers
        if container.gravest.is_danger
        or any(
            each.doubt and each.doubt.reason is not Reason.DECLINED for each in container.resources.values()
        )
    )
    summary = ", ".join(
        [counted(len(containers), "container"), *(f"{n:,} {what}" for what, n in sorted(counts.items()))]
    )
    if scan.history.source:
        summary += f". Looked back {show_duration(scan.history.end - scan.history.start)}"
        summary += f" from {show_time(scan.history.end)}"
    yield wrapped(f"{summary}.", width, first="")
    yield wrapped(f"Sized by {scan.sizing.strategy.label}{_terms(scan.sizing)}.", width, first="")
    yield Text("--explain WORKLOAD shows the evidence behind any figure.", "dim")


def _terms(sizing: Sizing) -> str:
    if sizing.strategy is not Strategy.PLIMSOLL:
        return ", under Plimsoll's safety rules"
    cpu, memory = (show_share(sizing.risks[resource].share) for resource in Resource)
    return f" for {sizing.horizon.label}: CPU may exceed {cpu} of the time, memory {memory} of days"
