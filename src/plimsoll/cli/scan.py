"""`plimsoll scan`."""

from typing import Annotated

from typer import Option

from plimsoll.cli.console import OutputFlag, terminal_width, warn, write
from plimsoll.cli.flags import percent_flag
from plimsoll.cli.sizing import (
    CpuRiskFlag,
    EveryFlag,
    MemoryRiskFlag,
    ProfileFlag,
    StrategyFlag,
    sizing_from,
)
from plimsoll.cli.source import Observe, with_source_flags
from plimsoll.model.units import Resource
from plimsoll.report.options import Order, Output
from plimsoll.sizing.policy import DEFAULT_CPU, DEFAULT_MEMORY, LimitPolicy, ResourcePolicy
from plimsoll.sizing.risk import Horizon, Profile, Sizing, Strategy

_LIMIT_POLICIES = "|".join(LimitPolicy)


@with_source_flags
def scan(
    observe: Observe,
    *,
    output: OutputFlag = Output.TABLE,
    explain: Annotated[
        str | None, Option(metavar="WORKLOAD", help="Show the evidence for NAME or NAMESPACE/NAME.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=0, help="Workloads in each section but the dangers; 0 is all.")
    ] = 20,
    sort_by: Annotated[Order, Option(metavar="ORDER", help=f"{'|'.join(Order)}.")] = Order.PRIORITY,
    no_headers: Annotated[bool, Option("--no-headers", help="Print rows only.")] = False,
    strategy: StrategyFlag = Strategy.PLIMSOLL,
    every: EveryFlag = Horizon.WEEK,
    profile: ProfileFlag = Profile.BALANCED,
    cpu_risk: CpuRiskFlag = None,
    memory_risk: MemoryRiskFlag = None,
    cpu_limit: Annotated[
        LimitPolicy, Option(metavar="POLICY", help=f"{_LIMIT_POLICIES}.")
    ] = DEFAULT_CPU.limit,
    memory_limit: Annotated[
        LimitPolicy, Option(metavar="POLICY", help=f"{_LIMIT_POLICIES}.")
    ] = DEFAULT_MEMORY.limit,
    cpu_headroom: Annotated[
        str, Option(metavar="PERCENT", help="Above the peak, with --cpu-limit headroom.")
    ] = f"{DEFAULT_CPU.headroom:.0%}",
    memory_headroom: Annotated[
        str, Option(metavar="PERCENT", help="Between the peak and any memory limit.")
    ] = f"{DEFAULT_MEMORY.headroom:.0%}",
) -> None:
    """Advise what each container should request, and say why. Only reads."""
    from plimsoll.report.document import scan_document
    from plimsoll.report.explain import render_explanation
    from plimsoll.report.flat import render_csv, render_wide
    from plimsoll.report.formats import as_json, as_yaml
    from plimsoll.report.scan import Scan, missed_risks
    from plimsoll.report.table import render_table
    from plimsoll.sizing.advise import advise

    policies = {
        Resource.CPU: ResourcePolicy(cpu_limit, _headroom("--cpu-headroom", cpu_headroom)),
        Resource.MEMORY: ResourcePolicy(memory_limit, _headroom("--memory-headroom", memory_headroom)),
    }
    sizing = sizing_from(strategy, every, profile, cpu_risk, memory_risk)
    seen = observe()
    advice = advise(
        seen.workloads, seen.history, seen.cluster.nodes if seen.cluster else (), policies, sizing
    )
    warnings = (*seen.warnings, *missed_risks(sizing, advice.calibrations))
    if strategy is not Strategy.PLIMSOLL and sizing != Sizing(strategy):
        warnings += (f"{strategy.label} has no setting for risk or --every, so those flags do nothing",)
    result = Scan(advice.workloads, seen.history, policies, sizing, advice.calibrations, warnings).sorted(
        sort_by
    )
    if explain is not None:
        result = result.only(explain)

    width = terminal_width()
    headers = not no_headers
    match output:
        case Output.TABLE if explain is not None:
            write(render_explanation(result, width=width))
        case Output.TABLE:
            write(render_table(result, top=top, headers=headers, width=width))
        case Output.WIDE:
            write(render_wide(result, headers=headers))
        case Output.CSV:
            write(render_csv(result, headers=headers))
        case Output.JSON:
            write(as_json(scan_document(result)))
        case Output.YAML:
            write(as_yaml(scan_document(result)))
    # Last, where a long report cannot scroll them away.
    warn(result.warnings)


def _headroom(flag: str, text: str) -> float:
    return percent_flag(flag, text, least=0, most=1000, example=25)
