"""Observing over the network: a live cluster, Prometheus, or both."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from plimsoll.collect.attribution import attribute_recording
from plimsoll.collect.discovery import ServiceAddress, discover, through_proxy
from plimsoll.collect.live import LiveReader
from plimsoll.collect.observation import Observation
from plimsoll.collect.source import DEFAULT_HISTORY, PrometheusSource, Source
from plimsoll.documents import read_bytes, read_token
from plimsoll.errors import PlimsollError
from plimsoll.history.cache import Cache, cache_root
from plimsoll.history.fetch import Progress, fetch_recording
from plimsoll.history.prometheus import Prometheus
from plimsoll.history.queries import Scope
from plimsoll.history.recording import Recording
from plimsoll.kube.client import ApiClient, connect
from plimsoll.kube.config import load_context
from plimsoll.model.objects import Cluster
from plimsoll.model.usage import History
from plimsoll.transport import Identity, Pairs, Reply, Server, basic_auth, bearer_auth, parse_url, tls_context


class _Connection(NamedTuple):
    prometheus: Prometheus
    # Besides the server's address, what decides whose data it shows.
    tenant: object


async def observe_live(source: Source, progress: Progress) -> Observation:
    context = load_context(source.kubeconfig, source.context).impersonating(source.as_user, source.as_groups)
    namespace = None if source.all_namespaces else source.namespace or context.namespace
    async with connect(context, source.timeout) as api, AsyncExitStack() as stack:
        connection = (
            await _connect_directly(source.prometheus, source.timeout, stack)
            if source.prometheus.url
            else None
        )
        cluster, warnings = await LiveReader(api, namespace).read(
            with_policies=source.with_policies and not namespace
        )
        now = int(time.time())
        observation = Observation(cluster, History(now, now), tuple(warnings))
        if not observation.workloads:
            hint = f"no workloads in the namespace {namespace}: use -n or -A" if namespace else "no workloads"
            return replace(observation, warnings=(*warnings, hint))
        if source.usage_file:
            return observation
        found = connection or await _connect_through(api, source.prometheus)
        if isinstance(found, str):
            warning = f"found no Prometheus, so there is no history ({found}): give --prometheus-url"
            return replace(observation, warnings=(*warnings, warning))
        return await _with_history(observation, found, source, namespace, str(api.server.url), progress)


async def add_prometheus_history(observation: Observation, source: Source, progress: Progress) -> Observation:
    async with AsyncExitStack() as stack:
        connection = await _connect_directly(source.prometheus, source.timeout, stack)
        return await _with_history(observation, connection, source, source.namespace, None, progress)


@asynccontextmanager
async def named_prometheus(
    settings: PrometheusSource, api: ApiClient, timeout: float
) -> AsyncIterator[Prometheus]:
    """The one at the settings' URL or Service. Their files are read anew, so credentials may rotate."""
    async with AsyncExitStack() as stack:
        if settings.service:
            yield through_proxy(api, ServiceAddress.parse(settings.service), settings.headers)
        else:
            yield (await _connect_directly(settings, timeout, stack)).prometheus


async def _connect_directly(settings: PrometheusSource, timeout: float, stack: AsyncExitStack) -> _Connection:
    """Nothing of the kubeconfig is in reach here, so the cluster's credentials cannot go to this URL."""
    url = parse_url(settings.url or "", "--prometheus-url")
    # People paste the address of the query endpoint or of the web page as often as the base.
    base = url.path.rstrip("/")
    for tail in "/query_range", "/query", "/api/v1", "/graph":
        base = base.removesuffix(tail)
    url = url.with_path(base, keep_query=not url.path.endswith(("/graph", "/query", "/query_range")))

    pems = [_read_pem(path) if path else None for path in (settings.ca, settings.certificate, settings.key)]
    headers, tenant = _credentials(settings, url)
    identity = Identity(tls_context(*pems) if url.scheme == "https" else None, headers)
    server = await stack.enter_async_context(Server(url, name="the server", timeout=timeout))

    async def get(path: str, query: Pairs, retry_if: Callable[[Reply], bool]) -> Reply:
        return await server.request(path, query, identity, retry_if=retry_if)

    return _Connection(Prometheus(get, server.label), (tenant, url.query_string, pems[1]))


def _read_pem(path: Path) -> bytes:
    """An empty file must not pass for none, which would trust the system's authorities instead."""
    if b"-----BEGIN " not in (pem := read_bytes(path)):
        raise PlimsollError(f"{path} is not PEM text in UTF-8: it has no line that starts with -----BEGIN")
    return pem


def _credentials(settings: PrometheusSource, url: URL) -> tuple[Pairs, object]:
    """The headers to send, and those of them that tell tenants apart. A password does not."""
    token = read_token(settings.token_file) if settings.token_file else settings.token
    user, password = settings.user or url.user, settings.password or url.password
    headers = [*settings.headers, *([bearer_auth(token)] if token else [])]
    login = [basic_auth(user, password or "")] if user else []
    if sum(name.lower() == "authorization" for name, _ in headers + login) > 1:
        raise PlimsollError("give Prometheus only one of a token, a user and an Authorization header")
    return headers + login, (sorted(headers), user)


async def _connect_through(api: ApiClient, settings: PrometheusSource) -> _Connection | str:
    address = ServiceAddress.parse(settings.service) if settings.service else await discover(api)
    if isinstance(address, str):
        return address
    return _Connection(through_proxy(api, address, settings.headers), sorted(settings.headers))


async def _with_history(
    observation: Observation,
    connection: _Connection,
    source: Source,
    namespace: str | None,
    api_server: str | None,
    progress: Progress,
) -> Observation:
    prometheus, settings = connection.prometheus, source.prometheus
    scope = Scope.of(settings.labels | ({"namespace": namespace} if namespace else {}))
    origin = (prometheus.label, connection.tenant, api_server, sorted(settings.labels.items()))
    cache = Cache(cache_root(), origin, namespace) if settings.use_cache else None
    seconds = source.history or DEFAULT_HISTORY
    recording = await fetch_recording(prometheus, scope, seconds, cache, settings.concurrency, progress)
    history = attribute_recording(
        recording, observation.cluster or Cluster(), observation.workloads, prometheus.label
    )

    warnings = _shortcomings(recording, history)
    if cache and cache.write_error:
        warnings.append(
            f"cannot write the history cache, so the next scan will be as slow: {cache.write_error.strerror}"
        )
    return replace(observation, history=history, warnings=(*observation.warnings, *warnings))


def _shortcomings(recording: Recording, history: History) -> list[str]:
    warnings = []
    if not recording.complete:
        warnings.append(
            f"{history.source} reported a partial answer, which may hide a peak: nothing is shrunk"
        )
    tables = {
        "container_cpu_usage_seconds_total": recording.cpu,
        "container_memory_working_set_bytes": recording.memory,
    }
    if missing := [metric for metric, table in tables.items() if not table]:
        warnings.append(
            f"{history.source} has no {' or '.join(missing)} for these pods: "
            "check that it scrapes the kubelets, and any --cluster-label"
        )
    elif not any(pods for container in history.containers.values() for pods in container.usage.values()):
        warnings.append(f"{history.source} knows none of these workloads: does it watch another cluster?")
    elif not recording.owners:
        warnings.append(
            "no kube-state-metrics data: past pods are matched to workloads by name, "
            "and their OOM kills may be missed"
        )
    return warnings
