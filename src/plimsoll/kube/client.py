"""Reading from the API server."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import NamedTuple, TypeVar

import msgspec

from plimsoll.errors import PlimsollError
from plimsoll.kube.config import Context
from plimsoll.kube.credentials import authenticate
from plimsoll.transport import Identity, Pairs, Reply, Server, is_transient, parse_url

PAGE_SIZE = 500
_CONCURRENCY = 4
_LIST_ATTEMPTS = 3

Item = TypeVar("Item")


class Forbidden(PlimsollError):
    pass


class NotFound(PlimsollError):
    pass


class _ListExpired(PlimsollError):
    pass


class ApiResource(NamedTuple):
    api_version: str
    plural: str
    kind: str
    namespaced: bool = True


class _Page(msgspec.Struct):
    class Metadata(msgspec.Struct):
        next_page: str = msgspec.field(default="", name="continue")

    metadata: Metadata
    items: list[msgspec.Raw] | None


class _Discovery(msgspec.Struct):
    class Entry(msgspec.Struct):
        name: str
        kind: str
        namespaced: bool

    resources: list[Entry]


class _Status(msgspec.Struct):
    message: str = ""


class ApiClient:
    def __init__(self, server: Server, context: Context, identity: Identity) -> None:
        self.server = server
        self.namespace = context.namespace
        self._context = context
        self._identity = identity
        self._renewing = asyncio.Lock()
        self._slots = asyncio.Semaphore(_CONCURRENCY)

    async def get(
        self,
        path: str,
        query: Pairs = (),
        headers: Pairs = (),
        retry_if: Callable[[Reply], bool] = is_transient,
    ) -> Reply:
        """The reply whatever its status, after renewing the credential once if it was rejected."""

        async def send(identity: Identity) -> Reply:
            sent = replace(identity, headers=[*identity.headers, *headers])
            async with self._slots:
                return await self.server.request(path, query, sent, retry_if=retry_if)

        identity = self._identity
        reply = await send(identity)
        if reply.status != 401:
            return reply
        async with self._renewing:
            if self._identity is identity:
                self._identity = await authenticate(self._context)
        return await send(self._identity)

    async def list_objects(
        self, resource: ApiResource, namespace: str | None, decode: Callable[[msgspec.Raw], Item]
    ) -> list[Item]:
        """Every page of a list. If the list expires between pages, it starts again."""
        scope = f"namespaces/{namespace}/" if namespace and resource.namespaced else ""
        path = f"{_group_path(resource.api_version)}/{scope}{resource.plural}"
        for _ in range(_LIST_ATTEMPTS - 1):
            try:
                return await self._read_pages(path, decode)
            except _ListExpired:
                continue
        return await self._read_pages(path, decode)

    async def find_resource(self, api_version: str, kind: str) -> ApiResource:
        for entry in (await self._read(_group_path(api_version), (), _Discovery)).resources:
            if entry.kind == kind and "/" not in entry.name:
                return ApiResource(api_version, entry.name, kind, entry.namespaced)
        raise NotFound(f"{self.server.label} does not serve {kind} in {api_version}")

    async def _read_pages(self, path: str, decode: Callable[[msgspec.Raw], Item]) -> list[Item]:
        items: list[Item] = []
        position: Pairs = ()
        while True:
            page = await self._read(path, [("limit", str(PAGE_SIZE)), *position], _Page)
            items += map(decode, page.items or ())
            if not page.metadata.next_page:
                return items
            position = [("continue", page.metadata.next_page)]

    async def _read(self, path: str, query: Pairs, shape: type[Item]) -> Item:
        reply, label = await self.get(path, query), self.server.label
        if reply.status == 401:
            raise PlimsollError(f"{label} rejected the credential, which may have expired: log in again")
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.body, type=shape)
            message = msgspec.json.decode(reply.body, type=_Status).message
        except msgspec.DecodeError:
            message = "the reply is not from Kubernetes"
        error = {403: Forbidden, 404: NotFound, 410: _ListExpired}.get(reply.status, PlimsollError)
        raise error(f"{label} answered HTTP {reply.status} for /{path}: {message[:300]}")


def _group_path(api_version: str) -> str:
    return f"apis/{api_version}" if "/" in api_version else f"api/{api_version}"


@asynccontextmanager
async def connect(context: Context, timeout: float) -> AsyncIterator[ApiClient]:
    cluster = context.cluster
    url = parse_url(cluster.server, f"the server in {context.cluster_file}")
    proxy = (
        parse_url(cluster.proxy_url, f"the proxy-url in {context.cluster_file}")
        if cluster.proxy_url
        else None
    )
    identity = await authenticate(context)
    tls_name = cluster.tls_server_name or None
    async with Server(url, name="the API server", timeout=timeout, proxy=proxy, tls_name=tls_name) as server:
        yield ApiClient(server, context, identity)
