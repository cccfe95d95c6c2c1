"""The validating and the mutating webhook. They answer on every replica, from memory."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from plimsoll.controllers.apply.admission import Admission
from plimsoll.controllers.judges import Judges
from plimsoll.controllers.settings import WebhookSettings
from plimsoll.errors import PlimsollError
from plimsoll.model.live import Annotations
from plimsoll.model.slim import Slim
from plimsoll.runtime.service import listen

# Two objects, each of the largest size that the API server takes.
_LARGEST_REVIEW = 7 * 2**20
_NULL = msgspec.Raw(b"null")

_log = logging.getLogger(__name__)


class _Request(Slim, frozen=True):
    class Kind(Slim, frozen=True):
        kind: str

    uid: str
    kind: Kind
    namespace: str = ""
    operation: str = ""
    dry_run: bool = False
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL


class _Review(Slim, frozen=True):
    request: _Request


class _Judged(Slim, frozen=True):
    class Metadata(Slim, frozen=True):
        owner_references: Any = None
        annotations: Annotations = Annotations()

    metadata: Metadata = Metadata()
    spec: Any = None

    def as_judged(self) -> object:
        return self.spec, self.metadata.owner_references, replace(self.metadata.annotations, paused="")


class Certificate:
    """Read again when its files change. A pair that cannot be used leaves the last one in force."""

    def __init__(self, settings: WebhookSettings) -> None:
        self._paths = settings.certificate, settings.key
        self._stamp = self._look()
        self._current = self._load()
        self.context = self._load()
        self.context.sni_callback = self._choose

    def _look(self) -> list[object]:
        return [path.exists() and ((seen := path.stat()).st_ino, seen.st_mtime_ns) for path in self._paths]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._paths, password="")
        except OSError as error:
            is_tls = isinstance(error, ssl.SSLError)
            cause = "they are not a matching, unencrypted PEM pair" if is_tls else error.strerror
            raise PlimsollError(
                f"cannot serve TLS with {self._paths[0]} and {self._paths[1]}: {cause}"
            ) from None
        return context

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """Called at each handshake, whether or not the client names a server."""
        if (stamp := self._look()) != self._stamp:
            self._stamp = stamp
            try:
                self._current = self._load()
                _log.info("serving a new certificate")
            except PlimsollError as error:
                _log.warning("keeping the last certificate: %s", error)
        connection.context = self._current


class Webhooks:
    def __init__(
        self, settings: WebhookSettings, judges: Judges, admission: Callable[[], Admission | None]
    ) -> None:
        self._admission = admission
        self._address, self._certificate, self._judges = settings.address, Certificate(settings), judges
        self.is_listening = False

    async def run(self) -> None:
        application = web.Application(client_max_size=_LARGEST_REVIEW)
        application.add_routes(
            [
                web.post("/validate", partial(_answer, self._validate)),
                web.post("/mutate", partial(_answer, self._mutate)),
            ]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await listen(runner, self._address, "webhooks", self._certificate.context)
            self.is_listening = True
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    def _validate(self, asked: _Request) -> dict[str, object]:
        new, old = (
            msgspec.json.decode(each, type=_Judged | None) for each in (asked.object, asked.old_object)
        )
        # An object that was invalid before the webhook came can still lose a finalizer, or be paused.
        if (
            new
            and new.as_judged() != (old and old.as_judged())
            and (found := self._judges.faults(asked.kind.kind, asked.object))
        ):
            return {
                "allowed": False,
                "status": {"code": 422, "reason": "Invalid", "message": "; ".join(found)},
            }
        return {}

    def _mutate(self, asked: _Request) -> dict[str, object]:
        """Whatever goes wrong, the pod is created as it is."""
        admission = self._admission()
        if admission is None or (asked.kind.kind, asked.operation) != ("Pod", "CREATE"):
            return {}
        try:
            patch = admission.patch(asked.object, asked.namespace, is_dry_run=asked.dry_run)
        except Exception as error:
            _log.warning(
                "a new pod keeps its size: %s", error, exc_info=not isinstance(error, msgspec.DecodeError)
            )
            return {}
        return {"patchType": "JSONPatch", "patch": msgspec.json.encode(patch, enc_hook=str)} if patch else {}


async def _answer(decide: Callable[[_Request], dict[str, object]], request: web.Request) -> web.Response:
    try:
        asked = msgspec.json.decode(await request.read(), type=_Review).request
        response = {"uid": asked.uid, "allowed": True} | decide(asked)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return web.Response(status=400, text="this is not an AdmissionReview\n")
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return web.Response(body=msgspec.json.encode(review), content_type="application/json")
