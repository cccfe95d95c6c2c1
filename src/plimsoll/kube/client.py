"""Reading from the API server, and writing to it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import msgspec

from plimsoll.errors import PlimsollError
from plimsoll.kube.config import Context
from plimsoll.kube.credentials import authenticate
from plimsoll.transport import Body, Identity, Pairs, Reply, Server, is_transient, parse_url

PAGE_SIZE = 500
_CONCURRENCY = 4
_LIST_ATTEMPTS = 3
_JSON = "application/json"
_DRY_RUN = [("dryRun", "All")]

Item = TypeVar("Item")


class Forbidden(PlimsollError):
    pass


class NotFound(PlimsollError):
    pass


class Conflict(PlimsollError):
    """The object already exists, or has changed since the version that a patch names."""


class Invalid(PlimsollError):
    pass


class Refused(PlimsollError):
    """The API server will not evict a pod, as when a disruption budget forbids it."""


class Expired(PlimsollError):
    """The version that a list or watch goes on from is no longer kept."""


_ERRORS = {400: Invalid, 403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired, 422: Invalid}


class ApiResource(NamedTuple):
    api_version: str
    plural: str
    kind: str
    namespaced: bool = True
    field_selector: str = ""
    label_selector: str = ""

    def path(self, namespace: str | None) -> str:
        scope = f"namespaces/{namespace}/" if namespace and self.namespaced else ""
        return f"{_group_path(self.api_version)}/{scope}{self.plural}"

    @property
    def query(self) -> Pairs:
        selectors = ("fieldSelector", self.field_selector), ("labelSelector", self.label_selector)
        return [(name, selector) for name, selector in selectors if selector]


class Page(msgspec.Struct):
    class Metadata(msgspec.Struct):
        next_page: str = msgspec.field(default="", name="continue")
        version: str = msgspec.field(default="", name="resourceVersion")

    metadata: Metadata
    items: list[msgspec.Raw] | None


class _Written(msgspec.Struct):
    metadata: Page.Metadata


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
        self.manager = "plimsoll"  # in `managedFields`
        self._context = context
        self._identity = identity
        self._renewing = asyncio.Lock()
        self._slots = asyncio.Semaphore(_CONCURRENCY)

    async def request(
        self,
        path: str,
        query: Pairs = (),
        headers: Pairs = (),
        retry_if: Callable[[Reply], bool] = is_transient,
        body: Body | None = None,
    ) -> Reply:
        """The reply whatever its status, after renewing the credential once if it was rejected."""

        async def send(identity: Identity) -> Reply:
            sent = replace(identity, headers=[*identity.headers, *headers])
            async with self._slots:
                return await self.server.request(path, query, sent, body=body, retry_if=retry_if)

        identity = self._identity
        reply = await send(identity)
        if reply.status != 401:
            return reply
        await self._renew(identity)
        return await send(self._identity)

    async def _renew(self, rejected: Identity) -> None:
        async with self._renewing:
            if self._identity is rejected:
                self._identity = await authenticate(self._context)

    async def list_objects(
        self, resource: ApiResource, namespace: str | None, decode: Callable[[msgspec.Raw], Item]
    ) -> list[Item]:
        """Every page of a list. If the list expires between pages, it starts again."""

        async def read() -> list[Item]:
            return [decode(raw) async for page in self.pages(resource, namespace) for raw in page.items or ()]

        for _ in range(_LIST_ATTEMPTS - 1):
            with suppress(Expired):
                return await read()
        return await read()

    async def pages(self, resource: ApiResource, namespace: str | None) -> AsyncIterator[Page]:
        position: Pairs = ()
        while True:
            query = [("limit", str(PAGE_SIZE)), *resource.query, *position]
            yield (page := await self._read(resource.path(namespace), query, Page))
            if not page.metadata.next_page:
                return
            position = [("continue", page.metadata.next_page)]

    async def watch(
        self, resource: ApiResource, namespace: str | None, version: str, seconds: int, grace: float
    ) -> AsyncGenerator[bytes]:
        """Events after `version`, as JSON. The server ends it after `seconds`, or we do `grace` later."""
        options = {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        path, identity = resource.path(namespace), self._identity
        async with aclosing(
            self.server.lines(path, [*options.items(), *resource.query], identity, seconds + grace)
        ) as lines:
            async for line in lines:
                if isinstance(line, Reply):
                    if line.status == 401:
                        await self._renew(identity)
                    raise self._failure(line, path)
                yield line

    async def get(self, resource: ApiResource, namespace: str, name: str, shape: type[Item]) -> Item:
        return await self._read(f"{resource.path(namespace)}/{name}", (), shape)

    async def create(self, resource: ApiResource, namespace: str, fields: dict[str, Any]) -> str:
        """The new version. If an answer is lost the request is sent again, so a Conflict may be its own."""
        document = {"apiVersion": resource.api_version, "kind": resource.kind} | fields
        return await self._write("POST", resource.path(namespace), document)

    async def patch(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        changes: dict[str, Any],
        *,
        is_strategic: bool = False,
        is_dry_run: bool = False,
    ) -> str:
        """A merge patch, and the new version. With `metadata.resourceVersion`, it applies only to that."""
        media_type = f"application/{'strategic-' * is_strategic}merge-patch+json"
        return await self._write(
            "PATCH", f"{resource.path(namespace)}/{name}", changes, media_type, _DRY_RUN * is_dry_run
        )

    async def delete(self, resource: ApiResource, namespace: str, name: str, version: str) -> None:
        options = {"preconditions": {"resourceVersion": version}}
        await self._write("DELETE", f"{resource.path(namespace)}/{name}", options)

    async def evict(
        self, namespace: str, name: str, uid: str, grace: int | None = None, *, is_dry_run: bool = False
    ) -> None:
        """Only the pod of this UID, and never a namesake that has replaced it."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace},
        }
        path, body = (
            f"api/v1/namespaces/{namespace}/pods/{name}/eviction",
            Body("POST", _JSON, msgspec.json.encode(eviction)),
        )
        # Here 429 and 500 are answers about budgets, and not signs of overload.
        reply = await self.request(path, _DRY_RUN * is_dry_run, body=body, retry_if=lambda _: False)
        if reply.status not in (200, 201):
            error = self._failure(reply, path)
            raise error if reply.status in (401, 404, 502, 503, 504) else Refused(_message(reply))

    async def _write(
        self, method: str, path: str, content: dict[str, Any], media_type: str = _JSON, query: Pairs = ()
    ) -> str:
        body = Body(method, media_type, msgspec.json.encode(content, enc_hook=str))
        return (
            await self._read(path, [("fieldManager", self.manager), *query], _Written, body)
        ).metadata.version

    async def serves(self, api_version: str, name: str) -> bool:
        """A resource or a subresource, such as `pods/resize`."""
        return any(
            each.name == name
            for each in (await self._read(_group_path(api_version), (), _Discovery)).resources
        )

    async def find_resource(self, api_version: str, kind: str) -> ApiResource:
        for entry in (await self._read(_group_path(api_version), (), _Discovery)).resources:
            if entry.kind == kind and "/" not in entry.name:
                return ApiResource(api_version, entry.name, kind, entry.namespaced)
        raise NotFound(f"{self.server.label} does not serve {kind} in {api_version}")

    async def _read(self, path: str, query: Pairs, shape: type[Item], body: Body | None = None) -> Item:
        reply = await self.request(path, query, body=body)
        if reply.status in (200, 201):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(reply.body, type=shape)
        raise self._failure(reply, path)

    def _failure(self, reply: Reply, path: str) -> PlimsollError:
        label = self.server.label
        if reply.status == 401:
            return PlimsollError(f"{label} rejected the credential, which may have expired: log in again")
        error = _ERRORS.get(reply.status, PlimsollError)
        return error(f"{label} answered HTTP {reply.status} for /{path}: {_message(reply)}")


def _message(reply: Reply) -> str:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(reply.body, type=_Status).message[:300]
    return "the reply is not from Kubernetes"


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
