"""`plimsoll scan`."""

import shutil
import sys
from typing import Annotated

from typer import Option

from plimsoll.cli.console import warn, write
from plimsoll.cli.source import Observe, with_source_flags
from plimsoll.errors import PlimsollError
from plimsoll.model.units import Resource
from plimsoll.report.options import Order, Output
from plimsoll.sizing.policy import DEFAULT_CPU, DEFAULT_MEMORY, LimitPolicy, ResourcePolicy

_LIMIT_POLICIES = "|".join(LimitPolicy)


@with_source_flags
def scan(
    observe: Observe,
    *,
    output: Annotated[
        Output, Option("--output", "-o", metavar="FORMAT", case_sensitive=False, help=f"{'|'.join(Output)}.")
    ] = Output.TABLE,
    explain: Annotated[
        str | None, Option(metavar="WORKLOAD", help="Show the evidence for NAME or NAMESPACE/NAME.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=0, help="Workloads in each section but the dangers; 0 is all.")
    ] = 20,
    sort_by: Annotated[Order, Option(metavar="ORDER", help=f"{'|'.join(Order)}.")] = Order.PRIORITY,
    no_headers: Annotated[bool, Option("--no-headers", help="Print rows only.")] = False,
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
    from plimsoll.report.document import render_json, render_yaml
    from plimsoll.report.explain import render_explanation
    from plimsoll.report.flat import render_csv, render_wide
    from plimsoll.report.scan import Scan
    from plimsoll.report.table import WIDTH, render_table
    from plimsoll.sizing.advise import advise

    policies = {
        Resource.CPU: ResourcePolicy(cpu_limit, _share("--cpu-headroom", cpu_headroom)),
        Resource.MEMORY: ResourcePolicy(memory_limit, _share("--memory-headroom", memory_headroom)),
    }
    seen = observe()
    advice = advise(seen.workloads, seen.history, seen.cluster.nodes if seen.cluster else (), policies)
    result = Scan(advice, seen.history, policies, seen.warnings).sorted(sort_by)
    if explain is not None:
        result = result.only(explain)

    width = max(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH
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
            write(render_json(result))
        case Output.YAML:
            write(render_yaml(result))
    # Last, where a long report cannot scroll them away.
    warn(result.warnings)


def _share(flag: str, text: str) -> float:
    """A bare `0.2` could mean 20% or 0.2%, and the wrong guess would cut limits to the bone."""
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = -1
    if not 0 <= percent <= 1000 or (0 < percent <= 1 and not text.endswith("%")):
        raise PlimsollError(f"{flag} wants a percentage from 0% to 1000%, such as 25%, not {text!r}")
    return percent / 100
