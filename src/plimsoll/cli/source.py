"""The flags that say where a cluster and its history come from, shared by every command that reads one."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from typer import Option

from plimsoll.cli.console import showing_progress
from plimsoll.errors import PlimsollError
from plimsoll.model.units import DAY, HOUR, parse_duration

if TYPE_CHECKING:
    from plimsoll.collect.observation import Observation


class Observe(Protocol):
    def __call__(self, *, with_policies: bool = False) -> "Observation": ...


_LONGEST_HISTORY = 400 * DAY
_NAMESPACE = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_HEADER = re.compile(r"\s*([-!#$%&'*+.^_`|~0-9A-Za-z]+)\s*[:=](.*)")
_LABEL = re.compile(r"\s*([A-Za-z_][A-Za-z0-9_]*)=(.+)")


def _flag(*names: str, metavar: str | None = None, says: str) -> Any:
    return Option(*names, metavar=metavar, help=says, show_default=False)


KubeconfigFlag = Annotated[Path | None, _flag(metavar="FILE", says="Default: $KUBECONFIG or ~/.kube/config.")]
ContextFlag = Annotated[str | None, _flag(metavar="NAME", says="The kubeconfig context.")]
AsFlag = Annotated[str | None, _flag("--as", metavar="USER", says="Impersonate a user.")]
AsGroupFlag = Annotated[list[str] | None, _flag(metavar="GROUP", says="With --as, a group (repeatable).")]
TimeoutFlag = Annotated[str, _flag(metavar="DURATION", says="For each request. Default: 2m.")]


def _observer(
    *,
    demo: Annotated[bool, _flag("--demo", says="Read the bundled synthetic cluster.")] = False,
    files: Annotated[
        list[Path] | None,
        _flag(
            "--from",
            metavar="PATH",
            says="Read a snapshot, or YAML or JSON files, folders or - (repeatable).",
        ),
    ] = None,
    usage: Annotated[
        Path | None, _flag(metavar="FILE", says="Read history from CSV or Parquet. Needs no cluster.")
    ] = None,
    history: Annotated[
        str | None,
        _flag(metavar="DURATION", says="How far to look back. Default: 14d, or all that a file holds."),
    ] = None,
    namespace: Annotated[
        str | None,
        _flag("--namespace", "-n", metavar="NAME", says="Default: the context's, or all in a file."),
    ] = None,
    all_namespaces: Annotated[bool, _flag("--all-namespaces", "-A", says="Read every namespace.")] = False,
    selector: Annotated[
        str,
        _flag(
            "--selector",
            "-l",
            metavar="SELECTOR",
            says="Only workloads with these labels, or whose pods have them.",
        ),
    ] = "",
    kubeconfig: KubeconfigFlag = None,
    context: ContextFlag = None,
    as_user: AsFlag = None,
    as_group: AsGroupFlag = None,
    request_timeout: TimeoutFlag = "2m",
    prometheus_url: Annotated[
        str | None, _flag(metavar="URL", says="Default: find a Service, and go through the API server.")
    ] = None,
    prometheus_service: Annotated[
        str | None, _flag(metavar="NS/NAME:PORT", says="Go through the API server to this Service.")
    ] = None,
    prometheus_token: Annotated[
        str | None, _flag(metavar="TOKEN", says="A bearer token. Safer: $PLIMSOLL_PROMETHEUS_TOKEN.")
    ] = None,
    prometheus_token_file: Annotated[
        Path | None, _flag(metavar="FILE", says="A file that holds a bearer token.")
    ] = None,
    prometheus_user: Annotated[str | None, _flag(metavar="USER", says="For basic auth.")] = None,
    prometheus_password: Annotated[
        str | None, _flag(metavar="PASSWORD", says="For basic auth. Safer: $PLIMSOLL_PROMETHEUS_PASSWORD.")
    ] = None,
    prometheus_header: Annotated[
        list[str] | None,
        _flag(metavar="'NAME: VALUE'", says="An extra header, such as a tenant (repeatable)."),
    ] = None,
    prometheus_ca: Annotated[
        Path | None, _flag(metavar="FILE", says="Trust this certificate authority.")
    ] = None,
    prometheus_cert: Annotated[Path | None, _flag(metavar="FILE", says="A client certificate.")] = None,
    prometheus_key: Annotated[
        Path | None, _flag(metavar="FILE", says="The client certificate's key.")
    ] = None,
    cluster_label: Annotated[
        list[str] | None,
        _flag(metavar="NAME=VALUE", says="Pick this cluster in a shared Prometheus (repeatable)."),
    ] = None,
    prometheus_concurrency: Annotated[int, Option(metavar="N", min=1, max=16, help="Queries at once.")] = 2,
    no_cache: Annotated[bool, _flag("--no-cache", says="Neither read nor write cached history.")] = False,
    quiet: Annotated[bool, _flag("--quiet", "-q", says="Show no progress.")] = False,
) -> Observe:
    from plimsoll.collect.observe import observe
    from plimsoll.collect.source import PrometheusSource, Source
    from plimsoll.model.selectors import LabelSelector

    given = {
        "--demo": demo,
        "--from": files,
        "--usage": usage,
        "--kubeconfig": kubeconfig,
        "--context": context,
        "--as": as_user,
        "--as-group": as_group,
        "--prometheus-url": prometheus_url,
        "--prometheus-service": prometheus_service,
        "--prometheus-token": prometheus_token,
        "--prometheus-token-file": prometheus_token_file,
        "--prometheus-user": prometheus_user,
        "--prometheus-password": prometheus_password,
        "--prometheus-header": prometheus_header,
        "--prometheus-ca": prometheus_ca,
        "--prometheus-cert": prometheus_cert,
        "--prometheus-key": prometheus_key,
    }
    _check_combination({flag for flag, value in given.items() if value})
    if prometheus_url == "":
        raise PlimsollError("--prometheus-url is empty")
    if not usage:
        check_namespace(namespace)
    try:
        chosen = LabelSelector.parse(selector)
    except ValueError as error:
        raise PlimsollError(f"-l: {error}") from None

    prometheus = PrometheusSource(
        url=prometheus_url,
        service=prometheus_service,
        token=prometheus_token or os.environ.get("PLIMSOLL_PROMETHEUS_TOKEN"),
        token_file=prometheus_token_file,
        user=prometheus_user,
        password=prometheus_password or os.environ.get("PLIMSOLL_PROMETHEUS_PASSWORD"),
        headers=_pairs(prometheus_header, _HEADER, "--prometheus-header wants 'NAME: VALUE'"),
        ca=prometheus_ca,
        certificate=prometheus_cert,
        key=prometheus_key,
        labels=dict(_pairs(cluster_label, _LABEL, "--cluster-label wants NAME=VALUE, such as cluster=prod")),
        concurrency=prometheus_concurrency,
        use_cache=not no_cache,
    )
    source = Source(
        demo=demo,
        files=tuple(files or ()),
        usage_file=usage,
        kubeconfig=kubeconfig,
        context=context,
        as_user=as_user,
        as_groups=tuple(as_group or ()),
        namespace=None if all_namespaces else namespace or None,
        all_namespaces=all_namespaces,
        selector=chosen,
        history=None
        if history is None
        else duration_flag("--history", history, HOUR, _LONGEST_HISTORY, "1h to 400d"),
        timeout=duration_flag("--request-timeout", request_timeout, 1, DAY, "1s to 1d"),
        prometheus=prometheus,
    )

    def run(*, with_policies: bool = False) -> "Observation":
        with showing_progress(quiet=quiet) as progress:
            return observe(replace(source, with_policies=with_policies), progress)

    return run


def with_source_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the source flags. Its first parameter receives a function that reads the source."""
    shared = inspect.signature(_observer).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**flags: Any) -> None:
        command(_observer(**{name: flags.pop(name) for name in shared}), **flags)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


_EXCLUSIVE = (
    ("--demo", "--from", "--kubeconfig"),
    ("--demo", "--from", "--context"),
    ("--demo", "--from", "--as"),
    ("--demo", "--usage", "--prometheus-url", "--prometheus-service"),
    ("--from", "--prometheus-service"),
    ("--prometheus-token", "--prometheus-token-file"),
)
# Credentials go only to a server that the user named, never to one that was found.
_NEEDS = {
    "--as-group": ("--as",),
    "--prometheus-header": ("--prometheus-url", "--prometheus-service"),
    "--prometheus-key": ("--prometheus-cert",),
    "--prometheus-password": ("--prometheus-user",),
    **{
        f"--prometheus-{name}": ("--prometheus-url",)
        for name in ("token", "token-file", "user", "ca", "cert")
    },
}


def _check_combination(given: set[str]) -> None:
    for group in _EXCLUSIVE:
        if len(clashing := [flag for flag in group if flag in given]) > 1:
            raise PlimsollError(f"{' and '.join(clashing)} cannot be used together")
    for flag, needs in _NEEDS.items():
        if flag in given and given.isdisjoint(needs):
            raise PlimsollError(f"{flag} needs {' or '.join(needs)}")


def check_namespace(name: str | None) -> None:
    """It becomes part of a URL."""
    if name and not _NAMESPACE.fullmatch(name):
        raise PlimsollError(f"{name!r} is not a namespace's name")


def _pairs(texts: list[str] | None, form: re.Pattern[str], complaint: str) -> tuple[tuple[str, str], ...]:
    matches = [form.fullmatch(text) for text in texts or ()]
    if not all(matches):
        raise PlimsollError(complaint)  # without the text, which may be a secret
    return tuple((match[1], match[2].strip()) for match in matches if match)


def duration_flag(flag: str, text: str, least: int, most: int, allowed: str) -> int:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise PlimsollError(f"{flag}: {error}") from None
    if not least <= seconds <= most:
        raise PlimsollError(f"{flag} must be from {allowed}")
    return seconds
